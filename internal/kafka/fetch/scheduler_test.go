package fetch

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
	"github.com/zkconsumer/zkconsumer/internal/problem"
)

var seeds = flag.Int("seeds", 24, "how many runs the scheduler's property test makes")

// model plays brokers, connections and readers against a bare scheduler, one event
// at a time, in an order that a seed picks.
type model struct {
	t       *testing.T
	random  *rand.Rand
	s       *scheduler
	now     time.Time
	version int16
	calm    bool // no more faults

	logs     []*modelLog
	streams  []*modelStream
	pending  []func() (done bool) // I/O in progress; each call takes it one event further
	inFlight map[*request]bool
	problems map[string]problem.Problem
	lastID   int
}

const (
	modelBrokers   = 5
	modelFetchSize = 2000
)

type modelStream struct {
	budget feed.Budget
	chunks []int
}

// modelLog is a partition's log, and its reader. Each message has its id for a value.
type modelLog struct {
	kafka.TopicPartition
	leader int32
	ids    []int
	stream *modelStream
	sink   *modelSink
	at     kafka.Position
	read   map[int]bool
	// replaced says that the log has been, so that the reader may be sent back.
	replaced bool
	// Who was told of the leader before electedAt is refused.
	electedAt time.Time
}

type modelSink struct {
	m      *model
	log    *modelLog
	start  kafka.Position
	closed bool
}

func (k *modelSink) Partition() kafka.TopicPartition { return k.log.TopicPartition }
func (k *modelSink) Start() kafka.Position           { return k.start }
func (k *modelSink) Budget() *feed.Budget            { return &k.log.stream.budget }
func (k *modelSink) Closed() bool                    { return k.closed }
func (k *modelSink) SetEnd(int64)                    {}
func (k *modelSink) Fail(offset int64, err error) {
	k.m.t.Fatalf("%v failed at %d: %v", k.log, offset, err)
}

func (k *modelSink) Reset(jump feed.Jump) {
	if !k.log.replaced || jump.Replaced == nil || jump.To.Offset > k.log.at.Offset {
		k.m.t.Fatalf("%v jumps from %d to %+v", k.log, k.log.at.Offset, jump)
	}
	k.closed, k.log.at = true, jump.To
}

func (k *modelSink) Push(c feed.Chunk) {
	log := k.log
	if k.closed || c.From != log.at.Offset {
		k.m.t.Fatalf("%v is at %d (closed: %t), and gets a chunk from %d", log, log.at.Offset, k.closed, c.From)
	}
	var reader records.Reader
	reader.Reset(c)
	recs := make([]records.Record, c.Next-c.From+1)
	n, err := reader.Read(recs)
	if !errors.Is(err, io.EOF) || c.From+int64(n) != c.Next {
		k.m.t.Fatalf("%v: a chunk from %d to %d has %d messages; %v", log, c.From, c.Next, n, err)
	}
	for _, r := range recs[:n] {
		var id int
		_, _ = fmt.Sscan(string(r.Value), &id)
		log.read[id] = true
	}
	log.at = kafka.Position{Offset: c.Next, Landmark: c.Landmark}
	if n > 0 {
		log.stream.chunks = append(log.stream.chunks, len(c.Data))
		log.stream.budget.Add(-int64(len(c.Data)))
	}
}

func newModel(t *testing.T, seed uint64) *model {
	m := &model{t: t, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1e9, 0), inFlight: map[*request]bool{}}
	m.version = []int16{0, 1, 3, 8}[seed%4]
	m.s = newScheduler(withDefaults(feed.Options{FetchSize: modelFetchSize, Reset: kafka.Latest, StretchWait: true}))
	for range 2 {
		m.streams = append(m.streams, &modelStream{})
		m.streams[len(m.streams)-1].budget.Add(m.s.opts.QueueBytes)
	}
	for n := range 2 + m.random.Int32N(20) {
		m.logs = append(m.logs, &modelLog{
			TopicPartition: kafka.TopicPartition{Topic: topic, Partition: n},
			leader:         n % modelBrokers, stream: m.streams[n%2], read: map[int]bool{},
		})
	}
	return m
}

func modelNode(id int32) broker.Node { return broker.Node{ID: id, Addr: fmt.Sprint("broker", id)} }

