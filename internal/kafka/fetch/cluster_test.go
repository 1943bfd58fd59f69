package fetch

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/fake/memnet"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	"github.com/zkconsumer/zkconsumer/internal/problem"
)

// world is fake brokers with one topic, in virtual time. Unlike a script, they have
// epochs, topic ids, sessions, quotas and racks.
type world struct {
	*fakekafka.Cluster
	t       *testing.T
	era     fakekafka.Era
	network *memnet.Network
}

var first = kafka.TopicPartition{Topic: topic}

func inEras(t *testing.T, eras []fakekafka.Era, brokers, partitions int, test func(*world)) {
	t.Helper()
	t.Parallel()
	for _, era := range eras {
		t.Run(era.String(), func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				w := &world{t: t, era: era, network: memnet.New()}
				var err error
				w.Cluster, err = fakekafka.StartWith(nil, fakekafka.Options{Brokers: brokers, Era: era, Listen: w.network.Listen, Racks: []string{"a", "b"}})
				w.check(err)
				t.Cleanup(w.Close)
				w.check(w.CreateTopic(topic, partitions))
				test(w)
			})
		})
	}
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) rig(opts feed.Options) *rig { return newRig(w.t, w.network, w.Addrs(), opts) }

// fill writes n messages in batches of ten.
func (w *world) fill(tp kafka.TopicPartition, n int) {
	for ; n > 0; n -= 10 {
		_, err := w.Fill(tp, min(n, 10))
		w.check(err)
	}
}

func (w *world) fillLarge(partition, count, size int) {
	_, err := w.Append(kafka.TopicPartition{Topic: topic, Partition: int32(partition)}, slices.Repeat([]records.Record{{Value: make([]byte, size)}}, count)...)
	w.check(err)
}

// fetches calls seen for each Fetch request.
func (w *world) fetches(seen func(broker int32, req *kmsg.FetchRequest)) {
	w.Intercept(func(_ context.Context, r fakekafka.Request) (kmsg.Response, error) {
		if req, ok := r.Body.(*kmsg.FetchRequest); ok {
			seen(r.Broker, req)
		}
		return nil, nil
	})
}

// follower reads the first partition as a stream does: it goes on after a jump.
type follower struct {
	w      *world
	source feed.Source
	budget feed.Budget

	mu    sync.Mutex
	sink  *followerSink
	at    kafka.Position
	ids   []int64
	jumps []feed.Jump
}

type followerSink struct {
	*follower
	start  kafka.Position
	closed atomic.Bool
}

func (w *world) follow(from kafka.Position) *follower {
	f := &follower{w: w, source: w.rig(feed.Options{Reset: kafka.Latest, StretchWait: true}), at: from}
	f.budget.Add(1 << 30)
	f.resume()
	return f
}

func (f *follower) resume() {
	f.sink = &followerSink{follower: f, start: f.at}
	f.source.Add(f.sink)
}

// stop returns the position, as a store would keep it.
func (f *follower) stop() kafka.Position {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sink.closed.Store(true)
	return kafka.Position{Offset: f.at.Offset, Landmark: kafka.DecodeLandmark(f.at.Landmark.Encode())}
}

func (s *followerSink) Partition() kafka.TopicPartition { return first }
func (s *followerSink) Start() kafka.Position           { return s.start }
func (s *followerSink) Budget() *feed.Budget            { return &s.budget }
func (s *followerSink) Closed() bool                    { return s.closed.Load() }
func (s *followerSink) SetEnd(int64)                    {}
func (s *followerSink) Fail(offset int64, err error)    { s.w.t.Errorf("at %d: %v", offset, err) }

func (s *followerSink) Reset(jump feed.Jump) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.at.Offset >= 0 {
		s.jumps = append(s.jumps, jump)
	}
	s.at = jump.To
	s.resume()
}

func (s *followerSink) Push(c feed.Chunk) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var reader records.Reader
	reader.Reset(c)
	recs := make([]records.Record, 1000)
	n, err := reader.Read(recs)
	if !errors.Is(err, io.EOF) {
		s.w.t.Error(err)
	}
	for _, r := range recs[:n] {
		s.ids = append(s.ids, fakekafka.IDOf(r.Value))
	}
	s.at = kafka.Position{Offset: c.Next, Landmark: c.Landmark}
}

// expect waits until the log from an offset on is the last that was read.
func (f *follower) expect(from int) (read int, jumps []feed.Jump) {
	f.w.t.Helper()
	messages, err := f.w.Messages(first)
	f.w.check(err)
	var want []int64
	for _, m := range messages[from:] {
		want = append(want, m.ID)
	}
	eventually(f.w.t, "the log to be read", func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		read, jumps = len(f.ids), f.jumps
		return read >= len(want) && slices.Equal(f.ids[read-len(want):], want)
	})
	return read, jumps
}

