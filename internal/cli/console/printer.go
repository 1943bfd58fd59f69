package console

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/stream"
)

const (
	batchMessages = 256
	// fileWrite is how much is gathered for one write to a regular file.
	fileWrite = 256 << 10
	// pipeWrite is the same for outputs that can block. Linux writes this much
	// to a pipe whole or not at all, so a write that hangs has printed nothing.
	pipeWrite = 4096
	// ballast is allocated and never touched. Printing keeps so little alive that
	// the collector would otherwise run after every few fetches.
	ballast = 32 << 20
	// writeGrace is how long a write may go on once the printer is told to stop.
	writeGrace = 2 * time.Second
	// readerCheck is how often an output's reader is looked for. While no message
	// comes, no write would fail and show that it has gone.
	readerCheck = 200 * time.Millisecond
)

// ErrOutput marks a failure to write.
var ErrOutput = errors.New("cannot write the output")

var errReaderGone = fmt.Errorf("%w: its reader has gone; lines that it had not read count as written (zkconsumer run waits for an answer to each)", ErrOutput)

// Printer writes out one stream, whose ack.mode must be next.
type Printer struct {
	Out    io.Writer
	Format Formatter
	// Limit is how many messages to take; negative means all.
	Limit int64
	// Skip, if set, is told of messages that Format refuses, which then count as
	// processed. If nil, the first such message ends the run and stays uncommitted.
	Skip func(error)
}

// Run prints until the limit, a timeout of the stream or the end of ctx, none
// of which is an error. It returns the number of messages processed. Exactly
// those are done, so the connector's Shutdown commits them and no others.
//
// It fails with ErrOutput once nobody reads the output, even if it is idle.
//
// If a write hangs when ctx ends, Run leaves its goroutine behind.
func (p Printer) Run(ctx context.Context, s *stream.KafkaStream) (int64, error) {
	r := &printing{Printer: p, writeSize: pipeWrite}
	if isRegularFile(p.Out) {
		r.writeSize = fileWrite
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		for retry.Sleep(ctx, readerCheck) {
			if readerIsGone(p.Out) {
				stop(errReaderGone)
			}
		}
	}()
	result := make(chan error, 1)
	go func() { result <- r.run(ctx, s) }()
	var err error
	select {
	case err = <-result:
	case <-ctx.Done():
		select {
		case err = <-result:
		case <-time.After(writeGrace):
		}
	}
	if cause := context.Cause(ctx); err == nil && errors.Is(cause, errReaderGone) && r.count.Load() != p.Limit {
		err = cause
	}
	// A read with an ended context finishes nothing, and tells the connector
	// not to wait for the messages that were never written.
	ended, cancel := context.WithCancel(ctx)
	cancel()
	_, _ = s.HasNext(ended)
	return r.count.Load(), err
}

func isRegularFile(w io.Writer) bool {
	f, ok := w.(interface{ Stat() (fs.FileInfo, error) })
	if !ok {
		return false
	}
	info, err := f.Stat()
	return err == nil && info.Mode().IsRegular()
}

// printing is the state of one Run.
type printing struct {
	Printer
	writeSize int
	count     atomic.Int64

	buf      []byte
	buffered []line
	unacked  []line // written, and not yet done
}

// line is a message and where its text ends in the buffer.
type line struct {
	message *stream.Message
	end     int
}

func (r *printing) run(ctx context.Context, s *stream.KafkaStream) error {
	defer r.ack()
	defer runtime.KeepAlive(make([]byte, ballast))
	for {
		want := int64(batchMessages)
		if r.Limit >= 0 {
			want = min(want, r.Limit-r.count.Load())
		}
		if want == 0 {
			return nil
		}
		batch, err := s.NextBatch(ctx, int(want))
		if err != nil {
			if errors.Is(err, ctx.Err()) || errors.Is(err, stream.ErrTimeout) || errors.Is(err, stream.ErrClosed) {
				return nil
			}
			return err
		}
		r.unacked = r.unacked[:0] // asking for more has finished them
		if err := r.print(ctx, batch); err != nil {
			return err
		}
	}
}

func (r *printing) print(ctx context.Context, batch []stream.Message) error {
	for i := range batch {
		m := &batch[i]
		start := len(r.buf)
		grown, err := r.Format(r.buf, m)
		if err == nil {
			r.buf = grown
		} else {
			err = &stream.Error{Topic: m.Topic, Partition: m.Partition, Offset: m.Offset, Err: err}
			if r.Skip == nil {
				return errors.Join(r.flush(start), err)
			}
			r.Skip(err)
		}
		if len(r.buf) > r.writeSize && start > 0 {
			if err := r.flush(start); err != nil || ctx.Err() != nil {
				return err
			}
			start = 0
		}
		// While a write was blocked, the partition may have gone to another member.
		if m.Context().Err() != nil {
			r.buf = r.buf[:start]
			continue
		}
		r.buffered = append(r.buffered, line{m, len(r.buf)})
	}
	return r.flush(len(r.buf))
}

// flush writes the buffered lines, which end at end, and keeps what follows.
func (r *printing) flush(end int) (err error) {
	written := 0
	if end > 0 {
		written, err = r.Out.Write(r.buf[:end])
	}
	whole := r.buffered
	for len(whole) > 0 && whole[len(whole)-1].end > written {
		whole = whole[:len(whole)-1]
	}
	r.unacked = append(r.unacked, whole...)
	r.buf, r.buffered = r.buf[:copy(r.buf, r.buf[end:])], r.buffered[:0]
	if r.writeSize == pipeWrite {
		r.ack() // the next write may hang, and a handover must not repeat these
	}
	r.count.Add(int64(len(whole)))
	if err != nil {
		return fmt.Errorf("%w: %w", ErrOutput, err)
	}
	return nil
}

func (r *printing) ack() {
	for _, l := range r.unacked {
		_ = l.message.Ack() // refused only if the partition is gone; its new owner repeats the message
	}
	r.unacked = r.unacked[:0]
}
