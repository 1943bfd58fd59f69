package kafkamember

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/config"
)

// Options describes one member. A duration of zero means the default given.
type Options struct {
	GroupID string
	// InstanceID makes the member static: Close keeps its place for a session, and
	// the next member with this id takes it over without a rebalance.
	InstanceID string
	// Rack is passed on to the leader, whose strategy may use it.
	Rack string
	// Strategies are "range" (the default), "roundrobin", "sticky" and
	// "cooperative-sticky", in order of preference. The group uses one that all
	// its members offer.
	Strategies     []string
	SessionTimeout time.Duration // 45 s
	// SessionTimeoutSet says that the user chose SessionTimeout. Otherwise, if the
	// broker refuses it, the member looks for one that the broker allows.
	SessionTimeoutSet bool
	HeartbeatInterval time.Duration // 3 s; at most a third of the session timeout is used
	// RebalanceTimeout is how long the coordinator waits for this member to
	// rejoin. No less than the session timeout is used.
	RebalanceTimeout time.Duration // 5 min
	// ReleaseTimeout is how long a rebalance waits for messages in hand. Zero
	// means not at all.
	ReleaseTimeout time.Duration
	// MetadataInterval is how often to look for new topics and partitions.
	MetadataInterval time.Duration // 5 s
	// ExcludeInternal hides Kafka's own topics from wildcards.
	ExcludeInternal bool
	// Baseline has, for topics that the group has read under another membership,
	// the number of partitions that they had when it began.
	Baseline map[string]int32
	// FastHeartbeatFor is how long after New heartbeats go at a short interval, for
	// a time in which all members arrive: only a heartbeat tells of a rebalance.
	FastHeartbeatFor time.Duration
	// UserData travels in the subscription; Describe returns it.
	UserData []byte
	Logger   *slog.Logger
	// OnExpiry, if set, hears each time that the membership is lost. It must not block.
	OnExpiry func()
}

// OptionsFrom returns the Options that the properties decide.
func OptionsFrom(s *config.Settings) Options {
	return Options{
		GroupID:           s.GroupID,
		InstanceID:        s.InstanceID,
		Rack:              s.Rack,
		Strategies:        s.Assignors,
		SessionTimeout:    s.SessionTimeout,
		SessionTimeoutSet: s.SessionTimeoutSet,
		HeartbeatInterval: s.HeartbeatInterval,
		RebalanceTimeout:  s.RebalanceTimeout,
		ReleaseTimeout:    s.ReleaseTimeout,
		MetadataInterval:  s.MetadataMaxAge,
		ExcludeInternal:   s.ExcludeInternal,
	}
}

func (o Options) withDefaults() Options {
	if len(o.Strategies) == 0 {
		o.Strategies = []string{"range"}
	}
	o.SessionTimeout = cmp.Or(o.SessionTimeout, 45*time.Second)
	o.HeartbeatInterval = cmp.Or(o.HeartbeatInterval, 3*time.Second)
	o.RebalanceTimeout = cmp.Or(o.RebalanceTimeout, 5*time.Minute)
	o.MetadataInterval = cmp.Or(o.MetadataInterval, 5*time.Second)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	return o
}

func (o Options) checkStrategies() error {
	for _, name := range o.Strategies {
		if assignors[name] == nil {
			return fmt.Errorf("partition.assignment.strategy %q is not one of %s", name, strings.Join(slices.Sorted(maps.Keys(assignors)), ", "))
		}
	}
	return nil
}

// cooperative reports whether the member may keep partitions through a
// rebalance. It learns the group's strategy only after it has joined, when an
// eager one may already have given them away; so it must offer no other.
func (o Options) cooperative() bool {
	return !slices.ContainsFunc(o.Strategies, func(name string) bool { return name != cooperativeSticky })
}
