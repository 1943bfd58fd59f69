package kafkaoffsets

import (
	"sync"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// history tells an offset that has vanished from one that never was, by what this
// process has read and written. Brokers give the same answer for both.
type history struct {
	onVanished func(topic string)

	mu   sync.Mutex
	last map[kafka.TopicPartition]int64
	// vanished has the topics that have lost an offset. Their other partitions have
	// most likely lost theirs too, including those that other members were reading.
	vanished map[string]bool
}

func newHistory(onVanished func(topic string)) *history {
	return &history{onVanished: onVanished, last: map[kafka.TopicPartition]int64{}, vanished: map[string]bool{}}
}

func (h *history) wrote(tp kafka.TopicPartition, offset int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.last[tp] = offset
}

// above reports whether the partition's last known offset is above the given one.
func (h *history) above(tp kafka.TopicPartition, offset int64) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.last[tp] > max(offset, 0)
}

// review takes note of what has been read, and sets Vanished in it.
func (h *history) review(stored map[kafka.TopicPartition]group.Stored) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for tp, s := range stored {
		if _, had := h.last[tp]; s.Found {
			h.last[tp] = s.Offset
		} else if had && s.Err == nil {
			h.vanished[tp.Topic] = true
			h.onVanished(tp.Topic)
		}
	}
	for tp, s := range stored {
		if !s.Found && s.Err == nil {
			stored[tp] = group.Stored{Vanished: h.vanished[tp.Topic]}
		}
	}
}
