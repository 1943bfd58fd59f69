package fetch

import (
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
)

// partition is the state of one sink. It is in one place at a time: a finder's
// list, its stream's line, one of its fetcher's lists, the resting list or a
// request. Lists drop a dead partition when they next meet it.
type partition struct {
	kafka.TopicPartition
	sink   feed.Sink
	stream *stream

	fetcher *fetcher // nil while the leader is unknown
	request *request // the one whose answer counts
	granted int      // its part of stream.granted
	gone    bool
	trouble trouble
	// refusedBy is the broker that last called the offset out of range.
	refusedBy broker.Node

	// While busy is set, the lane that is reading the partition's share of a
	// response owns the fields below, and uses them without the mutex.
	busy   bool
	offset int64 // the next to fetch
	seek   int64 // if not 0, the end of the log to look up and reset to
	end    int64 // of the readable log; -1 if unknown
	// density is the bytes per offset in the last chunk; 0 if unknown.
	density int
	// need is the least that is worth asking for.
	need int
	// oversized asks for first place in a request: only there does a broker
	// return a message that exceeds the size asked for.
	oversized bool
	// suspect says that the last answer was damaged at offset.
	suspect bool
}

// trouble is a run of failures without a good answer between them.
type trouble struct {
	err             error
	since, reported time.Time
}

func (p *partition) dead() bool { return p.gone || p.sink.Closed() }

func living(list []*partition) []*partition {
	return slices.DeleteFunc(list, (*partition).dead)
}

// release gives back the room that p was granted.
func (p *partition) release() {
	p.stream.granted -= int64(p.granted)
	p.granted = 0
}

func (m *Manager) adopt(p *partition) {
	m.partitions[p] = struct{}{}
	p.stream.members++
}

func (m *Manager) forget(p *partition) {
	if p.gone {
		return
	}
	p.gone = true
	p.release()
	delete(m.partitions, p)
	if p.stream.members--; p.stream.members == 0 {
		delete(m.streams, p.stream.budget)
	}
}

// restTime is the pause of a partition whose broker claims to have more, but
// does not send it.
const restTime = 250 * time.Millisecond

func (m *Manager) rest(p *partition) {
	if len(m.resting) == 0 {
		m.restOver.Reset(restTime)
	}
	m.resting = append(m.resting, p)
}

func (m *Manager) endRest() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.resting {
		p.getInLine()
	}
	m.resting = nil
}