// step is Manager.step.
func (m *model) step(events func()) {
	m.s.begin(m.now)
	events()
	out := m.s.flush()
	for _, req := range out.requests {
		if m.inFlight[req] {
			m.t.Fatal("a connection got a second request")
		}
		m.inFlight[req], m.pending = true, append(m.pending, m.serve(req))
	}
	for _, l := range out.lookups {
		m.pending = append(m.pending, func() bool { m.step(func() { m.s.located(l, m.metadata(), nil) }); return true })
	}
	for _, in := range out.inquiries {
		m.pending = append(m.pending, func() bool {
			for i := range in.questions {
				q := &in.questions[i]
				q.end, q.epochEnd.Offset = int64(len(m.logs[q.Partition].ids)), -1
				q.readable = q.end
			}
			m.step(func() { m.s.bounded(in) })
			return true
		})
	}
	if out.problems != nil {
		m.problems = out.problems
	}
	m.checkInvariants()
}

func (m *model) metadata() *broker.Metadata {
	meta := &broker.Metadata{Leaders: map[kafka.TopicPartition]broker.Node{}}
	for id := range int32(modelBrokers) {
		meta.Brokers = append(meta.Brokers, modelNode(id))
	}
	for _, log := range m.logs {
		meta.Leaders[log.TopicPartition] = modelNode(log.leader)
	}
	return meta
}

func (m *model) chance(percent int) bool { return !m.calm && m.random.IntN(100) < percent }

// serve returns the steps of a worker for one request.
func (m *model) serve(req *request) func() bool {
	type part struct {
		header partitionHeader
		data   []byte
	}
	var parts []part
	next, offered := 0, false
	finish := func(r result) bool {
		r.version, r.first, r.whole = m.version, time.Millisecond, m.now.Sub(req.started)
		delete(m.inFlight, req)
		m.step(func() { m.s.finish(req, r) })
		return true
	}
	return func() bool {
		switch {
		case req.conn.fetcher.retired, m.chance(2):
			return finish(result{err: io.ErrUnexpectedEOF})
		case m.chance(1):
			return finish(result{err: os.ErrDeadlineExceeded})
		case parts == nil && m.version >= versionClientWaits && m.chance(5):
			return finish(result{throttle: time.Duration(m.random.IntN(8000)) * time.Millisecond})
		case parts == nil && m.chance(2):
			return finish(result{}) // all are left out
		case parts == nil:
			news := false
			for i := range req.partitions {
				header, data := m.read(req, i)
				parts, news = append(parts, part{header, data}), news || len(data) > 0 || header.code != 0
			}
			if !news && m.now.Sub(req.started) < req.wait {
				parts = nil
				return false
			}
			m.step(func() { m.s.heard(req, m.version) })
		case next == len(parts):
			return finish(result{mentioned: next})
		case offered:
			c := inspect(&req.partitions[next], &parts[next].header, parts[next].data)
			m.step(func() { m.s.accept(req, &req.partitions[next], c) })
			next, offered = next+1, false
		default:
			if m.step(func() { offered = m.s.offer(req, &req.partitions[next], &parts[next].header) }); !offered {
				next++
			}
		}
		return false
	}
}

func (m *model) read(req *request, i int) (partitionHeader, []byte) {
	pr := &req.partitions[i]
	log := m.logs[pr.Partition]
	h := partitionHeader{highWatermark: int64(len(log.ids)), lastStable: -1, readReplica: -1, divergesAt: -1}
	var data []byte
	switch {
	case req.conn.fetcher.node.ID != log.leader, !pr.p.placedAt.After(log.electedAt):
		h.code = kafka.NotLeader
	case pr.offset > h.highWatermark:
		h.code = kafka.OffsetOutOfRange
	default:
		for offset := pr.offset; offset < h.highWatermark && len(data) < pr.size; offset++ {
			id := log.ids[offset]
			data = recordstest.Format{}.Append(data, recordstest.Values(offset, fmt.Sprint(id, strings.Repeat(" ", id*id%400)))...)
		}
		if first := int(records.EntrySize(data)); m.version < versionOversized || first <= pr.size {
			data = data[:min(len(data), pr.size)]
		} else if i > 0 {
			data = nil
		}
	}
	h.size = len(data)
	return h, data
}

