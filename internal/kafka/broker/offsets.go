package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// Isolation says where a log ends. The values are the protocol's.
type Isolation = int8

// Under ReadCommitted a log ends before its first open transaction.
const (
	ReadUncommitted Isolation = 0
	ReadCommitted   Isolation = 1
)

// IsolationFor returns the level that the setting isolation.level asks for.
func IsolationFor(readCommitted bool) Isolation {
	if readCommitted {
		return ReadCommitted
	}
	return ReadUncommitted
}

// leaderAttempts rides out an election of about a second.
const leaderAttempts = 7

const listOffsetsVersion = 2

// Found is the answer to a search in one partition's log.
type Found struct {
	Offset int64
	// Coarse says that the broker could not search by message time: Offset is
	// the start of a log segment, at or before the message that was sought.
	Coarse bool
}

// ListOffsets is FindOffsets for callers that need only the offsets.
func (c *Cluster) ListOffsets(ctx context.Context, parts []kafka.TopicPartition, at int64, isolation Isolation) (map[kafka.TopicPartition]int64, error) {
	found, err := c.FindOffsets(ctx, parts, at, isolation)
	offsets := make(map[kafka.TopicPartition]int64, len(found))
	for tp, f := range found {
		offsets[tp] = f.Offset
	}
	return offsets, err
}

// FindOffsets returns each partition's offset at kafka.Earliest, kafka.Latest
// or a time in Unix milliseconds. A time gives the first message at or after
// it, or the log's end if there is none, but never passes over messages that
// have no timestamp: see Found.Coarse. All leaders are asked at once, and
// what they answered is returned also beside an error or when ctx ends.
func (c *Cluster) FindOffsets(ctx context.Context, parts []kafka.TopicPartition, at int64, isolation Isolation) (map[kafka.TopicPartition]Found, error) {
	s := &search{
		at: at, isolation: isolation,
		found:  make(map[kafka.TopicPartition]Found, len(parts)),
		failed: map[kafka.TopicPartition]error{},
	}
	open := slices.Compact(slices.SortedFunc(slices.Values(parts), kafka.Compare))
	var backoff retry.Backoff
	for attempt := 1; len(open) > 0; attempt++ {
		if err := c.searchLeaders(ctx, s, open); err != nil {
			return s.found, fmt.Errorf("list offsets: %w", err)
		}
		open = slices.DeleteFunc(open, func(tp kafka.TopicPartition) bool { return !leaderMoved(s.failed[tp]) })
		if len(open) == 0 || attempt == leaderAttempts || !backoff.Wait(ctx) {
			break
		}
	}
	var errs []error
	for _, tp := range kafka.Sorted(s.failed) {
		errs = append(errs, fmt.Errorf("list offsets of %s: %w", tp, s.failed[tp]))
	}
	return s.found, Summary(errs)
}

var errNoPartition = errors.New("no such partition")

func leaderMoved(err error) bool {
	return isAny(err, kafka.LeaderNotAvailable, kafka.NotLeader,
		kafka.UnknownTopicOrPartition, kafka.ReplicaNotAvailable, kafka.OffsetNotAvailable)
}

// search collects the answers of several leaders.
type search struct {
	at        int64
	isolation Isolation

	mu     sync.Mutex
	found  map[kafka.TopicPartition]Found
	failed map[kafka.TopicPartition]error
}

func (s *search) note(tp kafka.TopicPartition, f Found, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.found[tp] = f
		delete(s.failed, tp)
	} else if _, ok := s.found[tp]; !ok {
		s.failed[tp] = err
	}
}

