package console

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/IBM/sarama"
)

const (
	// MaxLine is the longest line that Send reads. Brokers have lower limits.
	MaxLine = 64 << 20
	// BatchBytes keeps a batch within a broker's default message.max.bytes.
	BatchBytes = 512 << 10
	// These are at least what any message format adds to a batch, a line and a header.
	batchOverhead, messageOverhead, headerOverhead = 128, 40, 10
)

// Sender turns each line of its input into one message.
type Sender struct {
	Producer  sarama.SyncProducer
	Topic     string
	Partition int32 // for a manual partitioner
	// Batch is the most lines to have unacknowledged.
	Batch int
	// Bytes is the most that those may take in a request; 0 means BatchBytes.
	Bytes  int
	Parser Parser
	// Warn, if set, is told of lines that are sent twice.
	Warn func(error)
}

// batch is lines that were ready together, and what ended the input after them.
type batch struct {
	messages []*sarama.ProducerMessage
	err      error
}

// Send produces until the end of in, and returns the number of messages that
// were acknowledged. After a failure it sends no further batch.
//
// If a read hangs when Send returns, its goroutine is left behind.
func (s Sender) Send(ctx context.Context, in io.Reader) (sent int, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	batches := make(chan batch)
	window := s.Batch
	go s.read(in, func(b batch) bool {
		select {
		case batches <- b:
			return true
		case <-ctx.Done():
			return false
		}
	})
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case b := <-batches:
			n, err := s.send(b.messages, &window)
			if sent += n; err != nil {
				return sent, err
			}
			if errors.Is(b.err, io.EOF) {
				return sent, nil
			}
			if b.err != nil {
				return sent, b.err
			}
		}
	}
	return sent, ctx.Err()
}

// send sends messages in order, at most window at a time.
//
// A broker holds a whole batch to the size limit of one message, and not every
// broker tells that limit. So such a refusal halves the window, and blames a line
// only once it has travelled alone. Lines that got in behind refused ones are
// sent again after those, so that each partition ends up with all in order.
func (s Sender) send(messages []*sarama.ProducerMessage, window *int) (sent int, err error) {
	for len(messages) > 0 {
		n := min(*window, len(messages))
		some := messages[:n]
		messages = messages[n:]
		err := s.Producer.SendMessages(some)
		if err == nil {
			sent += n
			continue
		}
		failed, ok := errors.AsType[sarama.ProducerErrors](err)
		if !ok || len(failed) == 0 {
			return sent, err
		}
		slices.SortFunc(failed, func(a, b *sarama.ProducerError) int { return lineOf(a.Msg) - lineOf(b.Msg) })
		final := slices.IndexFunc(failed, func(e *sarama.ProducerError) bool { return n == 1 || !tooLarge(e.Err) })
		if final >= 0 {
			cause := failed[final].Err
			if tooLarge(cause) {
				cause = fmt.Errorf("%w (the broker's message.max.bytes, or the topic's max.message.bytes)", cause)
			}
			return sent + n - len(failed), fmt.Errorf("line %d was not acknowledged: %w", lineOf(failed[final].Msg), cause)
		}
		again := fromFirstFailure(some, failed)
		if repeats := len(again) - len(failed); repeats > 0 && s.Warn != nil {
			s.Warn(fmt.Errorf("the batch with line %d was too large; %d later lines had got in, and are sent again after it", lineOf(again[0]), repeats))
		}
		sent, messages, *window = sent+n-len(again), append(again, messages...), n/2
	}
	return sent, nil
}

func tooLarge(err error) bool {
	return errors.Is(err, sarama.ErrMessageSizeTooLarge) || errors.Is(err, sarama.ErrMessageSetSizeTooLarge)
}

func lineOf(m *sarama.ProducerMessage) int {
	number, _ := m.Metadata.(int)
	return number
}

// fromFirstFailure returns fresh copies of each partition's messages from its
// first failed one on. The failures are in the order of their lines.
func fromFirstFailure(messages []*sarama.ProducerMessage, failed sarama.ProducerErrors) (again []*sarama.ProducerMessage) {
	from := map[int32]int{}
	for _, e := range slices.Backward(failed) {
		from[e.Msg.Partition] = lineOf(e.Msg)
	}
	for _, m := range messages {
		if first, ok := from[m.Partition]; ok && lineOf(m) >= first {
			again = append(again, &sarama.ProducerMessage{
				Topic: m.Topic, Partition: m.Partition, Key: m.Key, Value: m.Value, Headers: m.Headers, Metadata: m.Metadata,
			})
		}
	}
	return again
}

// read gathers lines, and hands them over before any read that may wait.
func (s Sender) read(in io.Reader, handOver func(batch) bool) {
	r, limit := bufio.NewReaderSize(in, BatchBytes), cmp.Or(s.Bytes, BatchBytes)-batchOverhead
	var b batch
	for number, size := 1, 0; b.err == nil; number++ {
		text, err := readLine(r)
		var m *sarama.ProducerMessage
		if err == nil {
			m, err = s.Parser.parse(text)
		}
		if err != nil {
			b.err = fmt.Errorf("line %d: %w", number, err)
			break
		}
		own := len(text) + messageOverhead + headerOverhead*len(m.Headers)
		if size += own; size > limit && len(b.messages) > 0 {
			if !handOver(b) {
				return
			}
			b, size = batch{}, own
		}
		m.Topic, m.Partition, m.Metadata = s.Topic, s.Partition, number
		b.messages = append(b.messages, m)
		if ready, _ := r.Peek(r.Buffered()); len(b.messages) >= s.Batch || bytes.IndexByte(ready, '\n') < 0 {
			if !handOver(b) {
				return
			}
			b, size = batch{}, 0
		}
	}
	handOver(b)
}

// readLine returns a line without its \n or \r\n. The last one needs neither.
func readLine(r *bufio.Reader) ([]byte, error) {
	text := []byte{}
	for {
		part, err := r.ReadSlice('\n')
		switch text = append(text, part...); {
		case len(text) > MaxLine:
			return nil, fmt.Errorf("longer than %d bytes", MaxLine)
		case err == nil:
			return bytes.TrimSuffix(text[:len(text)-1], []byte("\r")), nil
		case errors.Is(err, io.EOF) && len(text) > 0:
			return text, nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return nil, err
		}
	}
}
