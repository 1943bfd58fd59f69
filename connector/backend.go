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
	"github.com/zkconsumer/zkconsumer/internal/kafka/login"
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
	opts := migrate.Options{
		Group: znodes.Group(s.GroupID), ConsumerID: znodes.ConsumerID(s.GroupID, s.ConsumerID), Storage: storage, Assignors: s.Assignors,
		ZooKeeper: s.ZooKeeper(log), ReleaseTimeout: s.ReleaseTimeout, Events: events, Logger: log,
	}
	var sides migrate.Sides
	member, err := migrate.Open(ctx, opts, func(hooks migrate.Hooks) (_ migrate.Sides, err error) {
		sides, err = openSides(ctx, s, m, opts, hooks)
		return sides, err
	})
	if err == nil {
		if err = checkAccess(ctx, s, sides.Cluster); err == nil {
			return backend{membership: member, store: member, cluster: sides.Cluster}, nil
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
		defer cancel()
		err = errors.Join(err, member.Close(ctx))
	}
	if sides.Cluster != nil {
		sides.Cluster.Close()
	}
	return backend{}, err
}

// openSides connects to ZooKeeper, and prepares both memberships with their stores.
func openSides(ctx context.Context, s *config.Settings, m *meters.Set, opts migrate.Options, hooks migrate.Hooks) (migrate.Sides, error) {
	opts.ZooKeeper.OnEvent = hooks.OnEvent
	member, err := zkmember.Open(ctx, zkmember.Options{
		ZooKeeper:       opts.ZooKeeper,
		Group:           opts.Group,
		ConsumerID:      opts.ConsumerID,
		Features:        hooks.Features,
		Rule:            s.Rule(),
		ExcludeInternal: s.ExcludeInternal,
		ReleaseTimeout:  s.ReleaseTimeout,
		PeerBackoff:     s.RebalanceBackoff,
		PeerRetries:     s.RebalanceMaxRetries,
		Events:          opts.Events,
		Reword:          hooks.Reword,
		OnExpiry: func() {
			if !hooks.UnderCoordinator() {
				m.Expired()
			}
		},
	})
	if err != nil {
		return migrate.Sides{}, err
	}
	cluster := s.Cluster(opts.Logger, member.Session)
	sides := migrate.Sides{
		ZooKeeper:   member,
		Cluster:     cluster,
		InZooKeeper: m.CountZooKeeperCommits(offsetnodes.NewStore(opts.Group, member.Session)),
		InKafka:     m.CountKafkaCommits(kafkaoffsets.NewOutsideStore(cluster, storeOptions(s), hooks.Sealed)),
		NewCoordinator: func(given migrate.CoordinatorOptions) (migrate.CoordinatorMembership, group.Store) {
			o := coordinatorOptions(s, opts.Logger, m)
			o.SessionTimeout, o.HeartbeatInterval, o.FastHeartbeatFor = given.SessionTimeout, given.HeartbeatInterval, given.FastHeartbeatFor
			o.UserData, o.Baseline = given.UserData, given.Baseline
			member := kafkamember.New(cluster, o, opts.Events)
			return member, memberStore(cluster, s, m, member)
		},
	}
	switch opts.Storage {
	case znodes.DualStorage:
		sides.Store = kafkaoffsets.Dual{Kafka: sides.InKafka, ZooKeeper: sides.InZooKeeper}
	case znodes.KafkaStorage:
		sides.Store = sides.InKafka
	default:
		sides.Store = sides.InZooKeeper
	}
	return sides, nil
}

// checkAccess fails if the brokers refuse the member's password or certificate,
// or it theirs, or they lack its listener, or it can get no ticket or token.
// Such a member would claim partitions that it cannot read. Brokers that are
// merely down are waited for later.
func checkAccess(ctx context.Context, s *config.Settings, cluster *broker.Cluster) error {
	if s.SecurityProtocol == "PLAINTEXT" && s.Listener == "" {
		return nil
	}
	if err := cluster.Ping(ctx, 0); broker.Fatal(err) || errors.Is(err, znodes.ErrNoListener) || errors.Is(err, login.ErrUnavailable) {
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