func (c *Cluster) searchLeaders(ctx context.Context, s *search, parts []kafka.TopicPartition) error {
	topics := map[string]bool{}
	for _, tp := range parts {
		topics[tp.Topic] = true
	}
	m, err := c.Metadata(ctx, slices.Collect(maps.Keys(topics)))
	if err != nil {
		return err
	}
	byLeader := map[Node][]kafka.TopicPartition{}
	for _, tp := range parts {
		leader, led := m.Leaders[tp]
		_, exists := slices.BinarySearch(m.Partitions[tp.Topic], tp.Partition)
		switch {
		case led:
			byLeader[leader] = append(byLeader[leader], tp)
		case exists:
			s.note(tp, Found{}, CodeError(kafka.LeaderNotAvailable))
		case m.Errors[tp.Topic] != nil:
			s.note(tp, Found{}, m.Errors[tp.Topic])
		default:
			s.note(tp, Found{}, errNoPartition)
		}
	}
	var workers sync.WaitGroup
	for leader, led := range byLeader {
		workers.Go(func() {
			err := c.lend(ctx, leader.Addr, 0, func(conn *Conn) error { return s.run(conn, led) })
			if err != nil {
				for _, tp := range led {
					s.note(tp, Found{}, err)
				}
			}
		})
	}
	workers.Wait()
	return nil
}

// run searches the logs of one leader.
func (s *search) run(conn *Conn, parts []kafka.TopicPartition) error {
	version, err := conn.Pick(kmsg.ListOffsets, listOffsetsVersion)
	if err != nil {
		return err
	}
	var offsets map[kafka.TopicPartition]int64
	switch {
	case s.at < 0:
		offsets, err = s.ask(conn, version, parts, s.at)
	case version == 0:
		offsets, err = s.bySegment(conn, parts)
	default:
		return s.byTime(conn, version, parts)
	}
	for tp, offset := range offsets {
		s.note(tp, Found{Offset: offset, Coarse: s.at >= 0}, nil)
	}
	return err
}

// What ask gives in place of an offset, in a search by time.
const (
	noOffset     = -1 // the broker found none
	noTimestamps = -2 // the log's format has none
)

// ask puts one question to one leader. It notes the partitions that fail, and
// leaves them out.
func (s *search) ask(conn *Conn, version int16, parts []kafka.TopicPartition, at int64) (map[kafka.TopicPartition]int64, error) {
	offsets := make(map[kafka.TopicPartition]int64, len(parts))
	if len(parts) == 0 {
		return offsets, nil
	}
	blocks, err := s.send(conn, version, parts, at)
	if err != nil {
		return nil, err
	}
	for _, tp := range parts {
		switch block, ok := blocks[tp]; {
		case !ok:
			s.note(tp, Found{}, errors.New("the broker left it out of its answer"))
		case kafka.Code(block.ErrorCode) == kafka.UnsupportedForMessageFormat && version > 0 && at >= 0:
			offsets[tp] = noTimestamps
		case block.ErrorCode != 0:
			s.note(tp, Found{}, CodeError(block.ErrorCode))
		case version == 0 && len(block.OldStyleOffsets) > 0:
			offsets[tp] = block.OldStyleOffsets[0]
		case version > 0 && block.Offset >= 0:
			offsets[tp] = block.Offset
		case at >= 0:
			offsets[tp] = noOffset
		default:
			s.note(tp, Found{}, CodeError(kafka.OffsetNotAvailable))
		}
	}
	if len(offsets) > 0 {
		retry.Progress(conn.ctx)
	}
	return offsets, nil
}

// send takes parts in the order of kafka.Compare.
func (s *search) send(conn *Conn, version int16, parts []kafka.TopicPartition, at int64) (map[kafka.TopicPartition]kmsg.ListOffsetsResponseTopicPartition, error) {
	req := kmsg.NewPtrListOffsetsRequest()
	req.ReplicaID, req.IsolationLevel = -1, s.isolation
	for i, tp := range parts {
		if i == 0 || parts[i-1].Topic != tp.Topic {
			req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: tp.Topic})
		}
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.ListOffsetsRequestTopicPartition{
			Partition: tp.Partition, CurrentLeaderEpoch: -1, Timestamp: at, MaxNumOffsets: 1,
		})
	}
	resp, err := Send[*kmsg.ListOffsetsResponse](conn, req, version)
	if err != nil {
		return nil, err
	}
	blocks := make(map[kafka.TopicPartition]kmsg.ListOffsetsResponseTopicPartition, len(parts))
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			blocks[kafka.TopicPartition{Topic: topic.Topic, Partition: p.Partition}] = p
		}
	}
	return blocks, nil
}