// whileAway are the ways in which a reader can miss a change. Each returns the
// reader that goes on.
var whileAway = map[string]func(f *follower, change func()) *follower{
	"polling": func(f *follower, change func()) *follower {
		time.Sleep(time.Minute + 2*time.Second)
		change()
		return f
	},
	"between two polls": func(f *follower, change func()) *follower {
		change()
		return f
	},
	"full": func(f *follower, change func()) *follower {
		f.budget.Add(-1 << 30)
		f.w.fill(first, 1)
		time.Sleep(time.Minute)
		change()
		f.budget.Add(1 << 30)
		f.source.Wake()
		return f
	},
	"stopped": func(f *follower, change func()) *follower {
		at := f.stop()
		change()
		return f.w.follow(at)
	},
}

func TestRecreatedTopicIsReadFromItsBeginning(t *testing.T) {
	for name, away := range whileAway {
		for _, refill := range []int{50, 100, 150} {
			t.Run(name, func(t *testing.T) {
				inEras(t, fakekafka.Eras(), 2, 1, func(w *world) {
					w.fill(first, 100)
					f := w.follow(kafka.Position{})
					f.expect(0)
					f = away(f, func() {
						w.check(w.RecreateTopic(topic, 1))
						w.fill(first, refill)
					})
					time.Sleep(10 * time.Second)
					w.fill(first, 1)
					_, jumps := f.expect(0)
					if len(jumps) != 1 || jumps[0].Replaced == nil || w.era == fakekafka.Kafka39 && !errors.Is(jumps[0].Replaced, feed.ErrRecreated) {
						w.t.Errorf("with %d new messages it jumped %+v", refill, jumps)
					}
				})
			})
		}
	}
}

// These releases tell where a leader epoch ends, but their fetches name no topic id.
// The first epoch of a new topic, ending sooner than the old one's, is no truncation.
func TestRecreatedTopicIsNotTakenForATruncatedOne(t *testing.T) {
	for release, metadata := range map[string]int16{"2.7": 9, "2.8": 11} {
		for name, away := range whileAway {
			for _, elections := range []int{0, 1} {
				t.Run(release+" "+name, func(t *testing.T) {
					inEras(t, []fakekafka.Era{fakekafka.Kafka39}, 2, 1, func(w *world) {
						w.limitVersions(map[kmsg.Key]int16{
							kmsg.ApiVersions: 3, kmsg.Fetch: 12, kmsg.Metadata: metadata, kmsg.ListOffsets: 5, kmsg.OffsetForLeaderEpoch: 3,
						})
						w.fill(first, 100)
						f := w.follow(kafka.Position{})
						f.expect(0)
						f = away(f, func() {
							w.check(w.RecreateTopic(topic, 1))
							w.fill(first, 50)
							for range elections {
								w.check(w.MoveLeader(first))
							}
						})
						time.Sleep(10 * time.Second)
						w.fill(first, 1)
						f.expect(0)
					})
				})
			}
		}
	}
}

// limitVersions has the brokers offer only these requests.
func (w *world) limitVersions(highest map[kmsg.Key]int16) {
	w.Intercept(func(_ context.Context, r fakekafka.Request) (kmsg.Response, error) {
		if r.Body.Key() != kmsg.ApiVersions.Int16() || r.Body.GetVersion() > highest[kmsg.ApiVersions] {
			return nil, nil
		}
		resp := &kmsg.ApiVersionsResponse{Version: r.Body.GetVersion()}
		for key, version := range highest {
			resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: version})
		}
		return resp, nil
	})
}

func TestTruncatedLogIsReadFromWhereItDiffers(t *testing.T) {
	for name, away := range whileAway {
		t.Run(name, func(t *testing.T) {
			inEras(t, fakekafka.Eras(), 2, 1, func(w *world) {
				f := w.follow(kafka.Position{})
				for range 20 {
					w.fill(first, 10)
					f.expect(0)
				}
				f = away(f, func() {
					w.check(w.TruncateFrom(first, 150))
					w.fill(first, 100)
				})
				_, jumps := f.expect(150)
				least := int64(90) // the trail is sparse
				if w.era == fakekafka.Kafka39 {
					least = 150
				} else if name == "stopped" {
					least = 0
				}
				if len(jumps) != 1 || !errors.Is(jumps[0].Replaced, feed.ErrTruncated) || jumps[0].To.Offset < least {
					w.t.Errorf("it jumped %+v", jumps)
				}
			})
		})
	}
}

