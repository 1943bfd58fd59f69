package console

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/zkconsumer/zkconsumer/stream"
)

// Messages reads without a group, as a fetchermgr.Client does, until ctx ends.
type Messages func(ctx context.Context) iter.Seq2[stream.Message, error]

// RunAlone is Run for messages that nobody commits. It also ends with them, or
// once none has come for idle, unless that is negative. warn is told of trouble
// that the reading goes on through.
func (p Printer) RunAlone(ctx context.Context, messages Messages, idle time.Duration, warn func(error)) (count int64, err error) {
	ctx, stop := context.WithCancel(ctx)
	queue := make(chan stream.Message, batchMessages)
	var failure error // is set before the queue is closed
	go func() {
		defer close(queue)
		for m, err := range messages(ctx) {
			if _, final := errors.AsType[*stream.Error](err); final || ctx.Err() != nil {
				failure = err
				return
			} else if err != nil {
				warn(err)
			} else {
				queue <- m
			}
		}
	}()
	out := bufio.NewWriterSize(p.Out, fileWrite)
	defer func() {
		stop()
		for open := true; open; { // lets the reader end
			_, open = <-queue
		}
		if unwritten := out.Flush(); unwritten != nil {
			err = fmt.Errorf("%w: %w", ErrOutput, unwritten)
		}
	}()
	ticker := time.NewTicker(readerCheck)
	defer ticker.Stop()
	for since, before := time.Now(), count; count != p.Limit; {
		if len(queue) == 0 && out.Flush() != nil {
			break
		}
		select {
		case m, open := <-queue:
			if !open && ctx.Err() != nil {
				return count, nil
			} else if !open {
				return count, failure
			}
			if err := p.printOne(out, &m); err != nil {
				return count, err
			}
			count++
		case now := <-ticker.C:
			if count > before {
				since, before = now, count
			}
			if readerIsGone(p.Out) {
				return count, errReaderGone
			} else if idle >= 0 && now.Sub(since) >= idle && len(queue) == 0 {
				return count, nil
			}
		}
	}
	return count, nil
}

func (p Printer) printOne(out *bufio.Writer, m *stream.Message) error {
	text, err := p.Format(out.AvailableBuffer(), m)
	if err == nil {
		_, err = out.Write(text)
		return err
	}
	if err = (&stream.Error{Topic: m.Topic, Partition: m.Partition, Offset: m.Offset, Err: err}); p.Skip == nil {
		return err
	}
	p.Skip(err)
	return nil
}
