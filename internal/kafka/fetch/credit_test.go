package fetch

import (
	"slices"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
)

func (q *queue) holds() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.held
}

// backlog gives each partition count messages of a thousand bytes, and a sink.
func (s *script) backlog(q *queue, count int) (sinks []*sink) {
	for p := range s.logs {
		s.fill(p, count, 1000-26)
		sinks = append(sinks, q.add(p, 0))
	}
	return sinks
}

// readAll takes chunks until the sinks are at offset, and returns how long that took.
func (q *queue) readAll(sinks []*sink, offset int64) time.Duration {
	began := time.Now()
	for slices.ContainsFunc(sinks, func(s *sink) bool { return s.next.Load() < offset }) {
		q.take()
	}
	return time.Since(began)
}

func TestBudgetHoldsWhenManyBrokersAnswerAtOnceAfterASilence(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T) {
		const brokers, fetchSize, budget = 24, 16_000, 3 * 16_000
		s := newScript(t, 7, brokers, 4*brokers)
		q := s.rig(t, feed.Options{FetchSize: fetchSize, SocketTimeout: never}).queue(budget)
		sinks := s.backlog(q, 80)
		q.readAll(sinks, 10)
		silence := func(on bool) {
			s.do(func() {
				for id := range int32(brokers) {
					s.silent[id] = on
				}
			})
		}
		silence(true)
		for q.holds() > 0 {
			q.take()
		}
		time.Sleep(3 * time.Second)
		silence(false)
		time.Sleep(time.Second)
		q.readAll(sinks, 80)
		if q.Close(); q.peak > budget+(1+slowFetches)*fetchSize {
			t.Errorf("the stream held %.1f budgets", float64(q.peak)/budget)
		}
	})
}

// If credit were not given back, the stream would stop after its first fetches.
func TestCreditComesBackAfterErrorsAndEmptyAnswers(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T) {
		s := newScript(t, 0, 1, 6)
		n := 0
		s.do(func() {
			s.bend = func(frame []byte) []byte {
				switch n++; n % 7 {
				case 0:
					return frame[:len(frame)/2]
				case 2:
					frame[7] ^= 1 // the correlation id
				case 4:
					return slices.Concat([]byte{0, 0, 0, 8}, frame[4:8], []byte{0, 0, 0, 0}) // no topics
				}
				return frame
			}
		})
		q := s.rig(t, feed.Options{FetchSize: 4000, SocketTimeout: time.Second}).queue(4000)
		q.readAll(s.backlog(q, 30), 30)
	})
}

func TestEveryPartitionBeginsBeforeOneHasHadManyTurns(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T) {
		const partitions, fetchSize = 200, 10_000
		s := newScript(t, 0, 1, partitions)
		for p := range partitions {
			s.fill(p, 50, 1000)
		}
		q := s.rig(t, feed.Options{FetchSize: fetchSize}).queue(3 * fetchSize)
		for p := range partitions {
			q.add(p, 0)
		}
		for turns := map[*sink]int{}; len(turns) < partitions; {
			sink := q.take()
			if turns[sink]++; turns[sink] > 2 {
				t.Fatalf("%v had its third turn when %d partitions had had one", sink.tp, len(turns))
			}
		}
	})
}

// The times are virtual, so they count round trips and not speed.
func TestSlowBrokerTakesNoRoomFromOthers(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T) {
		const count, fetchSize = 600, 4000
		run := func(slow time.Duration) (time.Duration, int64) {
			s := newScript(t, 0, 3, 6)
			for id, addr := range s.addrs {
				s.network.To(addr).SetLatency(map[bool]time.Duration{false: time.Millisecond, true: slow}[id == 2])
			}
			q := s.rig(t, feed.Options{FetchSize: fetchSize}).queue(3 * fetchSize)
			defer q.Close()
			sinks := s.backlog(q, count)
			others := slices.Concat(sinks[:2], sinks[3:5])
			return q.readAll(others, count), sinks[2].next.Load()
		}
		even, _ := run(time.Millisecond)
		if uneven, got := run(50 * time.Millisecond); uneven > even*11/10 || got < 8 {
			t.Errorf("beside a slow broker the others took %v and not %v; it gave %d messages", uneven, even, got)
		}
	})
}

func TestWindowGrowsForAFarBrokerOnlyIfAllowedAndNeeded(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T) {
		const count, fetchSize, budget = 60, 4000, 3 * 4000
		start := func(grow bool) (*queue, []*sink) {
			s := newScript(t, 0, 1, 24)
			s.network.To(s.addrs[0]).SetLatency(40 * time.Millisecond)
			q := s.rig(t, feed.Options{FetchSize: fetchSize, GrowWindow: grow}).queue(budget)
			return q, s.backlog(q, count)
		}
		fixed, sinks := start(false)
		slowly := fixed.readAll(sinks, count)
		grown, sinks := start(true)
		quickly := grown.readAll(sinks, count)
		fixed.Close()
		grown.Close()
		if quickly > slowly/4 || fixed.peak > budget+fetchSize || grown.peak > budget+(1+windowFetches)*fetchSize {
			t.Errorf("a fixed window took %v and %d bytes, a growing one %v and %d", slowly, fixed.peak, quickly, grown.peak)
		}

		dawdling, _ := start(true)
		for range 80 {
			dawdling.take()
			time.Sleep(time.Second)
		}
		if held := dawdling.holds(); held > budget+fetchSize {
			t.Errorf("a slow reader's stream holds %d bytes", held)
		}
	})
}
