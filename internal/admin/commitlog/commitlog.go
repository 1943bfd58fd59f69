// Package commitlog reads Kafka's offsets topic, for what no request tells: when
// a group last committed, and which groups exist on brokers that cannot list them.
//
// The topic can be huge, since old brokers do not compact it by default. So it
// is read backwards from its end, and only as far as a budget of bytes allows.
package commitlog

import (
	"context"
	"encoding/binary"
	"fmt"
	"iter"
	"maps"
	"strings"
	"time"
	"unicode/utf16"
	"unique"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
)

// The budgets are in bytes for each partition of the topic.
const (
	tailBudget   = 4 << 20   // at the first reading
	updateBudget = 64 << 20  // of what has been added since the last
	searchBudget = 256 << 20 // for groups that are not in the tail

	firstWindow = 2000 // offsets
	workers     = 4
)

// Commit is the newest record of one offset.
type Commit struct {
	Offset int64
	// Last is when it was committed, and Since the earliest commit of the same
	// value that has been read. Both are Unix milliseconds.
	Last, Since int64

	position int64 // of the record
}

// Log is what has been read of the topic. Its zero value has read nothing. It
// is for one goroutine at a time.
type Log struct {
	partitions []partition
}

// partition has the records from low up to high.
type partition struct {
	name             kafka.TopicPartition
	leader           string // empty if it could not be read
	start, low, high int64
	oldest           int64 // the time of the oldest commit that was read, or 0
	groups           map[string]map[kafka.TopicPartition]Commit
}

// PartitionOf returns which of n partitions holds a group, as the brokers choose it.
func PartitionOf(group string, n int) int32 {
	var hash int32
	for _, unit := range utf16.Encode([]rune(group)) {
		hash = 31*hash + int32(unit)
	}
	return max(hash, -hash, 0) % int32(n)
}

// Update reads the end of the topic: all of its partitions or, if groups are
// named, theirs. meta must describe the topic, if it exists.
func (l *Log) Update(ctx context.Context, c *broker.Cluster, meta *broker.Metadata, groups ...string) error {
	n := len(meta.Partitions[broker.OffsetsTopic])
	if n != len(l.partitions) {
		l.partitions = make([]partition, n)
	}
	if n == 0 {
		return nil
	}
	wanted := map[int32]bool{}
	for _, g := range groups {
		wanted[PartitionOf(g, n)] = true
	}
	var names []kafka.TopicPartition
	for i := range l.partitions {
		p := &l.partitions[i]
		p.name, p.leader = kafka.TopicPartition{Topic: broker.OffsetsTopic, Partition: int32(i)}, ""
		if _, led := meta.Leaders[p.name]; led && (len(groups) == 0 || wanted[int32(i)]) {
			names = append(names, p.name)
		}
	}
	starts, startErr := c.ListOffsets(ctx, names, kafka.Earliest, broker.ReadUncommitted)
	ends, endErr := c.ListOffsets(ctx, names, kafka.Latest, broker.ReadUncommitted)
	return l.each([]error{startErr, endErr}, func(p *partition) error {
		start, hasStart := starts[p.name]
		end, hasEnd := ends[p.name]
		if !hasStart || !hasEnd {
			return nil
		}
		p.leader, p.start = meta.Leaders[p.name].Addr, start
		return p.update(ctx, c, end)
	})
}

// Search reads further back, until it has seen a commit of each of the groups,
// or has passed the time until.
func (l *Log) Search(ctx context.Context, c *broker.Cluster, groups []string, until time.Time) error {
	missing := map[*partition][]string{}
	for _, g := range groups {
		if p := l.of(g); p != nil {
			missing[p] = append(missing[p], g)
		}
	}
	return l.each(nil, func(p *partition) error {
		rest := missing[p]
		return p.readBack(ctx, c, p.start, searchBudget, func() bool {
			for len(rest) > 0 && p.groups[rest[0]] != nil {
				rest = rest[1:]
			}
			return len(rest) == 0 || p.oldest > 0 && p.oldest < until.UnixMilli()
		})
	})
}