// The landmark passes every check, and the position is refused every time.
func TestPositionBeyondTheEndGoesBackToItsLandmark(t *testing.T) {
	inEras(t, []fakekafka.Era{fakekafka.Kafka08, fakekafka.Kafka11}, 2, 1, func(w *world) {
		f := w.follow(kafka.Position{})
		w.fill(first, 10)
		f.expect(0)
		at := f.stop()
		w.fill(first, 5)
		at.Offset = 100
		w.network.To(w.Addrs()[0]).SetLatency(time.Millisecond) // so that time passes in an endless loop
		w.network.To(w.Addrs()[1]).SetLatency(time.Millisecond)
		if _, jumps := w.follow(at).expect(10); len(jumps) != 1 || jumps[0].To.Offset != 10 {
			w.t.Errorf("it jumped %+v", jumps)
		}
	})
}

func TestReaderThatHasReadNothingNoticesToo(t *testing.T) {
	inEras(t, fakekafka.Eras(), 1, 1, func(w *world) {
		w.fill(first, 100)
		f := w.follow(kafka.Position{Offset: kafka.Latest})
		time.Sleep(time.Second)
		at := f.stop()
		w.check(w.TruncateFrom(first, 50))
		w.fill(first, 100)
		w.follow(at).expect(50)
	})
}

func TestStartAtTheEndCarriesItsEpoch(t *testing.T) {
	inEras(t, []fakekafka.Era{fakekafka.Kafka39}, 2, 1, func(w *world) {
		w.fill(first, 100)
		f := &follower{w: w, source: w.rig(feed.Options{}), at: kafka.Position{Offset: kafka.Latest}}
		f.resume() // with no room, so that it sees no entry
		time.Sleep(time.Second)
		at := f.stop()
		w.check(w.MoveLeader(first))
		w.fill(first, 10)
		if read, jumps := w.follow(at).expect(100); read != 10 || len(jumps) > 0 {
			w.t.Errorf("after a clean election it read %d messages and jumped %+v", read, jumps)
		}
		w.check(w.TruncateFrom(first, 50))
		w.fill(first, 100)
		w.follow(at).expect(50)
	})
}

func TestSameLogIsNotCalledReplaced(t *testing.T) {
	inEras(t, fakekafka.Eras(), 2, 1, func(w *world) {
		w.fill(first, 100)
		f := w.follow(kafka.Position{})
		f.expect(0)
		for name, change := range map[string]func(*kafka.Position){
			"a restored ZooKeeper": func(at *kafka.Position) {
				at.Landmark.TopicIsNewer, at.Landmark.TopicID[0] = true, at.Landmark.TopicID[0]+1
			},
			"a lagging new leader": func(*kafka.Position) { w.check(w.MoveLeaderLagging(first, 30, 20*time.Second)) },
			"an expired landmark":  func(at *kafka.Position) { w.check(w.TruncateBefore(first, at.Offset)) },
		} {
			at := f.stop()
			change(&at)
			f = w.follow(at)
			time.Sleep(30 * time.Second)
			start, _, err := w.Bounds(first)
			w.check(err)
			w.fill(first, 40)
			if read, jumps := f.expect(int(at.Offset - start)); read != 40 || len(jumps) > 0 {
				w.t.Errorf("after %s it read %d messages and jumped %+v", name, read, jumps)
			}
		}
	})
}

func TestNewerTopicWithoutALandmarkIsReadFromItsBeginning(t *testing.T) {
	inEras(t, fakekafka.Eras(), 1, 1, func(w *world) {
		w.fill(first, 150)
		_, jumps := w.follow(kafka.Position{Offset: 100, Landmark: kafka.Landmark{TopicIsNewer: true}}).expect(0)
		if len(jumps) != 1 || !errors.Is(jumps[0].Replaced, feed.ErrRecreated) {
			w.t.Errorf("it jumped %+v", jumps)
		}
	})
}

func TestDeposedLeaderIsLeft(t *testing.T) {
	for _, partitions := range []int{1, 500} { // the latter are seldom looked up in full
		t.Run("", func(t *testing.T) {
			inEras(t, fakekafka.Eras(), 2, partitions, func(w *world) {
				q := w.rig(feed.Options{StretchWait: true}).roomy()
				sink := q.add(0, 0)
				for p := 1; p < partitions; p++ {
					q.add(p, 0)
				}
				time.Sleep(20 * time.Second)
				leader, err := w.Leader(first)
				w.check(errors.Join(err, w.DeposeBroker(leader)))
				deposed := time.Now()
				w.fill(first, 1)
				if sink.reach(1); time.Since(deposed) > 8*time.Second {
					w.t.Errorf("the successor was found after %v", time.Since(deposed))
				}
			})
		})
	}
}

func (r *rig) listed(kind problem.Kind) bool { return r.opts.Problems.Count(kind) > 0 }

