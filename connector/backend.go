package connector

import (
	"context"
	"log/slog"

	"github.com/zkconsumer/zkconsumer/internal/broker"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/meters"
	"github.com/zkconsumer/zkconsumer/internal/settings"
	"github.com/zkconsumer/zkconsumer/internal/zkgroup"
	"github.com/zkconsumer/zkconsumer/internal/zkmember"
	"github.com/zkconsumer/zkconsumer/zkoffsets"
)

// backend is the implementations that the settings choose for the connector's
// seams. No other file of this package knows which they are.
type backend struct {
	membership group.Membership
	store      group.Store
	cluster    *broker.Cluster
}

func openBackend(ctx context.Context, s *settings.Settings, log *slog.Logger, m *meters.Set, events group.Events) (backend, error) {
	member, err := zkmember.Open(ctx, zkmember.Options{
		ZooKeeper:       s.ZooKeeper(log),
		Group:           zkgroup.Group(s.GroupID),
		ConsumerID:      zkgroup.ConsumerID(s.GroupID, s.ConsumerID),
		Rule:            s.Rule(),
		ExcludeInternal: s.ExcludeInternal,
		ReleaseTimeout:  s.ReleaseTimeout,
		PeerBackoff:     s.RebalanceBackoff,
		PeerRetries:     s.RebalanceMaxRetries,
		Events:          events,
		OnExpiry:        m.Expired,
	})
	if err != nil {
		return backend{}, err
	}
	cluster := broker.NewCluster(s.Broker(log), func(ctx context.Context) ([]string, error) {
		session, err := member.Session(ctx)
		if err != nil {
			return nil, err
		}
		return zkgroup.BrokerAddrs(ctx, session, s.SecurityProtocol)
	})
	store := m.CountZooKeeperCommits(zkoffsets.NewStore(s.GroupID, member.Session))
	return backend{membership: member, store: store, cluster: cluster}, nil
}
