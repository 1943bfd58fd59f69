package fetch

import (
	"bufio"
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/fake/memnet"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
)

func TestNoGapOrRepeatWhileLeadersMoveAndConnectionsBreak(t *testing.T) {
	simulate(t, func(t *testing.T) {
		const rounds = 60
		s := newScript(t, 0, 3, 6)
		q := s.rig(t, feed.Options{FetchSize: 500, LeaderBackoff: time.Millisecond}).roomy()
		var sinks []*sink
		for p := range s.logs {
			sinks = append(sinks, q.add(p, 0))
		}
		for round := range rounds {
			for p := range s.logs {
				s.fill(p, 10, 100)
			}
			p := round % len(sinks)
			s.do(func() { s.logs[p].leader = (s.logs[p].leader + 1) % 3 })
			if round%4 == 0 {
				s.hangUp()
			}
			sinks[p].reach(int64(10 * (round + 1)))
		}
		for _, sink := range sinks {
			sink.reach(10 * rounds)
		}
	})
}

func TestResponseThatStopsHalfwayIsFetchedAgain(t *testing.T) {
	simulate(t, func(t *testing.T) {
		s := newScript(t, 0, 1, 1)
		s.fill(0, 10, 100)
		s.do(func() {
			s.bend = func(frame []byte) []byte {
				s.bend = nil
				return frame[:len(frame)/2]
			}
		})
		s.rig(t, feed.Options{SocketTimeout: 300 * time.Millisecond}).roomy().add(0, 0).reach(10)
	})
}

func TestSilentBrokerHoldsUpOnlyItsPartitions(t *testing.T) {
	simulate(t, func(t *testing.T) {
		s := newScript(t, 0, 2, 8)
		for p := range s.logs {
			s.fill(p, 5, 900)
		}
		s.do(func() { s.silent[1] = true })
		r := s.rig(t, feed.Options{FetchSize: 1000, SocketTimeout: never})
		q := r.queue(1) // so one grant takes all the room
		stuck := []*sink{q.add(1, 0), q.add(3, 0)}
		stuckSeeker, seeker := q.add(5, kafka.Latest), q.add(4, kafka.Latest)
		for healthy := q.add(0, 0); healthy.next.Load() < 5; {
			q.take()
		}
		if got := seeker.ended(); got != (outcome{offset: 5}) {
			t.Errorf("got %+v", got)
		}

		// Its successor is found without waiting for the socket to time out.
		s.do(func() { s.logs[1].leader, s.logs[5].leader = 0, 0 })
		for stuck[0].next.Load() < 5 {
			q.take()
		}
		if got := stuckSeeker.ended(); got != (outcome{offset: 5}) {
			t.Errorf("got %+v", got)
		}

		s.do(func() { s.silent[1] = false })
		for stuck[1].next.Load() < 5 {
			q.take()
		}
	})
}

func TestLastingTroubleIsReportedOnce(t *testing.T) {
	simulate(t, func(t *testing.T) {
		s := newScript(t, 0, 1, 3)
		s.do(func() { s.logs[0].leader, s.logs[1].code = -1, kafka.TopicAuthorizationFailed })
		r := s.rig(t, feed.Options{LeaderBackoff: 20 * time.Millisecond})
		q := r.roomy()
		sinks := []*sink{q.add(0, 0), q.add(1, 0), q.add(2, 0)}
		q.add(9, 0)
		for p := range sinks {
			s.fill(p, 3, 10)
		}
		sinks[2].reach(3)

		all := func() error { return errors.Join(r.reported()...) }
		eventually(t, "all reports", func() bool {
			return errors.Is(all(), errNoLeader) && errors.Is(all(), errUnknownPartition) && errors.Is(all(), broker.ErrAuthorization)
		})
		for name, want := range map[string]int{"orders-0": 1, "orders-1": 1, "orders-2": 0, "orders-9": 1} {
			if strings.Count(all().Error(), name) != want {
				t.Errorf("want %d reports of %s in:\n%v", want, name, all())
			}
		}

		s.do(func() { s.logs[0].leader, s.logs[1].code = 0, 0 })
		sinks[0].reach(3)
		sinks[1].reach(3)
	})
}

