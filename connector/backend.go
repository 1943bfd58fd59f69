package connector

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/config"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/group/migrate"
	"github.com/zkconsumer/zkconsumer/internal/group/zkmember"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/meters"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/offsetnodes"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// bootstrapPatience is how long Create keeps trying brokers that are down. It
// is the default of zookeeper.connection.timeout.ms.
const bootstrapPatience = 6 * time.Second

// backend is the implementations that the settings choose for the connector's
// seams. No other file of this package knows which they are.
type backend struct {
	membership group.Membership
	store      group.Store
	cluster    *broker.Cluster
}

func openBackend(ctx context.Context, s *config.Settings, log *slog.Logger, m *meters.Set, events group.Events) (backend, error) {
	if s.KafkaMembership {
		return openKafka(ctx, s, log, m, events)
	}
	return openZooKeeper(ctx, s, log, m, events)
}

func openZooKeeper(ctx context.Context, s *config.Settings, log *slog.Logger, m *meters.Set, events group.Events) (backend, error) {
	storage := znodes.ZooKeeperStorage
	switch {
	case s.DualCommit:
		storage = znodes.DualStorage
	case s.KafkaOffsets:
		storage = znodes.KafkaStorage
	}
	member, err := migrate.Open(ctx, storage, zkmember.Options{
		ZooKeeper:       s.ZooKeeper(log),
		Group:           znodes.Group(s.GroupID),
		ConsumerID:      znodes.ConsumerID(s.GroupID, s.ConsumerID),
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
	cluster := s.Cluster(log, member.Session)
	if err := checkAccess(ctx, s, cluster); err != nil {
		cluster.Close()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
		defer cancel()
		return backend{}, errors.Join(err, member.Close(ctx))
	}
	store := m.CountZooKeeperCommits(offsetnodes.NewStore(znodes.Group(s.GroupID), member.Session))
	inKafka := m.CountKafkaCommits(kafkaoffsets.NewOutsideStore(cluster, storeOptions(s), member.Sealed))
	switch storage {
	case znodes.DualStorage:
		store = kafkaoffsets.Dual{Kafka: inKafka, ZooKeeper: store}
	case znodes.KafkaStorage:
		store = inKafka
	}
	member.Start(migrate.Sides{
		Cluster:        cluster,
		ZooKeeperStore: store,
		Coordinator:    coordinatorOptions(s, log, m),
		KafkaStore: func(owner kafkaoffsets.Member) group.Store {
			return memberStore(cluster, s, m, owner)
		},
	})
	return backend{membership: member, store: member, cluster: cluster}, nil
}

// checkAccess fails if the brokers refuse the member's password or certificate,
// or it theirs, or they lack its listener. Such a member would claim partitions
// that it can never read. Brokers that are merely down are waited for later.
func checkAccess(ctx context.Context, s *config.Settings, cluster *broker.Cluster) error {
	if s.SecurityProtocol == "PLAINTEXT" && s.Listener == "" {
		return nil
	}
	if err := cluster.Ping(ctx, 0); broker.Fatal(err) || errors.Is(err, znodes.ErrNoListener) {
		return fmt.Errorf("connect to the brokers: %w", err)
	}
	return nil
}

func openKafka(ctx context.Context, s *config.Settings, log *slog.Logger, m *meters.Set, events group.Events) (backend, error) {
	cluster := s.Cluster(log, nil)
	if err := cluster.Ping(ctx, bootstrapPatience); err != nil {
		cluster.Close()
		return backend{}, fmt.Errorf("connect to bootstrap.servers: %w", err)
	}
	member := kafkamember.New(cluster, coordinatorOptions(s, log, m), events)
	return backend{membership: member, store: memberStore(cluster, s, m, member), cluster: cluster}, nil
}

func coordinatorOptions(s *config.Settings, log *slog.Logger, m *meters.Set) kafkamember.Options {
	opts := kafkamember.OptionsFrom(s)
	opts.Logger, opts.OnExpiry = log, m.Expired
	return opts
}

func memberStore(cluster *broker.Cluster, s *config.Settings, m *meters.Set, member kafkaoffsets.Member) group.Store {
	return m.CountKafkaCommits(kafkaoffsets.NewMemberStore(cluster, storeOptions(s), member))
}

func storeOptions(s *config.Settings) kafkaoffsets.Options {
	return kafkaoffsets.Options{GroupID: s.GroupID, Timeout: s.OffsetsTimeout, Retries: s.OffsetsCommitRetries, Backoff: s.OffsetsBackoff}
}
