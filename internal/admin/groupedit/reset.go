package groupedit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/zkoffsets"
)

// ResetRequest says which offsets to move, and where.
type ResetRequest struct {
	Group string
	// Topics maps each topic to its chosen partitions, nil for all of them.
	// Without any, every topic in which the group has an offset is reset.
	Topics map[string][]int32
	Target Target
	// Kafka and Dual say that the group is configured for those stores, which
	// are then written even if they hold nothing yet.
	Kafka, Dual bool
}

// Reset is a plan to move a group's offsets in every store that holds them.
type Reset struct {
	// Notes say where the result is not quite what was asked for.
	Notes []string

	group     string
	brokers   *broker.Cluster
	zooKeeper *Write // nil if that store is not in use
	kafka     []Change
}

// stored is a group's offsets in each store.
type stored struct {
	zooKeeper map[kafka.TopicPartition]znodes.StoredOffset
	kafka     map[kafka.TopicPartition]int64
	marker    znodes.StoredMarker
}

// PlanReset works out the new offsets. It fails unless it can for every partition.
func PlanReset(ctx context.Context, src groupview.Source, req ResetRequest) (*Reset, error) {
	old, err := readStopped(ctx, src, req.Group)
	if err != nil {
		return nil, err
	}
	partitions, notes, err := choosePartitions(ctx, src, req, old)
	if err != nil {
		return nil, err
	}
	offsets, targetNotes, err := req.Target.resolve(ctx, src, partitions, old)
	if err != nil {
		return nil, err
	}
	r := &Reset{Notes: append(notes, targetNotes...), group: req.Group, brokers: src.Brokers}
	if len(old.zooKeeper)+len(old.kafka) == 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("the group '%s' has no offsets so far", req.Group))
	}

	// With dual commit the larger of the two offsets wins, so both must move.
	switched := old.marker.Phase == znodes.InKafka
	inKafka := src.ZK == nil || switched || req.Kafka || len(old.kafka) > 0
	if src.ZK != nil && !switched && (!inKafka || req.Dual || len(old.zooKeeper) > 0 || old.marker.Exists) {
		entries := make([]zkoffsets.Entry, len(partitions))
		for i, tp := range partitions {
			entries[i] = zkoffsets.Entry{Group: req.Group, Topic: tp.Topic, Partition: tp.Partition, Offset: offsets[tp]}
		}
		if r.zooKeeper, err = PlanWrite(ctx, src.ZK, entries); err != nil {
			return nil, err
		}
	}
	if inKafka {
		for _, tp := range partitions {
			r.addKafka(tp, offsets[tp], old)
		}
	}
	return r, nil
}

func (r *Reset) addKafka(tp kafka.TopicPartition, offset int64, old stored) {
	c := Change{Group: r.group, Topic: tp.Topic, Partition: tp.Partition, Store: groupview.Kafka, New: offset, Status: Planned}
	if offset, ok := old.kafka[tp]; ok {
		c.Old = &offset
	}
	r.kafka = append(r.kafka, c)
}

// readStopped reads both stores of a group that has members in neither place.
func readStopped(ctx context.Context, src groupview.Source, group string) (old stored, err error) {
	if src.ZK != nil {
		if old.marker, err = znodes.ReadMarker(ctx, src.ZK, znodes.Group(group)); err != nil {
			return old, err
		}
	}
	if src.ZK != nil && old.marker.Phase != znodes.InKafka {
		if err := requireStopped(ctx, src.ZK, znodes.Group(group)); err != nil {
			return old, err
		}
		// Stray nodes beside the offsets do not stand in the way of a repair.
		if old.zooKeeper, err = znodes.Offsets(ctx, src.ZK, znodes.Group(group)); old.zooKeeper == nil {
			return old, err
		}
	}
	description, err := kafkamember.Describe(ctx, src.Brokers, group)
	if err != nil {
		return old, err
	}
	var ids []string
	for _, m := range description.Members {
		ids = append(ids, m.ID)
	}
	if err := refuseMembers(group, ids); err != nil {
		return old, err
	}
	if old.kafka, err = kafkaoffsets.ReadAll(ctx, src.Brokers, group); err != nil {
		return old, fmt.Errorf("cannot tell whether the group keeps offsets in Kafka: %w", err)
	}
	return old, nil
}

func choosePartitions(ctx context.Context, src groupview.Source, req ResetRequest, old stored) (chosen []kafka.TopicPartition, notes []string, err error) {
	wanted := req.Topics
	if len(wanted) == 0 {
		wanted = map[string][]int32{}
		for _, tp := range slices.Concat(kafka.Sorted(old.zooKeeper), kafka.Sorted(old.kafka)) {
			wanted[tp.Topic] = nil
		}
	}
	topics := slices.Sorted(maps.Keys(wanted))
	existing, err := src.Partitions(ctx, topics)
	if err != nil {
		return nil, nil, err
	}
	for _, topic := range topics {
		all, numbers := existing[topic], wanted[topic]
		if len(all) == 0 && len(req.Topics) > 0 {
			return nil, nil, fmt.Errorf("the topic '%s' does not exist", topic)
		}
		if len(all) == 0 {
			notes = append(notes, fmt.Sprintf("left out the topic '%s', which does not exist", topic))
		}
		if numbers == nil {
			numbers = all
		}
		for _, p := range slices.Compact(slices.Sorted(slices.Values(numbers))) {
			if _, ok := slices.BinarySearch(all, p); !ok {
				return nil, nil, fmt.Errorf("the topic '%s' has no partition %d; its last is %d", topic, p, all[len(all)-1])
			}
			chosen = append(chosen, kafka.TopicPartition{Topic: topic, Partition: p})
		}
	}
	if len(chosen) == 0 {
		return nil, nil, fmt.Errorf("the group '%s' has no offsets in any topic that exists; name a topic", req.Group)
	}
	return chosen, notes, nil
}

// Changes lists the changes to ZooKeeper and then those to Kafka.
func (r *Reset) Changes() []Change {
	if r.zooKeeper == nil {
		return r.kafka
	}
	return slices.Concat(r.zooKeeper.Changes, r.kafka)
}

// Apply writes ZooKeeper and then, unless that fails, Kafka, which has no
// transaction for it. It sets the Status of every change.
func (r *Reset) Apply(ctx context.Context) error {
	setStatus(r.kafka, NotWritten)
	if r.zooKeeper != nil {
		if err := r.zooKeeper.Apply(ctx); err != nil {
			return err
		}
	}
	if len(r.kafka) == 0 {
		return nil
	}
	offsets := map[kafka.TopicPartition]int64{}
	for _, c := range r.kafka {
		offsets[c.partition()] = c.New
	}
	failed := kafkaoffsets.Write(ctx, r.brokers, r.group, offsets)
	var first error
	for i := range r.kafka {
		err := failed[r.kafka[i].partition()]
		switch first = cmp.Or(first, err); {
		case err == nil:
			r.kafka[i].Status = Written
		case !errors.Is(err, kafkaoffsets.ErrGroupActive) && !broker.Fatal(err):
			r.kafka[i].Status = Unknown
		}
	}
	return first
}
