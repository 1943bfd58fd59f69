package fetch

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
	"github.com/zkconsumer/zkconsumer/internal/problem"
)

// These are ways in which the simulation has broken the fetchers.

// The audit's entry has expired, which says nothing of the newer landmark.
func TestAuditWithoutAnAnswerLeavesTheLandmarkToBeChecked(t *testing.T) {
	inEras(t, []fakekafka.Era{fakekafka.Kafka08, fakekafka.Kafka11}, 1, 1, func(w *world) {
		w.fill(first, 10)
		f := w.follow(kafka.Position{})
		f.expect(0)
		w.fill(first, 10)
		f.expect(0)
		refusal := w.Inject(fakekafka.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.NotLeaderForPartition})
		w.check(w.TruncateFrom(first, 10))
		time.Sleep(time.Minute)
		w.fill(first, 30)
		w.check(w.TruncateBefore(first, 10))
		refusal.Remove()
		f.expect(0)
	})
}

// A new leader of 0.8 serves nothing at its log's end, and refuses the offsets
// between its high watermark and there.
func TestAnswersAndRefusalsInTurnDoNotMakeUsSpin(t *testing.T) {
	inEras(t, []fakekafka.Era{fakekafka.Kafka08}, 2, 1, func(w *world) {
		w.fill(first, 20)
		w.check(w.MoveLeaderLagging(first, 7, 3*time.Second))
		var fetches atomic.Int32
		w.fetches(func(int32, *kmsg.FetchRequest) {
			if fetches.Add(1) > 100 {
				time.Sleep(time.Second) // or virtual time would stand still
			}
		})
		f := w.follow(kafka.Position{Offset: 20})
		time.Sleep(3 * time.Second)
		if n := fetches.Load(); n > 100 {
			w.t.Errorf("%d fetches in 3 s", n)
		}
		w.fill(first, 10)
		f.expect(20)
	})
}

func TestStallStaysListedWhenItsCauseChanges(t *testing.T) {
	inEras(t, []fakekafka.Era{fakekafka.Kafka39}, 1, 1, func(w *world) {
		lookupsEnd := time.Now().Add(10 * time.Second)
		w.Intercept(func(ctx context.Context, r fakekafka.Request) (kmsg.Response, error) {
			switch r.Body.(type) {
			case *kmsg.MetadataRequest:
				time.Sleep(time.Until(lookupsEnd))
			case *kmsg.FetchRequest:
				<-ctx.Done()
			}
			return nil, nil
		})
		r := w.rig(feed.Options{SocketTimeout: 30 * time.Second})
		r.roomy().add(0, 0)
		for second := range 20 {
			if time.Sleep(time.Second); second >= 4 && !r.listed(problem.Fetch) {
				w.t.Fatalf("after %d s nothing is listed", second+1)
			}
		}
	})
}

// After the first cut the reader is at the log's end, and has seen no entry there.
func TestSecondTruncationIsNoticedBeforeAnythingIsRead(t *testing.T) {
	inEras(t, []fakekafka.Era{fakekafka.Kafka39}, 2, 1, func(w *world) {
		w.fill(first, 30)
		f := w.follow(kafka.Position{})
		f.expect(0)
		w.check(w.TruncateFrom(first, 24))
		var jumps []feed.Jump
		eventually(w.t, "the first jump", func() bool {
			f.mu.Lock()
			defer f.mu.Unlock()
			jumps = f.jumps
			return len(jumps) > 0
		})
		f.stop()
		w.check(w.TruncateFrom(first, 19))
		w.fill(first, 10)
		w.follow(jumps[0].To).expect(19)
	})
}

// A smaller compressed set in the landmark's place is what compaction leaves, too.
func TestSmallerSetIsToldFromACompactedOne(t *testing.T) {
	for _, compacted := range []bool{false, true} {
		t.Run(fmt.Sprint("compacted ", compacted), func(t *testing.T) {
			inEras(t, []fakekafka.Era{fakekafka.Kafka08}, 1, 1, func(w *world) {
				write := func(keys ...string) {
					var set []records.Record
					for _, key := range keys {
						set = append(set, records.Record{Key: []byte(key), Value: []byte("a value for " + key)})
					}
					_, err := w.AppendBatch(first, recordstest.Snappy, set...)
					w.check(err)
				}
				write("a")
				write("b", "c", "d")
				f := w.follow(kafka.Position{})
				time.Sleep(time.Second)
				at := f.stop()
				if compacted {
					write("b", "c")
					w.check(w.Compact(first))
				} else {
					w.check(w.TruncateFrom(first, 1))
					write("x", "y")
					write("z")
				}
				f = w.follow(at)
				time.Sleep(time.Minute)
				if now := f.stop(); compacted && (len(f.jumps) > 0 || now.Offset != 6) || !compacted && (len(f.jumps) != 1 || len(f.ids) != 4) {
					w.t.Errorf("from %d it read %d messages, up to %d, and jumped %+v", at.Offset, len(f.ids), now.Offset, f.jumps)
				}
			})
		})
	}
}

// The answer was true when the broker gave it, and was then held up on its way.
func TestLateEmptyAnswerDoesNotVouchForTheLog(t *testing.T) {
	inEras(t, []fakekafka.Era{fakekafka.Kafka08, fakekafka.Kafka11}, 1, 1, func(w *world) {
		w.fill(first, 10)
		f := w.follow(kafka.Position{})
		f.expect(0)
		time.Sleep(time.Minute)
		var held atomic.Bool
		replaced := make(chan struct{})
		w.Intercept(func(_ context.Context, r fakekafka.Request) (kmsg.Response, error) {
			req, ok := r.Body.(*kmsg.FetchRequest)
			if !ok || held.Swap(true) {
				return nil, nil
			}
			<-replaced
			p := kmsg.NewFetchResponseTopicPartition()
			p.HighWatermark = 10
			return &kmsg.FetchResponse{Version: req.Version, Topics: []kmsg.FetchResponseTopic{
				{Topic: first.Topic, Partitions: []kmsg.FetchResponseTopicPartition{p}},
			}}, nil
		})
		eventually(w.t, "a poll", held.Load)
		w.check(w.RecreateTopic(topic, 1))
		time.Sleep(time.Second)
		w.fill(first, 15)
		close(replaced)
		// An audit would find it too, but a handover may come first.
		if read, _ := f.expect(0); read > 10+15 {
			w.t.Errorf("%d messages were read: some of the new log before it was checked", read)
		}
	})
}
