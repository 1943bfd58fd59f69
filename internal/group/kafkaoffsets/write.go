package kafkaoffsets

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

// ErrGroupActive refuses a write from outside a group that has members under
// the coordinator.
var ErrGroupActive = errors.New("the group has members under Kafka's coordinator, which takes offsets only from them")

const (
	// batchBytes bounds one request as the broker stores it, which is as one
	// batch of at most 1 MB by default. It is well below that, because on a slow
	// link the time that a request takes to arrive looks like silence.
	batchBytes = 128 << 10
	// recordOverhead is the most that the broker stores beside an offset's texts.
	recordOverhead = 80
)

// Write stores offsets from outside the group, and returns the reason for each
// that is not known to be written. The coordinator refuses it while the group
// has members there; it knows nothing of members in ZooKeeper.
func Write(ctx context.Context, cluster *broker.Cluster, groupID string, offsets map[kafka.TopicPartition]int64) map[kafka.TopicPartition]error {
	entries := make(map[kafka.TopicPartition]Entry, len(offsets))
	for tp, offset := range offsets {
		entries[tp] = Entry{Offset: offset}
	}
	w := write{author: broker.Outsider(groupID), entries: entries, allow: func(tp kafka.TopicPartition) error { return checkOffset(offsets[tp]) }}
	return w.run(func(send func(*broker.Conn) error) error { return cluster.OnCoordinator(ctx, groupID, send) })
}

// Replace is Write for whole entries, in which None erases an offset. Nothing
// is sent once allow returns an error.
func Replace(ctx context.Context, cluster *broker.Cluster, groupID string, entries map[kafka.TopicPartition]Entry, allow func() error) map[kafka.TopicPartition]error {
	w := write{author: broker.Outsider(groupID), entries: entries, allow: func(kafka.TopicPartition) error { return allow() }}
	w.desertion = &desertion{}
	return w.run(func(send func(*broker.Conn) error) error { return cluster.OnCoordinator(ctx, groupID, send) })
}

func checkOffset(offset int64) error {
	if offset < 0 {
		return fmt.Errorf("the offset %d is negative", offset)
	}
	return nil
}

// write is one commit by one author.
type write struct {
	author  broker.GroupMember
	entries map[kafka.TopicPartition]Entry
	// allow is asked just before each sending.
	allow func(kafka.TopicPartition) error
	// desertion, if set, makes the offsets of a deserted group stay for good.
	desertion *desertion

	failed map[kafka.TopicPartition]error
	// open lists, in order, the partitions that are neither written nor failed.
	open []kafka.TopicPartition
	// These two give way to a broker whose limits are below the defaults.
	limit       int
	noLandmarks bool
}

// run returns the reason for each entry that is not known to be written. It
// leaves finding the coordinator, and trying again, to deliver.
func (w *write) run(deliver func(send func(*broker.Conn) error) error) map[kafka.TopicPartition]error {
	w.failed, w.limit = map[kafka.TopicPartition]error{}, batchBytes
	for _, tp := range kafka.Sorted(w.entries) {
		if w.allowed(tp) {
			w.open = append(w.open, tp)
		}
	}
	for len(w.open) > 0 {
		if err := deliver(w.send); err != nil {
			for _, tp := range w.open {
				w.failed[tp] = err
			}
			break
		}
	}
	return w.failed
}

func (w *write) allowed(tp kafka.TopicPartition) bool {
	err := w.allow(tp)
	if err != nil {
		w.failed[tp] = err
	}
	return err == nil
}

// send makes one request, and returns an error if it is worth repeating.
func (w *write) send(conn *broker.Conn) (reason error) {
	var retention time.Duration
	if w.desertion != nil {
		if deserted, err := w.desertion.check(conn, w.author.Group); err != nil {
			return err
		} else if deserted {
			retention = forGood
		}
	}
	batch, sealed := w.takeBatch()
	if len(batch) == 0 {
		return nil
	}
	if sealed {
		retention = forGood
	}
	refused, err := conn.CommitGroupOffsets(w.author, batch, retention)
	if err != nil {
		w.open = append(kafka.Sorted(batch), w.open...)
		return err
	}
	var again []kafka.TopicPartition
	for _, tp := range kafka.Sorted(batch) {
		switch err := refused[tp]; {
		case err == nil:
		case broker.Transient(err):
			again, reason = append(again, tp), err
		case errors.Is(err, kafka.InvalidCommitOffsetSize) && len(batch) > 1:
			if again = append(again, tp); len(again) == 1 {
				w.limit /= 2
			}
		case errors.Is(err, kafka.OffsetMetadataTooLarge) && batch[tp].Metadata != w.entries[tp].Metadata:
			again, w.noLandmarks = append(again, tp), true
		case w.author.Generation < 0 && fenced(err):
			w.failed[tp] = ErrGroupActive
		default:
			w.failed[tp] = err
		}
	}
	w.open = append(again, w.open...)
	return reason
}

// takeBatch removes from open the offsets of the next request, and reports
// whether any is sealed.
func (w *write) takeBatch() (batch map[kafka.TopicPartition]broker.GroupOffset, sealed bool) {
	batch = map[kafka.TopicPartition]broker.GroupOffset{}
	for size := 0; len(w.open) > 0; w.open = w.open[1:] {
		tp := w.open[0]
		if !w.allowed(tp) {
			continue
		}
		entry := w.entries[tp]
		stored := entry.encode()
		if w.noLandmarks {
			stored.Metadata = entry.Metadata
		}
		if size += len(w.author.Group) + len(tp.Topic) + len(stored.Metadata) + recordOverhead; size > w.limit && len(batch) > 0 {
			break
		}
		batch[tp], sealed = stored, sealed || entry.Metadata == Seal
	}
	return batch, sealed
}

// fenced reports whether the coordinator refused a commit for its author's sake.
func fenced(err error) bool {
	switch code, _ := errors.AsType[kafka.Code](err); code {
	case kafka.UnknownMemberID, kafka.IllegalGeneration, kafka.FencedInstanceID, kafka.RebalanceInProgress:
		return true
	}
	return false
}
