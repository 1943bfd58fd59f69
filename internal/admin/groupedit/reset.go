package groupedit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// ResetRequest says which offsets to move, and where.
type ResetRequest struct {
	// Groups is empty for all that have offsets in the chosen topics.
	Groups []string
	// Topics maps each topic to its chosen partitions, nil for all of them.
	// Without any, every topic in which a group has an offset is reset.
	Topics map[string][]int32
	Target Target
	// Force passes over the signs of a job that writes offsets without being a member.
	Force bool
}

// PlanReset works out the new offsets. It fails unless it can for every partition
// of every group that is named. Of all groups, it leaves out those that are running.
func PlanReset(ctx context.Context, src groupview.Source, req ResetRequest) (*Plan, error) {
	p := &Plan{src: src}
	groups, err := p.chooseGroups(ctx, req)
	if err != nil {
		return nil, err
	}
	chosen, all := make([][]kafka.TopicPartition, len(groups)), []kafka.TopicPartition(nil)
	for i, g := range groups {
		if chosen[i], err = p.choosePartitions(ctx, g, req); err != nil {
			return nil, err
		}
		all = append(all, chosen[i]...)
	}
	if len(all) == 0 {
		return nil, errors.New("no stopped group has offsets to reset")
	}
	logs, err := req.Target.readLogs(ctx, p, all)
	if err != nil {
		return nil, err
	}
	for i, g := range groups {
		old, offsets := g.Offsets(), map[kafka.TopicPartition]int64{}
		inZooKeeper, inKafka := p.stores(g, "")
		for _, tp := range chosen[i] {
			if offsets[tp], err = req.Target.resolve(p, g, tp, old, logs); err != nil {
				return nil, err
			}
			p.add(g, tp, offsets[tp], inZooKeeper, inKafka)
		}
		p.noteSkipped(g, old, offsets, logs.bounds)
	}
	if len(req.Groups) > 0 && !req.Force {
		if err := p.requireNoWriters(ctx, groups); err != nil {
			return nil, err
		}
	}
	return p, p.finish(ctx)
}

func (p *Plan) chooseGroups(ctx context.Context, req ResetRequest) ([]*groupview.Group, error) {
	if len(req.Groups) > 0 {
		groups, err := p.src.Read(ctx, req.Groups...)
		for _, g := range groups {
			if err == nil {
				err = p.admit(g)
			}
		}
		return groups, err
	}
	groups, err := p.src.ReadAll(ctx, true, true, nil)
	if err != nil {
		return nil, err
	}
	groups = slices.DeleteFunc(groups, func(g *groupview.Group) bool {
		return g.ZooKeeper.Err == nil && g.Kafka.Err == nil && len(req.topicsOf(g)) == 0
	})
	var writers Writers
	if !req.Force {
		if writers, err = FindWriters(ctx, p.src, groups); err != nil {
			return nil, err
		}
	}
	p.Notes = append(p.Notes, writers.Notes...)
	return slices.DeleteFunc(groups, func(g *groupview.Group) bool {
		refusal := writers.Active[g.ID]
		if refusal == nil {
			refusal = p.admit(g)
		}
		if refusal != nil {
			p.notef("left out: %v", refusal)
		}
		return refusal != nil
	}), nil
}

// admit refuses a group whose offsets cannot be set, and notes a name that may be a slip.
func (p *Plan) admit(g *groupview.Group) error {
	if err := requireStopped(g); err != nil {
		return err
	}
	if slices.ContainsFunc(g.ZooKeeper.Foreign, func(n groupview.ForeignNode) bool { return n.Storm != nil }) && len(g.ZooKeeper.Offsets) == 0 {
		return fmt.Errorf("the group '%s' is a Storm spout, which keeps its positions in nodes of its own and would not see new offsets", g.ID)
	}
	if len(g.ZooKeeper.Offsets)+len(g.Kafka.Offsets) == 0 {
		p.notef("the group '%s' has no offsets so far; check its name", g.ID)
	}
	if p.src.ZK == nil && g.Kafka.Strategy == "" && len(g.Kafka.Offsets) == 0 {
		p.notef("only Kafka is read and written; for a group that has members or offsets in ZooKeeper, give --zookeeper")
	}
	return nil
}

// topicsOf returns what the request covers of a group.
func (req ResetRequest) topicsOf(g *groupview.Group) map[string][]int32 {
	if req.Target.kind == toListed {
		return req.Target.partitionsOf(g.ID)
	}
	own := topicsWithOffsets(g)
	if len(req.Topics) == 0 {
		return own
	}
	topics := maps.Clone(req.Topics)
	if len(req.Groups) == 0 {
		maps.DeleteFunc(topics, func(topic string, _ []int32) bool {
			_, has := own[topic]
			return !has
		})
	}
	return topics
}

func topicsWithOffsets(g *groupview.Group) map[string][]int32 {
	topics := map[string][]int32{}
	for tp := range g.ZooKeeper.Offsets {
		topics[tp.Topic] = nil
	}
	for tp := range g.Kafka.Offsets {
		topics[tp.Topic] = nil
	}
	return topics
}

func (p *Plan) choosePartitions(ctx context.Context, g *groupview.Group, req ResetRequest) (chosen []kafka.TopicPartition, err error) {
	wanted, own := req.topicsOf(g), topicsWithOffsets(g)
	topics := slices.Sorted(maps.Keys(wanted))
	existing, err := p.src.Partitions(ctx, topics)
	if err != nil {
		return nil, err
	}
	for _, topic := range topics {
		all, numbers := existing[topic], wanted[topic]
		switch _, has := own[topic]; {
		case len(all) == 0 && (len(req.Topics) > 0 || req.Target.kind == toListed):
			return nil, fmt.Errorf("the topic '%s' does not exist", topic)
		case len(all) == 0:
			p.notef("left out the topic '%s', which does not exist", topic)
		case !has && len(own) > 0:
			p.notef("the group '%s' has no offsets in the topic '%s' so far, only in %s", g.ID, topic, someOf(slices.Sorted(maps.Keys(own))))
		}
		if numbers == nil {
			numbers = all
		}
		for _, n := range slices.Compact(slices.Sorted(slices.Values(numbers))) {
			if _, ok := slices.BinarySearch(all, n); !ok {
				return nil, fmt.Errorf("the topic '%s' has no partition %d; its last is %d", topic, n, all[len(all)-1])
			}
			chosen = append(chosen, kafka.TopicPartition{Topic: topic, Partition: n})
		}
	}
	switch {
	case len(chosen) > 0 || len(req.Groups) == 0:
		return chosen, nil
	case req.Target.kind == toListed:
		return nil, fmt.Errorf("the file has no line for the group '%s'", g.ID)
	}
	return nil, fmt.Errorf("the group '%s' has no offsets in any topic that exists; name a topic", g.ID)
}