func TestNoBrokerIsReported(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := newRig(t, memnet.New(), nil, feed.Options{})
		r.roomy().add(0, 0)
		eventually(t, "a report", func() bool { return len(r.reported()) > 0 })
		if got := r.reported()[0].Error(); !strings.Contains(got, "orders-0") || !strings.Contains(got, "no broker") {
			t.Errorf("got %q", got)
		}
	})
}

func TestCloseInterruptsRequests(t *testing.T) {
	simulate(t, func(t *testing.T) {
		s := newScript(t, 0, 2, 4)
		s.do(func() { s.silent[1] = true })
		r := s.rig(t, feed.Options{MaxWait: never, SocketTimeout: never})
		q := r.roomy()
		q.add(0, 0)
		q.add(1, 0)
		q.add(3, kafka.Latest)
		eventually(t, "blocked requests", func() bool { return s.read(&s.polling) == 1 && s.read(&s.fetches) == 3 })
		closed := make(chan struct{})
		go func() {
			r.Close()
			close(closed)
		}()
		select {
		case <-closed:
		case <-time.After(time.Minute):
			t.Fatal("Close waits for the brokers")
		}
		q.add(2, 0)
		if r.scheduler.partitions.len()+len(r.added) != 3 {
			t.Error("a sink was taken on after Close")
		}
	})
}

func FuzzResponse(f *testing.F) {
	for version := range int16(maxVersion + 1) {
		part := kmsg.FetchResponseTopicPartition{
			RecordBatches:       []byte("records"),
			AbortedTransactions: make([]kmsg.FetchResponseTopicPartitionAbortedTransaction, 1),
		}
		resp := kmsg.FetchResponse{Version: version, Topics: []kmsg.FetchResponseTopic{
			{Topic: topic, Partitions: []kmsg.FetchResponseTopicPartition{part, {Partition: 1}}},
		}}
		body := resp.AppendTo(nil)
		f.Add(uint8(version), body)
		f.Add(uint8(version), body[:len(body)-9])
	}
	f.Fuzz(func(t *testing.T, version uint8, body []byte) {
		got := response{version: int16(version % (maxVersion + 1))}
		framed := body
		if got.version >= versionFlexible {
			framed = append([]byte{0}, body...) // the header's tagged fields
		}
		got.in, got.left = bufio.NewReaderSize(bytes.NewReader(framed), readBuffer), len(framed)
		var mine, theirs []string
		for h := range got.partitions() {
			data := make([]byte, h.size)
			got.records(data)
			mine = append(mine, h.name, string(data))
		}
		if got.err != nil {
			return
		}
		want := kmsg.FetchResponse{Version: got.version}
		if err := want.ReadFrom(body); err != nil && got.version >= versionFlexible {
			return // kmsg also looks inside the tagged fields that we pass over
		} else if err != nil {
			t.Fatalf("accepted a response that kmsg refuses: %v", err)
		}
		for _, topic := range want.Topics {
			for _, part := range topic.Partitions {
				theirs = append(theirs, topic.Topic, string(part.RecordBatches))
			}
		}
		if !slices.Equal(mine, theirs) {
			t.Errorf("got %q, kmsg %q", mine, theirs)
		}
	})
}

func TestDivergingEpochThatIsCutShortIsRefused(t *testing.T) {
	fields := []byte{1, 0, 4, 0, 0, 0, 7} // one field, with the tag 0, has an epoch but no offset
	r := response{version: versionFlexible, in: bufio.NewReader(bytes.NewReader(fields)), left: len(fields)}
	if r.tags(new(partitionHeader)); !errors.Is(r.err, errMalformed) {
		t.Errorf("the error is %v", r.err)
	}
}

func TestOneRefusalIsNoReasonToReset(t *testing.T) {
	simulate(t, func(t *testing.T) {
		s := newScript(t, 0, 2, 1)
		s.fill(0, 10, 10)
		s.do(func() {
			s.logs[0].code = kafka.OffsetOutOfRange
			s.bend = func(frame []byte) []byte {
				s.logs[0].code, s.logs[0].leader, s.bend = 0, 1, nil
				return frame
			}
		})
		s.rig(t, feed.Options{Reset: kafka.Latest}).roomy().add(0, 6).reach(10)
	})
}
