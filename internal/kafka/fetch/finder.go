package fetch

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

var errNoLeader = errors.New("no broker is the leader")

// finder looks up leaders, for all its partitions at once.
type finder struct {
	backoff time.Duration // before each lookup
	wake    signal
	lost    []*partition
	// doubted are partitions of a silent broker, which may have been replaced.
	// They stay where they are unless it has.
	doubted []*partition
}

func (f *finder) add(p *partition) {
	f.lost = append(f.lost, p)
	f.wake.send()
}

// lose sends p back to a finder: at once the first time, then with backoff.
func (m *Manager) lose(p *partition, err error) {
	p.fetcher = nil
	p.release()
	delete(m.leaders, p.TopicPartition)
	if p.trouble.err == nil {
		p.trouble.since = time.Now()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			p.trouble.since = p.trouble.since.Add(-m.opts.SocketTimeout)
		}
		m.prompt.add(p)
	} else {
		m.patient.add(p)
	}
	p.trouble.err = err
}

func (m *Manager) find(f *finder) {
	for f.wake.wait(m.ctx) && sleep(m.ctx, f.backoff) {
		m.mu.Lock()
		lost, doubted := living(f.lost), living(f.doubted)
		f.lost, f.doubted = nil, nil
		m.mu.Unlock()
		if len(lost)+len(doubted) == 0 {
			continue
		}

		topics := map[string]bool{}
		for _, p := range slices.Concat(lost, doubted) {
			topics[p.Topic] = true
		}
		meta, err := m.cluster.Metadata(m.ctx, slices.Sorted(maps.Keys(topics)))
		if err != nil {
			m.opts.Logger.Debug("cannot look up leaders", "error", err)
			meta = &broker.Metadata{}
		}
		m.place(lost, doubted, meta, err)
	}
}

// place acts on the outcome of a lookup.
func (m *Manager) place(lost, doubted []*partition, meta *broker.Metadata, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return
	}
	maps.Copy(m.leaders, meta.Leaders)
	for _, p := range lost {
		if leader, ok := meta.Leaders[p.TopicPartition]; ok {
			m.assign(p, leader)
		} else {
			m.lose(p, cmp.Or(err, whyNoLeader(meta, p.TopicPartition)))
		}
	}
	for _, p := range doubted {
		leader, ok := meta.Leaders[p.TopicPartition]
		if ok && !p.dead() && !p.busy && p.fetcher != nil && p.fetcher.leader != leader {
			m.move(p, leader)
		}
	}
	m.grantAll()
}

func whyNoLeader(meta *broker.Metadata, tp kafka.TopicPartition) error {
	if _, exists := slices.BinarySearch(meta.Partitions[tp.Topic], tp.Partition); exists {
		return errNoLeader
	}
	return cmp.Or(meta.Errors[tp.Topic], errUnknownPartition)
}

var errUnknownPartition = errors.New("the brokers know no such partition")

// move takes p away from its fetcher, wherever it is, by replacing it.
func (m *Manager) move(p *partition, leader broker.Node) {
	successor := &partition{
		TopicPartition: p.TopicPartition, sink: p.sink, stream: p.stream,
		trouble: p.trouble, offset: p.offset, seek: p.seek, end: -1,
	}
	m.adopt(successor)
	m.forget(p)
	m.assign(successor, leader)
}

// assign gives p to a fetcher of its leader. The caller sees to the grant.
func (m *Manager) assign(p *partition, leader broker.Node) {
	p.fetcher = m.fetcherFor(p.TopicPartition, leader)
	if p.seek != 0 {
		p.fetcher.addSeeker(p)
	} else {
		p.getInLine()
	}
}
