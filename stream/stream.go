package stream

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	"github.com/zkconsumer/zkconsumer/internal/queue"
)

// KafkaStream is the messages of the partitions that one consumer thread owns.
//
// Any goroutine may read it, but only one at a time: a second gets
// [ErrConcurrentUse]. Commit and Position may be called at any time. A read
// waits until there is a message, its context ends, consumer.timeout.ms passes
// ([ErrTimeout]) or the connector shuts down ([ErrClosed]). A message that
// cannot be read is an [*Error]. After any error but ErrClosed, read on.
type KafkaStream queue.Queue

func (s *KafkaStream) queue() *queue.Queue { return (*queue.Queue)(s) }

// Messages returns a loop over the stream, which ends without an error at
// shutdown. A cancelled context, like ErrConcurrentUse, is yielded once and ends
// it, so a body that answers every error with continue never spins.
//
// In the default ack mode each turn finishes the message of the turn before.
// After a break the last message is not done until you ack or commit it or read
// on; [Message.PutBack] has it come again. If the body panics, its message is put
// back for you. Of the stream's other reads, the body may call only Peek.
func (s *KafkaStream) Messages(ctx context.Context) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		q := s.queue()
		if err := q.BeginLoop(); err != nil {
			yield(Message{}, err)
			return
		}
		var shown []Message // by the last Turn
		show := func(taken []records.Record, segment *queue.Segment) { shown = appendMessages(shown, taken, segment) }
		inBody := -1
		defer func() {
			if inBody >= 0 { // it has panicked
				shown[inBody].segment.PutBackUnfinished(shown[inBody].offset)
			}
			q.EndLoop()
		}()
		for {
			before := len(shown)
			shown = shown[:0]
			err := q.Turn(ctx, show)
			if len(shown) < before {
				clear(shown[len(shown):before]) // they would keep an old chunk alive
			}
			switch {
			case err == nil:
				for i := 0; i == 0 || i < len(shown) && q.Step(ctx); i++ {
					inBody = i
					more := yield(shown[i], nil)
					if inBody = -1; !more {
						return
					}
				}
			case errors.Is(err, ErrClosed):
				return
			case !yield(Message{}, exported(err)), errors.Is(err, ctx.Err()), errors.Is(err, ErrConcurrentUse), errors.Is(err, queue.ErrNoStream):
				return
			}
		}
	}
}

// Next returns the next message.
func (s *KafkaStream) Next(ctx context.Context) (Message, error) {
	var m Message
	err := s.queue().Take(ctx, 1, m.setFirst)
	return m, exported(err)
}

// NextBatch waits for one message, then adds those that are ready, up to limit
// in all and about 8 MB, or the size of the stream's queue if that is larger.
// It returns either messages or an error. The slice is the caller's.
func (s *KafkaStream) NextBatch(ctx context.Context, limit int) ([]Message, error) {
	return s.AppendBatch(ctx, nil, limit)
}

// AppendBatch is NextBatch that appends to batch, so that a loop can reuse one slice.
func (s *KafkaStream) AppendBatch(ctx context.Context, batch []Message, limit int) ([]Message, error) {
	if limit < 1 {
		return batch, fmt.Errorf("NextBatch needs a limit of at least 1, not %d", limit)
	}
	err := s.queue().Take(ctx, limit, func(taken []records.Record, segment *queue.Segment) {
		batch = appendMessages(batch, taken, segment)
	})
	return batch, exported(err)
}

func appendMessages(batch []Message, taken []records.Record, segment *queue.Segment) []Message {
	n := len(batch)
	batch = slices.Grow(batch, len(taken))[:n+len(taken)]
	for i := range taken {
		batch[n+i].peeked = false
		batch[n+i].set(&taken[i], segment)
	}
	return batch
}

// Peek returns the next message without consuming it or finishing an earlier
// one. If its partition is handed over before the next read, that read gives
// another message.
func (s *KafkaStream) Peek(ctx context.Context) (Message, error) {
	m := Message{peeked: true}
	err := s.queue().Peek(ctx, m.setFirst)
	return m, exported(err)
}

// HasNext waits until there is a message and reports true, or reports false
// with no error at shutdown. It holds nothing back from a rebalance, so a later
// Next may have to wait after all.
func (s *KafkaStream) HasNext(ctx context.Context) (bool, error) {
	err := s.queue().Take(ctx, 0, nil)
	if errors.Is(err, ErrClosed) {
		return false, nil
	}
	return err == nil, exported(err)
}

// Commit declares done all that this stream has handed out (with
// ack.mode=manual, what was acked) and stores the offsets. It returns those
// that it wrote, also beside an error. Other streams are not touched, so with
// several streams prefer it to the connector's CommitOffsets, which says more
// of callbacks and lost partitions.
func (s *KafkaStream) Commit(ctx context.Context) (Offsets, error) {
	return s.queue().Commit(ctx)
}

// Position returns what Commit would store now, to be committed later.
func (s *KafkaStream) Position() Position {
	return Position(queue.NewPosition(s.queue().Noted()))
}
