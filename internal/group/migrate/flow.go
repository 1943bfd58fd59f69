package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupcheck"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// stragglers is how long the command waits for members that may have died.
const stragglers = 3 * time.Second

// flow is how far the new side has come.
type flow struct {
	members    []string // consumer ids
	partitions int
	// lacking says why not every partition is being read, or is "".
	lacking string
}

// awaitFlow waits until every partition has an owner, and briefly for the rest
// of the expected members, each of whom causes one more rebalance.
func (g Group) awaitFlow(ctx context.Context, to znodes.Phase, expected []string) (Outcome, error) {
	read := g.flowInKafka
	if to == znodes.InZooKeeper {
		read = g.flowInZooKeeper
	}
	held := errors.New("no member has joined; see their logs")
	for began := time.Now(); ; {
		f, err := read(ctx)
		patient := time.Since(began) < stragglers
		missing := slices.ContainsFunc(expected, func(id string) bool { return !slices.Contains(f.members, id) })
		switch {
		case ctx.Err() != nil:
		case err != nil:
			held = err
		case len(f.members) == 0:
			if len(expected) == 0 && !patient {
				return Outcome{}, nil
			}
		case f.lacking != "":
			held = errors.New(f.lacking)
		case !missing || !patient:
			return Outcome{Members: len(f.members), Partitions: f.partitions}, nil
		}
		if g.ZK.Err() != nil || !retry.Sleep(ctx, commandPause) {
			return Outcome{}, errors.Join(fmt.Errorf("the group has reached the phase %s, but its partitions do not all flow: %w", to, held), ctx.Err())
		}
	}
}

func (g Group) flowInKafka(ctx context.Context) (f flow, err error) {
	d, err := kafkamember.Describe(ctx, g.Brokers, string(g.ID))
	var topics []string
	owned := map[kafka.TopicPartition]bool{}
	for _, m := range d.Members {
		f.members, topics = append(f.members, consumerID(m)), append(topics, m.Topics...)
		for _, tp := range m.Partitions {
			owned[tp] = true
		}
	}
	if f.partitions = len(owned); d.State != kafkamember.Stable {
		f.lacking = "the group is rebalancing"
	}
	if err != nil || f.lacking != "" || len(topics) == 0 {
		return f, err
	}
	meta, err := g.Brokers.Metadata(ctx, slices.Compact(slices.Sorted(slices.Values(topics))))
	if err != nil {
		return f, err
	}
	for topic, partitions := range meta.Partitions {
		for _, p := range partitions {
			if tp := (kafka.TopicPartition{Topic: topic, Partition: p}); !owned[tp] {
				f.lacking = fmt.Sprintf("%v has no owner", tp)
			}
		}
	}
	return f, nil
}

func (g Group) flowInZooKeeper(ctx context.Context) (f flow, err error) {
	snap, err := groupcheck.Load(ctx, g.ZK, g.ID)
	f.partitions = len(snap.Owners)
	for _, m := range snap.Members {
		f.members = append(f.members, m.ID)
	}
	if verdict := groupcheck.Check(snap, ""); !verdict.OK && len(verdict.Findings) > 0 {
		f.lacking = verdict.Findings[0].Message
	}
	return f, err
}
