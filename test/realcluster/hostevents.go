package realcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// Message is one message that a member of a Host has handled.
type Message struct {
	Member    string
	Stream    int
	Topic     string
	Partition int32
	Offset    int64
	Value     string
	Time      time.Time // when the stream handed it out
}

// Messages returns what has been handled so far, in the order reported.
func (h *Host) Messages() []Message {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.messages)
}

// WaitMessages waits until there are at least n messages, and returns all. It
// gives up at once if a stream has failed.
func (h *Host) WaitMessages(ctx context.Context, n int) ([]Message, error) {
	err := await(ctx, h.jvm.name, func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		if len(h.messages) >= n {
			return nil
		}
		progress := fmt.Errorf("it has handled %d of %d messages", len(h.messages), n)
		if len(h.failures) > 0 || !h.jvm.Running() {
			return errors.Join(progress, errExited, errors.Join(h.failures...))
		}
		return progress
	})
	return h.Messages(), err
}

// Assigned returns the partitions of a modern member, sorted. Those of a
// high-level member are in ZooKeeper: see Znodes.Owners.
func (h *Host) Assigned(member string) []kafka.TopicPartition {
	h.mu.Lock()
	defer h.mu.Unlock()
	var all []kafka.TopicPartition
	for _, partitions := range h.assigned[member] {
		all = append(all, partitions...)
	}
	slices.SortFunc(all, func(a, b kafka.TopicPartition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return all
}

// Err returns the exceptions that have ended streams, or nil.
func (h *Host) Err() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return errors.Join(h.failures...)
}

func (h *Host) fail(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failures = append(h.failures, err)
}

// fields reads a line of the JVM's output, and keeps the first error.
type fields struct {
	rest []string
	err  error
}

func (f *fields) text() string {
	if len(f.rest) == 0 {
		f.err = cmp.Or(f.err, errors.New("too few fields"))
		return ""
	}
	text, err := url.QueryUnescape(f.rest[0])
	f.rest, f.err = f.rest[1:], cmp.Or(f.err, err)
	return text
}

func (f *fields) number() int64 {
	n, err := strconv.ParseInt(f.text(), 10, 64)
	f.err = cmp.Or(f.err, err)
	return n
}

// receive acts on one line. java/Host.java describes them.
func (h *Host) receive(line []string) error {
	f := &fields{rest: line}
	switch f.text() {
	case "message":
		m := Message{
			Member: f.text(), Stream: int(f.number()), Topic: f.text(), Partition: int32(f.number()),
			Offset: f.number(), Time: time.UnixMicro(f.number()), Value: f.text(),
		}
		if f.err == nil {
			h.deliver(m)
		}
	case "assigned":
		member, stream := f.text(), int(f.number())
		var partitions []kafka.TopicPartition
		for len(f.rest) > 0 {
			partitions = append(partitions, kafka.TopicPartition{Topic: f.text(), Partition: int32(f.number())})
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.assigned[member] == nil {
			h.assigned[member] = map[int][]kafka.TopicPartition{}
		}
		h.assigned[member][stream] = partitions
	case "done":
		id, r := f.text(), reply{at: time.UnixMicro(f.number())}
		if text := f.text(); text != "" {
			r.err = errors.New(text)
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		if answer, ok := h.calls[id]; ok {
			delete(h.calls, id)
			answer <- r
		}
	case "failed":
		h.fail(fmt.Errorf("a stream of member %s failed: %s", f.text(), f.text()))
	default:
		return errors.New("unknown kind")
	}
	return f.err
}

func (h *Host) deliver(m Message) {
	if h.onMessage != nil {
		h.onMessage(m)
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.messages = append(h.messages, m)
}
