package migrate

import (
	"context"
	"log/slog"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Options describes a Member.
type Options struct {
	Group      znodes.Group
	ConsumerID string
	// Storage is where offsets are kept under ZooKeeper membership.
	Storage znodes.Storage
	// Assignors are the strategies that the member would offer the coordinator.
	Assignors []string
	// ZooKeeper gives the address and the timeouts.
	ZooKeeper      zksession.Options
	ReleaseTimeout time.Duration
	Events         group.Events
	Logger         *slog.Logger
}

// Sides is the memberships and stores between which a Member chooses.
type Sides struct {
	ZooKeeper ZooKeeperMembership
	// Store serves under ZooKeeper membership. It is one of the next two, or both.
	Store group.Store
	// InZooKeeper and InKafka are each one store, as seen from outside the
	// coordinator's group.
	InZooKeeper, InKafka group.Store
	// NewCoordinator returns a membership that has not joined yet, with its store.
	NewCoordinator func(CoordinatorOptions) (CoordinatorMembership, group.Store)
	// Cluster must stay open until the Member is closed.
	Cluster *broker.Cluster
}

// ZooKeeperMembership is what a Member needs of its membership in ZooKeeper.
type ZooKeeperMembership interface {
	group.Membership
	// Session returns the present session, waiting for one if need be.
	Session(ctx context.Context) (*zksession.Session, error)
	// ClaimIf is Claim, with operations that must succeed in the same transaction.
	ClaimIf(ctx context.Context, want group.Assignment, guards ...zksession.Op) ([]*group.Claim, error)
	// Leave takes a member that has no claims out of the group, and keeps the
	// session. Outside the group it only drops the events that have piled up.
	Leave(ctx context.Context) error
}

// CoordinatorMembership is what a Member needs of its membership under the coordinator.
type CoordinatorMembership interface {
	group.Membership
	// Start is Join without the wait for the first assignment.
	Start(ctx context.Context, sub group.Subscription) error
}

// CoordinatorOptions stands in for what a file with zookeeper.connect does not say.
type CoordinatorOptions struct {
	SessionTimeout, HeartbeatInterval time.Duration
	// FastHeartbeatFor is how long the other members may take to arrive.
	FastHeartbeatFor time.Duration
	UserData         []byte
	Baseline         map[string]int32
}

// Hooks is what the ZooKeeper side must be built with.
type Hooks struct {
	// Features go into the registration.
	Features []string
	// OnEvent must get every event of every session.
	OnEvent func(zksession.Event)
	// UnderCoordinator reports whether the member reads without ZooKeeper.
	UnderCoordinator func() bool
	// Reword must be applied to trouble with the session.
	Reword func(problem.Problem) problem.Problem
	// Sealed reports whether commits to Kafka must keep up the seal of a rollback.
	Sealed func() bool
}
