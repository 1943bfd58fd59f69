// Package standalone reaches the servers that a connector.Config names, for the
// public packages that join no group.
package standalone

import (
	"context"
	"errors"
	"log/slog"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/config"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

// Resolve checks cfg, which need not have a group.id, and returns its settings
// with its hooks.
func Resolve(cfg *connector.Config) (config.Settings, []config.Warning, error) {
	if cfg == nil {
		return config.Settings{}, nil, errors.New("the Config is nil: make one with connector.LoadConfig or NewConfig")
	}
	return config.ResolveStandalone(config.Collect(cfg.All()), config.Hooks{Dial: cfg.Dial, TLS: cfg.TLS, Token: cfg.TokenSource})
}

// Connection is the way to one cluster.
type Connection struct {
	// ZooKeeper is nil if the settings have only bootstrap.servers. Its session is
	// not renewed after an expiry.
	ZooKeeper *zksession.Session
	Brokers   *broker.Cluster
}

// Connect opens a session with ZooKeeper, if the settings use it. The logger may be nil.
func Connect(ctx context.Context, s *config.Settings, log *slog.Logger) (*Connection, error) {
	if s.KafkaMembership {
		return &Connection{Brokers: s.Cluster(log, nil)}, nil
	}
	zk, err := zksession.Dial(ctx, s.ZooKeeper(log))
	if err != nil {
		return nil, err
	}
	return &Connection{zk, s.Cluster(log, func(context.Context) (*zksession.Session, error) { return zk, nil })}, nil
}

// Close ends all calls and connections.
func (c *Connection) Close() {
	c.Brokers.Close()
	if c.ZooKeeper != nil {
		c.ZooKeeper.Close()
	}
}