func (m *model) checkInvariants() {
	s := m.s
	credit := map[*stream]map[bool]int64{}
	members := map[*fetcher]int{}
	for st := range s.streams.all() {
		credit[st] = map[bool]int64{}
	}
	for p := range s.partitions.all() {
		credit[p.stream][p.ahead] += p.credit
		members[p.fetcher]++
		var want *list
		if f := p.fetcher; f == nil {
			want = map[state]*list{lost: &s.lost}[p.state]
		} else {
			want = [gone]*list{
				seeking: &f.seeking, waiting: &p.stream.line, waitingSlow: &p.stream.slowLine, parked: &f.parked,
				granted: &f.granted, caughtUp: &f.caughtUp, resting: &s.resting,
			}[p.state]
		}
		asked := p.state == fetching || p.state == polling
		switch {
		case p.list != want, (p.fetcher == nil) != (p.state == lost || p.state == locating):
			m.t.Fatalf("%v is not where its state %d says", p, p.state)
		case asked != m.inFlight[p.request]:
			m.t.Fatalf("%v is in the state %d; a request for it is in flight: %t", p, p.state, !asked)
		case p.credit > 0 && p.state != granted && p.state != fetching && !p.reading, p.reading && p.credit == 0:
			m.t.Fatalf("%v has the credit %d in the state %d", p, p.credit, p.state)
		}
	}
	for f := range s.fetchers.all() {
		if f.members != members[f] {
			m.t.Fatalf("a fetcher counts %d partitions and has %d", f.members, members[f])
		}
	}
	for st := range s.streams.all() {
		if st.covered != credit[st][false] || st.ahead != credit[st][true] {
			m.t.Fatalf("a stream counts %d and %d of credit; its partitions have %v", st.covered, st.ahead, credit[st])
		}
		if over := st.ahead - st.free(); over > (1+slowFetches)*modelFetchSize {
			m.t.Fatalf("a stream holds %d bytes more than its room", over)
		}
	}
}

// turn lets one thing happen.
func (m *model) turn() {
	log, st := m.logs[m.random.IntN(len(m.logs))], m.streams[m.random.IntN(len(m.streams))]
	switch n := m.random.IntN(1000); {
	case log.sink == nil || log.sink.closed:
		log.sink = &modelSink{m: m, log: log, start: log.at}
		m.step(func() { m.s.add(log.sink) })
	case n < 700 && len(m.pending) > 0:
		if i := m.random.IntN(len(m.pending)); m.pending[i]() {
			m.pending = slices.Delete(m.pending, i, i+1)
		}
	case n < 850 && len(st.chunks) > 0:
		st.budget.Add(int64(st.chunks[0]))
		st.chunks = st.chunks[1:]
		m.step(m.s.wake)
	case n < 950 || m.calm:
		m.wait(time.Duration(m.random.IntN(20)) * time.Millisecond)
	case n < 980:
		m.append(log, 1+m.random.IntN(40))
	case n < 985:
		m.wait(time.Duration(m.random.IntN(3000)) * time.Millisecond)
	case n < 991:
		log.leader = m.random.Int32N(modelBrokers)
	case n < 997:
		log.sink.closed = true
	default:
		m.replace(log)
	}
}

func (m *model) wait(d time.Duration) {
	m.now = m.now.Add(d)
	if at := m.s.out.tickAt; !at.IsZero() && !m.now.Before(at) {
		m.step(m.s.tick)
	}
}

func (m *model) append(log *modelLog, n int) {
	for range n {
		m.lastID++
		log.ids = append(log.ids, m.lastID)
	}
}

// replace is an unclean election, with more messages before anyone can look.
func (m *model) replace(log *modelLog) {
	log.electedAt = m.now
	m.now = m.now.Add(time.Microsecond)
	log.ids, log.replaced = log.ids[:m.random.IntN(len(log.ids)+1)], true
	m.append(log, m.random.IntN(60))
}

func (m *model) unread() (n int) {
	for _, log := range m.logs {
		for _, id := range log.ids {
			if !log.read[id] {
				n++
			}
		}
	}
	return n
}

// Every event is followed by checkInvariants, and every chunk must follow the last.
// Once the faults end, all that is in the logs must come, and nothing stay listed
// or promised.
func TestSchedulerKeepsItsInvariants(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := newModel(t, seed)
			for range 2000 {
				m.turn()
			}
			m.calm = true
			for deadline := m.now.Add(time.Minute); m.unread() > 0 || len(m.problems) > 0; m.turn() {
				if m.now.After(deadline) {
					t.Fatalf("%d messages are unread; the problems are %v", m.unread(), slices.Collect(maps.Values(m.problems)))
				}
			}
			for _, log := range m.logs {
				if log.sink != nil {
					log.sink.closed = true
				}
			}
			for range 10 {
				m.wait(upkeepInterval)
			}
			if s := m.s; s.partitions.len()+s.streams.len()+s.fetchers.len() > 0 || !s.out.tickAt.IsZero() {
				t.Errorf("without sinks, it has %d fetchers and wants a tick at %v", s.fetchers.len(), s.out.tickAt)
			}
		})
	}
}