func TestStallIsListedUntilItEnds(t *testing.T) {
	for name, fault := range map[string]func(*memnet.Link){"silence": (*memnet.Link).Stall, "refusal": func(l *memnet.Link) { l.Refuse(); l.Reset() }} {
		t.Run(name, func(t *testing.T) {
			inEras(t, fakekafka.Eras(), 1, 1, func(w *world) {
				r := w.rig(feed.Options{StretchWait: true, SocketTimeout: 30 * time.Second})
				q := r.queue(1000)
				q.add(0, 0)
				time.Sleep(time.Minute)
				link := w.network.To(w.Addrs()[0])
				fault(link)
				for second := range 100 {
					if time.Sleep(time.Second); second >= 9 && !r.listed(problem.Fetch) {
						w.t.Fatalf("after %d s nothing is listed", second+1)
					}
				}
				q.budget.Add(-1000) // a full stream must not keep the problem alive
				link.Restore()
				eventually(w.t, "the problem to end", func() bool { return !r.listed(problem.Fetch) })
				if n := len(r.reported()); n != 1 {
					w.t.Errorf("one outage was told as %v", r.reported())
				}
			})
		})
	}
}

func TestQuotaIsKeptAndListed(t *testing.T) {
	inEras(t, []fakekafka.Era{fakekafka.Kafka11, fakekafka.Kafka39}, 1, 4, func(w *world) {
		const quota, size, seconds = 50_000, 5000, 120
		w.SetQuota(quota)
		r := w.rig(feed.Options{SocketTimeout: 30 * time.Second})
		var sinks []*sink
		for p := range 4 {
			w.fillLarge(p, 500, size)
			sinks = append(sinks, r.queue(1<<30).add(p, 0))
		}
		time.Sleep(seconds * time.Second)
		var total int64
		for _, s := range sinks {
			if total += s.next.Load() * size; s.next.Load() < 100 {
				w.t.Errorf("%v is only at %d", s.tp, s.next.Load())
			}
		}
		if total < quota*seconds*8/10 || !r.listed(problem.Throttled) || r.listed(problem.Fetch) {
			w.t.Errorf("it read %d bytes a second; the problems are %v", total/seconds, r.opts.Problems.List())
		}
		w.SetQuota(0)
		sinks[0].reach(500)
		eventually(w.t, "the problem to end", func() bool { return !r.listed(problem.Throttled) })
	})
}

func TestNearestReplicaIsReadWhileItWorks(t *testing.T) {
	inEras(t, []fakekafka.Era{fakekafka.Kafka39}, 2, 1, func(w *world) {
		leader, err := w.Leader(first)
		w.check(err)
		var last atomic.Int32
		w.fetches(func(broker int32, _ *kmsg.FetchRequest) { last.Store(broker) })
		sink := w.rig(feed.Options{Rack: []string{"b", "a"}[leader-1], SocketTimeout: never}).roomy().add(0, 0)
		servedBy := func(want int32) {
			w.t.Helper()
			next := sink.next.Load() + 1
			w.fill(first, 1)
			if sink.reach(next); last.Load() != want {
				w.t.Errorf("broker %d is read, want %d", last.Load(), want)
			}
		}
		near := 3 - leader
		servedBy(near)
		w.network.To(w.Addrs()[near-1]).Stall()
		servedBy(leader)
		w.network.To(w.Addrs()[near-1]).Restore()
	})
}

func TestIdlingIsCheapAndLosesNothing(t *testing.T) {
	const partitions = 100
	inEras(t, fakekafka.Eras(), 1, partitions, func(w *world) {
		var requests, named atomic.Int64
		w.fetches(func(_ int32, req *kmsg.FetchRequest) {
			requests.Add(1)
			for _, topic := range req.Topics {
				named.Add(int64(len(topic.Partitions)))
			}
		})
		q := w.rig(feed.Options{StretchWait: true}).roomy()
		var sinks []*sink
		for p := range partitions {
			sinks = append(sinks, q.add(p, 0))
		}
		measure := func(during func()) (int64, int64) {
			requests.Store(0)
			named.Store(0)
			during()
			return requests.Load(), named.Load()
		}
		time.Sleep(time.Minute)
		if n, names := measure(func() { time.Sleep(time.Minute) }); n > 13 || w.era != fakekafka.Kafka08 && names > 0 {
			w.t.Errorf("an idle minute took %d requests, which named %d partitions", n, names)
		}
		_, names := measure(func() {
			for n := range int64(300) {
				w.fill(first, 1)
				sinks[0].reach(n + 1)
			}
		})
		if names > 15*partitions {
			w.t.Errorf("one hot partition made requests name %d partitions", names)
		}

		w.check(errors.Join(w.StopBroker(1), w.StartBroker(1))) // which forgets the session
		for _, s := range sinks[1:15] {
			time.Sleep(time.Second)
			written := time.Now()
			w.fill(s.tp, 1)
			if s.reach(1); time.Since(written) > 20*time.Millisecond {
				w.t.Errorf("a message of %v took %v", s.tp, time.Since(written))
			}
		}
	})
}
