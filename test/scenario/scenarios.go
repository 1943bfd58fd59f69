package scenario

import (
	"time"

	"github.com/zkconsumer/zkconsumer/internal/cli/demo"
)

// memberScenarios leave the brokers alone, so they run at the same time.
var memberScenarios = map[string]func(*Scene){
	"all once and in order": consumeAll,
	"resume":                resume,
	"start at the end":      startAtEnd,
	"join and leave":        joinAndLeave,
	"crash":                 crash,
	"expiry":                expiry,
	"short cut":             shortCut,
	"long cut":              longCut,
	"growth":                growth,
	"demo":                  playDemo,
}

// brokerScenarios stop a broker, so they run one by one.
var brokerScenarios = map[string]func(*Scene){
	"leader stops": leaderStops,
	"truncation":   truncation,
}

// NoTimedCommit is a property that leaves committing to handovers and the test.
const NoTimedCommit = "auto.commit.interval.ms=3600000"

var shortSession = []string{"zookeeper.session.timeout.ms=4000", "session.timeout.ms=10000"}

// The small fetch size makes most responses end in a cut-off message.
func consumeAll(s *Scene) {
	s.CreateTopic(4)
	for range 10 {
		s.Produce(20)
	}
	m := s.Join("fetch.message.max.bytes=1000")
	s.AwaitCommits(m)
	s.Leave(m)
	s.ExpectAllOnce()
}

func resume(s *Scene) {
	s.CreateTopic(2)
	for range 2 {
		s.Produce(10)
		m := s.Join(NoTimedCommit)
		s.ExpectAllOnce()
		s.Leave(m)
	}
	s.ExpectAllOnce()
}

func startAtEnd(s *Scene) {
	s.CreateTopic(1)
	s.Produce(10)
	s.AwaitCommits(s.Join("auto.offset.reset=largest"))
	s.Produce(10)
	s.Expect(0, Span(10, 20))
}

// Only the handovers commit, and still nothing repeats.
func joinAndLeave(s *Scene) {
	s.CreateTopic(4)
	a := s.Join(NoTimedCommit)
	s.Produce(100)
	b := s.Join(NoTimedCommit)
	s.Produce(100)
	s.Settle(a, b)
	s.Produce(100)
	s.Leave(a)
	s.Produce(100)
	s.Settle(b)
	s.ExpectAllOnce()
}

// The next owner repeats exactly what was not committed.
func crash(s *Scene) {
	s.CreateTopic(2)
	a := s.Join(NoTimedCommit)
	s.Produce(10)
	s.ExpectAllOnce()
	_, err := a.CommitOffsets(s.Context())
	must(s.T, err)
	s.Produce(10)
	s.ExpectAllOnce()
	a.crash()
	s.AwaitCommits(s.Join())
	for p := range s.ends {
		s.Expect(p, Span(0, 20), Span(10, 20))
	}
}

func expiry(s *Scene) {
	s.CreateTopic(2)
	m := s.Join(shortSession...)
	s.Produce(10)
	s.AwaitCommits(m)
	m.link.expire(s.T, m.Status().MemberID)
	Eventually(s.T, "OnLost", func() bool { return m.lost.Load() >= 2 })
	s.Settle(m)
	s.Produce(10)
	s.AwaitCommits(m)
	s.ExpectAllOnce()
}

// A cut shorter than the session costs nothing.
func shortCut(s *Scene) {
	s.CreateTopic(2)
	m := s.Join()
	s.Produce(10)
	s.ExpectAllOnce() // a partition that has yet to store its starting offset would wait for the link
	m.link.cut()
	s.Produce(10)
	s.ExpectAllOnce()
	m.link.restore()
	s.AwaitCommits(m)
	s.ExpectAllOnce()
	if lost := m.lost.Load(); lost != 0 {
		s.Errorf("the member lost %d partitions", lost)
	}
}

// A member that is cut off still reaches the brokers, but once a peer has its
// partitions it delivers nothing.
func longCut(s *Scene) {
	s.CreateTopic(4)
	cutOff, peer := s.Join(shortSession...), s.Join()
	s.Settle(cutOff, peer)
	s.Produce(10)
	s.AwaitCommits(peer)
	before := cutOff.Handled.Load()

	cutOff.link.cut()
	s.Settle(peer)
	s.Produce(10)
	s.AwaitCommits(peer)
	if extra := cutOff.Handled.Load() - before; extra != 0 {
		s.Errorf("the member that was cut off delivered %d messages", extra)
	}

	cutOff.link.restore()
	s.Settle(cutOff, peer)
	s.Produce(10)
	s.AwaitCommits(peer)
	s.ExpectAllOnce()
}

// A new partition is read from its beginning, even under "largest".
func growth(s *Scene) {
	s.CreateTopic(2)
	m := s.Join("auto.offset.reset=largest", "metadata.max.age.ms=500")
	s.AwaitCommits(m)
	s.cluster.growTopic(s.T, s.Topic, 4)
	s.notePartitions(4)
	s.Produce(10)
	s.AwaitCommits(m)
	s.ExpectAllOnce()
}

// The demo fails if it loses a message.
func playDemo(s *Scene) {
	cfg, _ := s.cluster.config(s.T, s.Topic)
	connect, _ := cfg.Get("zookeeper.connect")
	if connect == "" {
		s.Skip("the demo needs ZooKeeper")
	}
	must(s.T, demo.Run(s.Context(), demo.Options{
		ZooKeeper: connect, Out: s.Output(), Step: 300 * time.Millisecond, Warn: func(err error) { s.Log(err) },
	}))
}

func leaderStops(s *Scene) {
	s.CreateTopic(2)
	m := s.Join()
	s.Produce(10)
	s.AwaitCommits(m)
	restart := s.cluster.stopLeader(s.T, s.Topic)
	defer restart()
	s.Produce(10)
	s.AwaitCommits(m)
	s.ExpectAllOnce()
}

// An offset below the log applies auto.offset.reset. After a cut at the log's end,
// all that is written anew is read.
func truncation(s *Scene) {
	s.cluster.createLog(s.T, s.Topic)
	s.notePartitions(2)
	s.Produce(10)
	m := s.Join()
	s.AwaitCommits(m)
	s.Leave(m)
	for range 3 {
		s.Produce(10)
	}

	s.cluster.truncate(s.T, s.Topic, 20, 40)
	m = s.Join()
	s.AwaitCommits(m)
	s.Expect(1, Span(0, 10), Span(20, 40))

	s.cluster.truncate(s.T, s.Topic, 20, 30)
	s.ends[1] = 30
	s.AwaitCommits(m)
	// Without a leader epoch or a landmark near the cut, it goes back to the start.
	var repeated []int64
	if len(s.Delivered(1)) > 30 {
		repeated = Span(20, 30)
	}
	s.Produce(10)
	s.Expect(1, Span(0, 10), Span(20, 40), repeated, Span(30, 40))
	s.Expect(0, Span(0, 50))
}
