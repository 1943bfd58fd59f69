package scenario

import (
	"time"

	"github.com/zkconsumer/zkconsumer/internal/demo"
)

// memberScenarios leave the brokers alone, so they run at the same time.
var memberScenarios = map[string]func(*scene){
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
var brokerScenarios = map[string]func(*scene){
	"leader stops": leaderStops,
	"truncation":   truncation,
}

const (
	noTimedCommit = "auto.commit.interval.ms=3600000"
	shortSession  = "zookeeper.session.timeout.ms=4000"
)

// The small fetch size makes most responses end in a cut-off message.
func consumeAll(s *scene) {
	s.createTopic(4)
	for range 10 {
		s.produce(20)
	}
	m := s.join("fetch.message.max.bytes=1000")
	s.awaitCommits(m)
	s.leave(m)
	s.expectAllOnce()
}

func resume(s *scene) {
	s.createTopic(2)
	for range 2 {
		s.produce(10)
		m := s.join(noTimedCommit)
		s.expectAllOnce()
		s.leave(m)
	}
	s.expectAllOnce()
}

func startAtEnd(s *scene) {
	s.createTopic(1)
	s.produce(10)
	s.awaitCommits(s.join("auto.offset.reset=largest"))
	s.produce(10)
	s.expect(0, span(10, 20))
}

// Only the handovers commit, and still nothing repeats.
func joinAndLeave(s *scene) {
	s.createTopic(4)
	a := s.join(noTimedCommit)
	s.produce(100)
	b := s.join(noTimedCommit)
	s.produce(100)
	s.settle(a, b)
	s.produce(100)
	s.leave(a)
	s.produce(100)
	s.settle(b)
	s.expectAllOnce()
}

// The next owner repeats exactly what was not committed.
func crash(s *scene) {
	s.createTopic(2)
	a := s.join(noTimedCommit)
	s.produce(10)
	s.expectAllOnce()
	_, err := a.CommitOffsets(s.Context())
	must(s.T, err)
	s.produce(10)
	s.expectAllOnce()
	a.crash()
	s.awaitCommits(s.join())
	for p := range s.ends {
		s.expect(p, span(0, 20), span(10, 20))
	}
}

func expiry(s *scene) {
	s.createTopic(2)
	m := s.joinBreakable(shortSession)
	s.produce(10)
	s.awaitCommits(m)
	m.link.expire(s.T, m.Status().MemberID)
	eventually(s.T, "OnLost", func() bool { return m.lost.Load() >= 2 })
	s.settle(m)
	s.produce(10)
	s.awaitCommits(m)
	s.expectAllOnce()
}

// A cut shorter than the session costs nothing.
func shortCut(s *scene) {
	s.createTopic(2)
	m := s.joinBreakable()
	s.settle(m)
	m.link.cut()
	s.produce(10)
	s.expectAllOnce()
	m.link.restore()
	s.awaitCommits(m)
	s.expectAllOnce()
	if lost := m.lost.Load(); lost != 0 {
		s.Errorf("the member lost %d partitions", lost)
	}
}

// A member that is cut off still reaches the brokers, but once a peer has its
// partitions it delivers nothing.
func longCut(s *scene) {
	s.createTopic(4)
	cutOff, peer := s.joinBreakable(shortSession), s.join()
	s.settle(cutOff, peer)
	s.produce(10)
	s.awaitCommits(peer)
	before := cutOff.handled.Load()

	cutOff.link.cut()
	s.settle(peer)
	s.produce(10)
	s.awaitCommits(peer)
	if extra := cutOff.handled.Load() - before; extra != 0 {
		s.Errorf("the member that was cut off delivered %d messages", extra)
	}

	cutOff.link.restore()
	s.settle(cutOff, peer)
	s.produce(10)
	s.awaitCommits(peer)
	s.expectAllOnce()
}

// A new partition is read from its beginning, even under "largest".
func growth(s *scene) {
	s.createTopic(2)
	m := s.join("auto.offset.reset=largest", "metadata.max.age.ms=500")
	s.awaitCommits(m)
	s.cluster.growTopic(s.T, s.name, 4)
	s.notePartitions(4)
	s.produce(10)
	s.awaitCommits(m)
	s.expectAllOnce()
}

// The demo fails if it loses a message.
func playDemo(s *scene) {
	cfg, _ := s.cluster.config(s.T, s.name)
	connect, _ := cfg.Get("zookeeper.connect")
	if connect == "" {
		s.Skip("the demo needs ZooKeeper")
	}
	must(s.T, demo.Run(s.Context(), demo.Options{
		ZooKeeper: connect, Out: s.Output(), Step: 300 * time.Millisecond, Warn: func(err error) { s.Log(err) },
	}))
}

func leaderStops(s *scene) {
	s.createTopic(2)
	m := s.join()
	s.produce(10)
	s.awaitCommits(m)
	restart := s.cluster.stopLeader(s.T, s.name)
	defer restart()
	s.produce(10)
	s.awaitCommits(m)
	s.expectAllOnce()
}

// An offset out of range, on either side, applies auto.offset.reset.
func truncation(s *scene) {
	s.cluster.createLog(s.T, s.name)
	s.notePartitions(2)
	s.produce(10)
	m := s.join()
	s.awaitCommits(m)
	s.leave(m)
	for range 3 {
		s.produce(10)
	}

	s.cluster.truncate(s.T, s.name, 20, 40)
	m = s.join()
	s.awaitCommits(m)
	s.expect(1, span(0, 10), span(20, 40))

	s.cluster.truncate(s.T, s.name, 20, 30)
	s.ends[1] = 30
	s.awaitCommits(m)
	s.expect(1, span(0, 10), span(20, 40), span(20, 30))
	s.expect(0, span(0, 40))
}
