package broker

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// A broker's search by time passes over messages without a timestamp, such as
// those of 0.8 producers, however new they are. Its answer can be trusted only
// if the message before it has a timestamp: that one is too old, and all before
// it were written earlier still. So that message is looked at.

// byTime searches the logs of one leader by the times of their messages.
func (s *search) byTime(conn *Conn, version int16, parts []kafka.TopicPartition) error {
	// The end is asked for first, lest it lie beyond a message that came meanwhile.
	ends, err := s.ask(conn, version, parts, kafka.Latest)
	if err != nil {
		return err
	}
	offsets, err := s.ask(conn, version, kafka.Sorted(ends), s.at)
	if err != nil {
		return err
	}
	var untimed []kafka.TopicPartition
	for tp, offset := range offsets {
		switch offset {
		case noTimestamps:
			offsets[tp], untimed = ends[tp], append(untimed, tp)
		case noOffset:
			offsets[tp] = ends[tp]
		}
	}
	more, err := s.followUntimed(conn, offsets, untimed)
	if err != nil {
		return err
	}
	untimed = slices.SortedFunc(slices.Values(append(untimed, more...)), kafka.Compare)
	coarse, err := s.bySegment(conn, untimed)
	if err != nil {
		return err
	}
	for tp, offset := range offsets {
		if start, ok := coarse[tp]; ok {
			s.note(tp, Found{Offset: min(start, offset), Coarse: true}, nil)
		} else if _, failed := slices.BinarySearchFunc(untimed, tp, kafka.Compare); !failed {
			s.note(tp, Found{Offset: offset}, nil)
		}
	}
	return nil
}

// bySegment returns the start of the last segment that was closed by the time,
// or else the start of the log.
func (s *search) bySegment(conn *Conn, parts []kafka.TopicPartition) (map[kafka.TopicPartition]int64, error) {
	const firstWithoutSegments = 10 // Kafka 4 has dropped version 0
	if highest, _ := conn.Max(kmsg.ListOffsets.Int16()); highest >= firstWithoutSegments {
		return s.ask(conn, listOffsetsVersion, parts, kafka.Earliest)
	}
	offsets, err := s.ask(conn, 0, parts, s.at)
	if err != nil {
		return nil, err
	}
	var early []kafka.TopicPartition
	for _, tp := range kafka.Sorted(offsets) {
		if offsets[tp] < 0 {
			early = append(early, tp)
			delete(offsets, tp)
		}
	}
	starts, err := s.ask(conn, 0, early, kafka.Earliest)
	maps.Copy(offsets, starts)
	return offsets, err
}

// followUntimed returns the partitions, other than known, whose offset follows a
// message without a timestamp. It takes those that fail out of offsets.
func (s *search) followUntimed(conn *Conn, offsets map[kafka.TopicPartition]int64, known []kafka.TopicPartition) (untimed []kafka.TopicPartition, err error) {
	open := maps.Clone(offsets)
	maps.DeleteFunc(open, func(_ kafka.TopicPartition, offset int64) bool { return offset == 0 })
	for _, tp := range known {
		delete(open, tp)
	}
	// A batch that does not fit comes only if it is the first of the answer, so
	// each round settles at least one partition.
	for size := int32(16 << 10); len(open) > 0; size = 1 << 20 {
		parts := kafka.Sorted(open)
		resp, err := Send[*kmsg.FetchResponse](conn, fetchBefore(parts, open, size), 11)
		if err == nil {
			err = CodeError(resp.ErrorCode)
		}
		if err != nil {
			return nil, err
		}
		retry.Progress(conn.ctx)
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				tp := kafka.TopicPartition{Topic: topic.Topic, Partition: p.Partition}
				if _, asked := open[tp]; !asked {
					continue
				}
				timed, whole := hasTimestamp(p.RecordBatches)
				switch err := CodeError(p.ErrorCode); {
				case errors.Is(err, kafka.OffsetOutOfRange): // nothing comes before it
				case denied(err): // a user who may describe but not read gets the broker's word
				case err != nil:
					s.note(tp, Found{}, err)
					delete(offsets, tp)
				case !whole:
					continue
				case !timed:
					untimed = append(untimed, tp)
				}
				delete(open, tp)
			}
		}
		delete(open, parts[0])
	}
	return untimed, nil
}

func fetchBefore(parts []kafka.TopicPartition, offsets map[kafka.TopicPartition]int64, size int32) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.ReplicaID, req.MaxBytes = -1, 8<<20
	for i, tp := range parts {
		if i == 0 || parts[i-1].Topic != tp.Topic {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: tp.Topic})
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = tp.Partition, offsets[tp]-1, size
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, p)
	}
	return req
}

// hasTimestamp reads the header of a log's first entry, if that is whole.
func hasTimestamp(log []byte) (timed, whole bool) {
	const magicAt, timeInFormat1, maxTimeInFormat2 = 16, 18, 35
	if len(log) <= magicAt {
		return false, false
	}
	at := maxTimeInFormat2
	switch log[magicAt] {
	case 0:
		return false, true
	case 1:
		at = timeInFormat1
	}
	if len(log) < at+8 {
		return false, false
	}
	return int64(binary.BigEndian.Uint64(log[at:])) >= 0, true
}
