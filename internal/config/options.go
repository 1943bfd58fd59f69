package config

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"

	"github.com/zkconsumer/zkconsumer/internal/group/assign"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// ZooKeeper returns the options for a session. They hold secrets in the clear.
func (s *Settings) ZooKeeper(logger *slog.Logger) zksession.Options {
	return zksession.Options{
		Connect:        s.ZKConnect,
		SessionTimeout: s.ZKSessionTimeout,
		ConnectTimeout: s.ZKConnectTimeout,
		Digest:         s.zkDigest.get(),
		SecureACL:      s.zkSecureACL,
		Dial:           s.Dial,
		TLSFor:         s.zkTLS.get().configs(logger),
		Logger:         logger,
	}
}

// Cluster returns the way to the brokers, without contacting any. It finds them
// in ZooKeeper through session or, if that is nil, at bootstrap.servers.
func (s *Settings) Cluster(logger *slog.Logger, session func(context.Context) (*zksession.Session, error)) *broker.Cluster {
	opts := s.Broker(logger)
	if session == nil {
		return broker.NewCluster(opts, broker.Seeds(s.BootstrapServers...))
	}
	opts.SeedsAreLive = true
	return broker.NewCluster(opts, func(ctx context.Context) ([]string, error) {
		zk, err := session(ctx)
		if err != nil {
			return nil, err
		}
		return s.BrokerAddrs(ctx, zk)
	})
}

// BrokerAddrs returns the address of the chosen listener of each live broker.
func (s *Settings) BrokerAddrs(ctx context.Context, zk *zksession.Session) ([]string, error) {
	return znodes.ListenerAddrs(ctx, zk, s.SecurityProtocol, s.Listener)
}

// Broker returns the options for a cluster. They hold secrets in the clear.
func (s *Settings) Broker(logger *slog.Logger) broker.Options {
	secure := s.brokerTLS.get().configs(logger)
	if own := s.ownTLS.get(); own != nil {
		secure = func(host string) *tls.Config {
			config := own.Clone()
			config.ServerName = cmp.Or(config.ServerName, host)
			return config
		}
	}
	login := s.sasl.get()
	if login.oauth != nil {
		issuer := login.oauth()
		issuer.Dial, issuer.TLS = s.Dial, login.oauthTLS.configs(logger)
		login.Token = issuer.Token
	}
	return broker.Options{
		ClientID:      s.ClientID,
		Timeout:       s.SocketTimeout,
		ReceiveBuffer: s.ReceiveBuffer,
		Version:       s.BrokerVersion,
		Dial:          s.Dial,
		TLS:           secure,
		SASL:          login.SASL,
		Logger:        logger,
	}
}

// buffers is a value of message.buffers.
type buffers int

const (
	ownBuffers buffers = iota
	borrowedBuffers
	poisonedBuffers
)

// NewBuffers returns the pool that message.buffers asks for, or nil.
func (s *Settings) NewBuffers() *feed.Buffers {
	if s.buffers == ownBuffers {
		return nil
	}
	return feed.NewBuffers(s.FetchPartitionBytes, s.buffers == poisonedBuffers)
}

// QueueBytes is the room in one stream: its chunks, and one more for the request
// on its way.
func (s *Settings) QueueBytes() int64 {
	return (int64(s.QueuedChunks) + 1) * int64(s.FetchPartitionBytes)
}

// Feed returns the options for the fetchers, without the callbacks.
func (s *Settings) Feed(logger *slog.Logger) feed.Options {
	return feed.Options{
		ClientID:        s.ClientID,
		Fetchers:        s.Fetchers,
		FetchSize:       s.FetchPartitionBytes,
		MinBytes:        s.FetchMinBytes,
		MaxWait:         s.FetchWait,
		SocketTimeout:   s.SocketTimeout,
		LeaderBackoff:   s.RefreshLeaderBackoff,
		Reset:           s.ResetTo,
		StretchWait:     !s.fetchWaitSet,
		QueueBytes:      s.QueueBytes(),
		GrowWindow:      !s.QueueSizeSet,
		MetadataMaxAge:  s.leadersMaxAge,
		Rack:            s.Rack,
		MaxDecompressed: s.MaxDecompressedBytes,
		ReadCommitted:   s.ReadCommitted,
		Logger:          logger,
	}
}

// Rule returns the settings that decide an assignment.
func (s *Settings) Rule() assign.Rule { return assign.Rule{Strategy: s.Strategy, Dialect: s.Dialect} }
