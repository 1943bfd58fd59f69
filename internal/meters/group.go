package meters

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	metrics "github.com/rcrowley/go-metrics"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/problem"
)

// Rebalanced records one rebalance.
func (s *Set) Rebalanced(took time.Duration) {
	if s != nil {
		s.rebalances.Update(took)
	}
}

// Refused counts partitions whose commit was refused for want of ownership.
func (s *Set) Refused(partitions int) {
	if s != nil {
		s.refused.Mark(int64(partitions))
	}
}

// Expired counts one session that ended without this member's asking.
func (s *Set) Expired() {
	if s != nil {
		s.expiries.Mark(1)
	}
}

// measureProblems registers every kind, so that a rise from zero shows.
func (s *Set) measureProblems(board *problem.Board) {
	s.told = map[problem.Kind]metrics.Meter{}
	for _, kind := range problem.Kinds {
		tag := Tag{TagKind, string(kind)}
		s.told[kind] = register(s, metrics.NewMeter(), ProblemsTold, tag)
		s.gauge(func() int64 { return int64(board.Count(kind)) }, Problems, tag)
	}
}

// Told counts one report of a problem.
func (s *Set) Told(kind problem.Kind) {
	if s != nil && s.told[kind] != nil {
		s.told[kind].Mark(1)
	}
}

// CountZooKeeperCommits returns store, counting each partition that it writes.
func (s *Set) CountZooKeeperCommits(store group.Store) group.Store {
	if s == nil {
		return store
	}
	return countingStore{store, s.zkCommits}
}

// CountKafkaCommits is CountZooKeeperCommits for offsets stored in Kafka.
func (s *Set) CountKafkaCommits(store group.Store) group.Store {
	if s == nil {
		return store
	}
	return countingStore{store, s.kafkaCommits}
}

type countingStore struct {
	group.Store
	written metrics.Meter
}

func (c countingStore) Commit(ctx context.Context, offsets map[*group.Claim]kafka.Position) map[*group.Claim]error {
	failed := c.Store.Commit(ctx, offsets)
	c.written.Mark(int64(len(offsets) - len(failed)))
	return failed
}

// Progress is how far one partition has been read. Negative means not known.
type Progress struct {
	// End is where the readable log ends.
	End int64
	// Fetched is the next offset to fetch.
	Fetched int64
	// Done is the first offset that the application has not finished.
	Done int64
}

// behind returns the distance from offset to the end, or -1 if it is not known.
func (p Progress) behind(offset int64) int64 {
	if p.End < 0 || offset < 0 {
		return -1
	}
	return max(p.End-offset, 0)
}

// AddPartition counts a partition as owned and reports its lag through probe.
func (s *Set) AddPartition(tp kafka.TopicPartition, probe func() Progress) {
	s.change(func() {
		s.partitions[tp] = probe
		s.topic(tp.Topic)
		s.gauge(func() int64 { p := probe(); return p.behind(p.Fetched) }, FetcherLag, partitionTags(tp)...)
		s.gauge(func() int64 { p := probe(); return p.behind(p.Done) }, PartitionLag, partitionTags(tp)...)
	})
}

// RemovePartition undoes AddPartition.
func (s *Set) RemovePartition(tp kafka.TopicPartition) {
	s.change(func() {
		delete(s.partitions, tp)
		s.unregister(s.name(FetcherLag, partitionTags(tp)...).String())
		s.unregister(s.name(PartitionLag, partitionTags(tp)...).String())
	})
}

func partitionTags(tp kafka.TopicPartition) []Tag {
	return []Tag{{TagTopic, tp.Topic}, {TagPartition, strconv.Itoa(int(tp.Partition))}}
}

// owned counts the partitions of one topic, or of all if topic is empty.
func (s *Set) owned(topic string) (n int64) {
	s.change(func() {
		for tp := range s.partitions {
			if topic == "" || tp.Topic == topic {
				n++
			}
		}
	})
	return n
}

func (s *Set) maxLag() (lag int64) {
	var probes []func() Progress
	s.change(func() { probes = slices.Collect(maps.Values(s.partitions)) })
	for _, probe := range probes {
		p := probe()
		lag = max(lag, p.behind(p.Fetched))
	}
	return lag
}

// AddQueue reports the number of chunks in one stream's queue through probe.
func (s *Set) AddQueue(topic, threadID string, probe func() int) {
	s.change(func() {
		s.gauge(func() int64 { return int64(probe()) }, FetchQueueSize, Tag{TagTopic, topic}, Tag{TagThread, threadID})
	})
}

// RemoveQueues undoes every AddQueue.
func (s *Set) RemoveQueues() {
	s.change(func() {
		for key, r := range s.registered {
			if r.name.Metric == FetchQueueSize {
				s.unregister(key)
			}
		}
	})
}
