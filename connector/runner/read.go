package runner

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/stream"
)

// readSize is the most messages that a reader takes from its stream at a time.
const readSize = 2048

// reading is the slice that one read filled. It is used again if the last of its
// messages to leave it does so in a job that succeeds, as nearly all do.
type reading struct {
	messages []stream.Message
	inUse    int
}

func (s *schedule) newReading() *reading {
	if r, ok := s.readings.Get().(*reading); ok {
		return r
	}
	return new(reading)
}

// unreadable is a message that holds up its partition. The stream gives its
// error again and again, at growing intervals, until it is skipped.
type unreadable struct {
	offset   int64
	deciding atomic.Bool // OnFailure has it
}

// read moves one stream's messages to the schedule, as fast as that wants them.
func (r *runner) read(s *stream.KafkaStream) {
	seen := map[stream.TopicPartition]*unreadable{}
	for limit := 1; r.schedule.awaitRoom(); {
		into := r.schedule.newReading()
		batch, err := s.AppendBatch(r.values, into.messages[:0], limit)
		failure, isMessage := errors.AsType[*stream.Error](err)
		switch {
		case err == nil:
			into.messages, into.inUse = batch, len(batch)
			// The next messages are likely to be like these.
			costOfOne := r.schedule.add(batch, into) / len(batch)
			limit = max(min(8*limit, readSize, r.schedule.readBytes()/costOfOne), 1)
		case errors.Is(err, stream.ErrClosed):
			return
		case !isMessage, errors.Is(err, stream.ErrNoOffset):
			r.fail(fmt.Errorf("runner: %w", err))
			return
		case r.opts.OnFailure != nil && (errors.Is(err, stream.ErrCorrupt) || errors.Is(err, stream.ErrTooLarge)):
			tp := stream.TopicPartition{Topic: failure.Topic, Partition: failure.Partition}
			first := seen[tp] == nil || seen[tp].offset != failure.Offset
			if first {
				seen[tp] = &unreadable{offset: failure.Offset}
			}
			// The damage may have happened on the way, so a second fetch must confirm it.
			if u := seen[tp]; (!first || errors.Is(err, stream.ErrTooLarge)) && u.deciding.CompareAndSwap(false, true) {
				r.goroutines.Go(func() {
					defer u.deciding.Store(false)
					r.decideUnreadable(tp, failure)
				})
			}
		}
	}
}

func (r *runner) decideUnreadable(tp stream.TopicPartition, failure *stream.Error) {
	err := r.giveUp(r.running, stream.Message{Topic: tp.Topic, Partition: tp.Partition, Offset: failure.Offset}, failure)
	if err == nil {
		err = r.member.Skip(tp, failure.Offset)
	}
	if err != nil && r.running.Err() == nil {
		r.reporter.tell(connector.Problem{Kind: connector.ProblemMessage, Partitions: []stream.TopicPartition{tp}, Err: err})
	}
}
