package console

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/IBM/sarama"
)

const (
	// MaxLine is the longest line that Send reads. Brokers have lower limits.
	MaxLine = 64 << 20
	// sendBytes keeps a batch within a broker's default message.max.bytes.
	sendBytes = 512 << 10
	// messageOverhead is at least what any message format adds to a line.
	messageOverhead = 40
)

// Sender turns each line of its input into one message.
type Sender struct {
	Producer  sarama.SyncProducer
	Topic     string
	Partition int32 // for a manual partitioner
	// Batch is the most lines to have unacknowledged.
	Batch int
	// Properties may hold parse.key, key.separator, ignore.error and null.marker.
	Properties Properties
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
	if s.Properties.flag("parse.key", false) && s.Properties.text("key.separator", "\t") == "" {
		return 0, errors.New("key.separator must not be empty")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	batches := make(chan batch)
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
			n, err := s.send(b.messages)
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

func (s Sender) send(messages []*sarama.ProducerMessage) (int, error) {
	err := s.Producer.SendMessages(messages)
	if err == nil {
		return len(messages), nil
	}
	failed, ok := errors.AsType[sarama.ProducerErrors](err)
	if !ok || len(failed) == 0 {
		return 0, err
	}
	first := failed[0]
	if errors.Is(first.Err, sarama.ErrMessageSizeTooLarge) {
		first.Err = fmt.Errorf("%w (the broker's message.max.bytes, or the topic's max.message.bytes)", first.Err)
	}
	return len(messages) - len(failed), fmt.Errorf("line %d was not acknowledged: %w", first.Msg.Metadata, first.Err)
}

// read gathers lines, and hands them over before any read that may wait.
func (s Sender) read(in io.Reader, handOver func(batch) bool) {
	r := bufio.NewReaderSize(in, sendBytes)
	parse := s.parser()
	var b batch
	for number, size := 1, 0; b.err == nil; number++ {
		text, err := readLine(r)
		var m *sarama.ProducerMessage
		if err == nil {
			m, err = parse(text)
		}
		if err != nil {
			b.err = fmt.Errorf("line %d: %w", number, err)
			break
		}
		if size += len(text) + messageOverhead; size > sendBytes && len(b.messages) > 0 {
			if !handOver(b) {
				return
			}
			b, size = batch{}, len(text)+messageOverhead
		}
		m.Metadata = number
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

func (s Sender) parser() func([]byte) (*sarama.ProducerMessage, error) {
	keyed, lenient := s.Properties.flag("parse.key", false), s.Properties.flag("ignore.error", false)
	separator := []byte(s.Properties.text("key.separator", "\t"))
	marker, hasMarker := s.Properties["null.marker"]
	encode := func(field []byte) sarama.Encoder {
		if hasMarker && string(field) == marker {
			return nil
		}
		return sarama.ByteEncoder(field)
	}
	return func(text []byte) (*sarama.ProducerMessage, error) {
		m := &sarama.ProducerMessage{Topic: s.Topic, Partition: s.Partition}
		if keyed {
			if key, value, found := bytes.Cut(text, separator); found {
				m.Key, text = encode(key), value
			} else if !lenient {
				return nil, fmt.Errorf("no key found: the line has no %q (key.separator)", separator)
			}
		}
		m.Value = encode(text)
		return m, nil
	}
}