// each does work on every partition, and forgets those on which it fails.
func (l *Log) each(earlier []error, work func(*partition) error) error {
	errs := make([]error, len(l.partitions))
	var pool errgroup.Group
	pool.SetLimit(workers)
	for i := range l.partitions {
		pool.Go(func() error {
			if errs[i] = work(&l.partitions[i]); errs[i] != nil {
				l.partitions[i] = partition{}
			}
			return nil
		})
	}
	_ = pool.Wait()
	for _, err := range append(earlier, errs...) {
		if err != nil {
			return fmt.Errorf("read %s: %w", broker.OffsetsTopic, err)
		}
	}
	return nil
}

func (p *partition) update(ctx context.Context, c *broker.Cluster, end int64) error {
	never := func() bool { return false }
	if p.groups != nil && p.high >= p.start && p.high <= end {
		for id, commits := range p.groups {
			maps.DeleteFunc(commits, func(_ kafka.TopicPartition, c Commit) bool { return c.Offset < 0 })
			if len(commits) == 0 {
				delete(p.groups, id)
			}
		}
		low, high := p.low, p.high
		p.low, p.high = end, end
		if err := p.readBack(ctx, c, high, updateBudget, never); err != nil || p.low == high {
			p.low = low
			return err
		}
		// What lies before a gap may be out of date, so begin again.
	}
	p.low, p.high, p.oldest, p.groups = end, end, 0, map[string]map[kafka.TopicPartition]Commit{}
	return p.readBack(ctx, c, p.start, tailBudget, never)
}

// readBack lowers p.low towards floor, in windows that double.
func (p *partition) readBack(ctx context.Context, c *broker.Cluster, floor int64, budget int, enough func() bool) error {
	for window := int64(firstWindow); p.low > floor && budget > 0 && !enough(); window *= 2 {
		from := max(p.low-window, floor)
		size, err := Scan(ctx, c, p.leader, p.name, from, p.low, p.add)
		if err != nil {
			return err
		}
		p.low, budget = from, budget-size
	}
	return nil
}

// add takes records in any order of windows.
func (p *partition) add(r *records.Record) {
	const lastCommitKey = 1 // later versions of the key describe members
	var key kmsg.OffsetCommitKey
	if len(r.Key) < 2 || binary.BigEndian.Uint16(r.Key) > lastCommitKey || key.UnsafeReadFrom(r.Key) != nil {
		return
	}
	c := Commit{Offset: -1, position: r.Offset} // a record without a value erases
	if r.Value != nil {
		var value kmsg.OffsetCommitValue
		if value.UnsafeReadFrom(r.Value) != nil {
			return
		}
		at := max(value.CommitTimestamp, 0)
		c.Offset, c.Last, c.Since = value.Offset, at, at
		if at > 0 && (p.oldest == 0 || at < p.oldest) {
			p.oldest = at
		}
	}
	commits := p.groups[key.Group]
	if commits == nil {
		commits = map[kafka.TopicPartition]Commit{}
		p.groups[strings.Clone(key.Group)] = commits
	}
	tp := kafka.TopicPartition{Topic: unique.Make(key.Topic).Value(), Partition: key.Partition}
	switch known, ok := commits[tp]; {
	case ok && known.Offset == c.Offset:
		commits[tp] = Commit{c.Offset, max(c.Last, known.Last), min(c.Since, known.Since), max(c.position, known.position)}
	case !ok || c.position > known.position:
		commits[tp] = c
	}
}

func (l *Log) of(group string) *partition {
	if len(l.partitions) == 0 {
		return nil
	}
	if p := &l.partitions[PartitionOf(group, len(l.partitions))]; p.leader != "" {
		return p
	}
	return nil
}

// Commits returns those of a group that have been read, in which a negative
// offset is an erased one. With whole it has no others.
func (l *Log) Commits(group string) (commits map[kafka.TopicPartition]Commit, whole bool) {
	p := l.of(group)
	if p == nil {
		return nil, false
	}
	return p.groups[group], p.low <= p.start
}

// Horizon returns a time before which lie all commits of a group that have not
// been read. It is zero if none can be given.
func (l *Log) Horizon(group string) time.Time {
	if p := l.of(group); p != nil && p.oldest > 0 && p.low > p.start {
		return time.UnixMilli(p.oldest)
	}
	return time.Time{}
}

// Groups yields the groups of which a commit has been read.
func (l *Log) Groups() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, p := range l.partitions {
			for id := range p.groups {
				if !yield(id) {
					return
				}
			}
		}
	}
}
