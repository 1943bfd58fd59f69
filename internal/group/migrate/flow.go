package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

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
	obstacle := errors.New("no member has joined; see their logs")
	for began := time.Now(); ; {
		f, err := read(ctx)
		early := time.Since(began) < stragglers
		missing := slices.ContainsFunc(expected, func(id string) bool { return !slices.Contains(f.members, id) })
		switch {
		case ctx.Err() != nil:
		case err != nil:
			obstacle = err
		case len(f.members) == 0:
			if len(expected) == 0 && !early {
				return Outcome{}, nil
			}
		case f.lacking != "":
			obstacle = errors.New(f.lacking)
		case !missing || !early:
			return Outcome{Members: len(f.members), Partitions: f.partitions}, nil
		}
		if g.ZK.Err() != nil || !retry.Sleep(ctx, commandPause) {
			return Outcome{}, errors.Join(fmt.Errorf("the group has reached the phase %s, but its partitions do not all flow: %w", to, obstacle), ctx.Err())
		}
	}
}

func (g Group) flowInKafka(ctx context.Context) (f flow, err error) {
	members, rebalancing, err := g.coordinatorMembers(ctx)
	var topics []string
	owned := map[kafka.TopicPartition]bool{}
	for _, m := range members {
		f.members, topics = append(f.members, m.consumerID), append(topics, m.topics...)
		for _, tp := range m.partitions {
			owned[tp] = true
		}
	}
	if f.partitions = len(owned); rebalancing {
		f.lacking = "the group is rebalancing"
	}
	if err != nil || rebalancing {
		return f, err
	}
	partitions, err := g.partitionsOf(ctx, topics)
	if i := slices.IndexFunc(partitions, func(tp kafka.TopicPartition) bool { return !owned[tp] }); i >= 0 {
		f.lacking = fmt.Sprintf("%v has no owner", partitions[i])
	}
	return f, err
}

// flowInZooKeeper passes over nodes of topics that no member subscribes to.
func (g Group) flowInZooKeeper(ctx context.Context) (f flow, err error) {
	z, err := g.readZooKeeperGroup(ctx)
	f.partitions = len(z.partitions)
	for _, m := range z.members {
		f.members = append(f.members, m.ID)
	}
	if i := slices.IndexFunc(z.partitions, func(tp kafka.TopicPartition) bool { return z.owners[tp].session == 0 }); i >= 0 {
		f.lacking = fmt.Sprintf("%v has no owner", z.partitions[i])
	}
	return f, err
}
