package mirror_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/admin/topicadmin"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

var oddMessages = []records.Record{
	{Timestamp: 5000},
	{Key: []byte{}, Value: []byte{}, Timestamp: 4000},
	{Key: []byte("gone"), Timestamp: 1},
	{Value: bytes.Repeat([]byte{0, 0xff}, 300_000), Timestamp: 1 << 50},
	{Value: []byte("untimed"), Timestamp: -1},
	{Value: []byte("v"), Timestamp: 7, Headers: []kafka.Header{{Key: "a"}, {Key: "a", Value: []byte{}}, {Key: "zkconsumer.origin", Value: []byte("1:99")}}},
}

func TestCopiesEverything(t *testing.T) {
	for _, source := range fakekafka.Eras() {
		for _, target := range []fakekafka.Era{fakekafka.Kafka11, fakekafka.Kafka39} {
			t.Run(source.String()+" to "+target.String(), func(t *testing.T) {
				inWorld(t, source, target, func(w *world) {
					w.must(w.source.CreateTopic("orders", 3))
					w.must(w.source.CreateTopic("other", 1))
					w.put(w.source, orders0, oddMessages...)
					w.fill(orders1, 3000)
					w.must(w.source.TruncateBefore(orders1, 100))
					w.succeeds("mirror --whitelist ord.* --until-drained", "copied 2906 messages")
					w.wantCopied(orders0, orders1)
					if n, other := len(w.target.Partitions("orders")), w.target.Partitions("other"); n != 3 || len(other) > 0 {
						w.Errorf("the target has %d partitions of orders, and %v of other", n, other)
					}
					w.fill(orders0, 1)
					w.succeeds("mirror --blacklist other --until-drained", "copied 1 messages")
					w.succeeds("mirror verify --whitelist orders", "2907 messages are equal")
				})
			})
		}
	}
}

func TestCompresses(t *testing.T) {
	for _, codec := range []string{"gzip", "snappy", "lz4", "zstd"} {
		fromOld(t, func(w *world) {
			var largest atomic.Int64
			w.target.Intercept(func(_ context.Context, r fakekafka.Request) (kmsg.Response, error) {
				if req, ok := r.Body.(*kmsg.ProduceRequest); ok {
					largest.Store(max(largest.Load(), int64(len(req.Topics[0].Partitions[0].Records))))
				}
				return nil, nil
			})
			w.put(w.source, orders0, oddMessages...)
			w.succeeds(drainAll + " --producer-property compression.type=" + codec)
			if w.wantCopied(orders0); largest.Load() > 100_000 {
				w.Errorf("a batch of %d bytes was sent under %s", largest.Load(), codec)
			}
		})
	}
}

func TestKeepsSettings(t *testing.T) {
	for _, era := range []fakekafka.Era{fakekafka.Kafka08, fakekafka.Kafka11} {
		inWorld(t, era, fakekafka.Kafka39, func(w *world) {
			w.must(w.source.CreateTopic("orders", 1))
			w.must(w.zk.Put(znodes.TopicConfigPath("orders"),
				[]byte(`{"version":1,"config":{"cleanup.policy":"compact","retention.ms":"5","max.message.bytes":"2000000","min.insync.replicas":"2"}}`)))
			w.succeeds(drainAll)
			settings, err := topicadmin.Settings(w.Context(), w.brokers(w.target), []string{"orders"})
			w.must(err)
			for key, want := range map[string]string{"cleanup.policy": "compact", "retention.ms": "5", "max.message.bytes": "2001024", "min.insync.replicas": "1"} {
				if got := settings["orders"][key]; got != want {
					w.Errorf("from %v, %s is %q, want %q", era, key, got, want)
				}
			}
		})
	}
}

func TestTakesMirrorMakersFiles(t *testing.T) {
	fromOld(t, func(w *world) {
		w.fill(orders0, 5)
		consumer, producer := filepath.Join(w.TempDir(), "c"), filepath.Join(w.TempDir(), "p")
		w.must(os.WriteFile(consumer, []byte("zookeeper.connect="+w.zkAddr+"\ngroup.id=mm\nauto.offset.reset=largest\nconsumer.timeout.ms=1\n"), 0o600))
		w.must(os.WriteFile(producer, []byte("metadata.broker.list="+w.target.Addrs()[0]+"\ncompression.codec=1\nrequest.required.acks=0\n"), 0o600))
		w.succeeds(drainAll+" --consumer.config "+consumer+" --producer.config "+producer+" --num.streams 2 --num.producers 2 --queue.size 2 --new.producer",
			"auto.offset.reset=largest has no effect", "keeps trying: request.required.acks", "group 'mm'")
		w.wantCopied(orders0)
		if offset, _ := w.zk.Get(znodes.Group("mm").Offset(orders0)); string(offset) != "5" {
			w.Errorf("the mirrors' group has committed %q", offset)
		}
	})
}

func TestReadsThroughTheCoordinator(t *testing.T) {
	inWorld(t, fakekafka.Kafka39, fakekafka.Kafka39, func(w *world) {
		w.must(w.source.CreateTopic("orders", 2))
		w.fill(orders0, 5)
		w.succeeds(drainAll + " --bootstrap-server " + w.source.Addrs()[0])
		w.wantCopied(orders0)
	})
}

func TestFollowsNewTopicsAndPartitions(t *testing.T) {
	fromOld(t, func(w *world) {
		first, second := w.start(mirrorAll), w.start(mirrorAll)
		w.fill(orders0, 5)
		first.awaitText("partitions: 1, lag 0, caught up")
		added, fresh := kafka.TopicPartition{Topic: "orders", Partition: 2}, kafka.TopicPartition{Topic: "fresh"}
		w.must(w.source.GrowTopic("orders", 3))
		w.must(w.source.CreateTopic("fresh", 1))
		w.fill(added, 5)
		w.fill(fresh, 5)
		w.awaitCopied(orders0, added, fresh)
		first.stop()
		second.stop()

		w.must(w.source.GrowTopic("fresh", 2))
		w.succeeds(drainAll, "'fresh' now has 2 partitions")
	})
}

func TestRidesOutTroubleAtTheStart(t *testing.T) {
	fromOld(t, func(w *world) {
		w.fill(orders0, 5)
		w.target.Inject(fakekafka.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.UnknownTopicOrPartition, Count: 2})
		w.succeeds(drainAll, "copied 5 messages")
	})
}

func TestRefusesAnUnfitTarget(t *testing.T) {
	for name, test := range map[string]func(*world){
		"other data": func(w *world) {
			w.create(w.target, "orders", 2)
			w.put(w.target, orders1, records.Record{Headers: []kafka.Header{{Key: "zkconsumer.origin", Value: []byte("1:0")}}})
			w.fails(mirrorAll, "already holds other data", "offset 0 of orders-1")
		},
		"fewer partitions": func(w *world) {
			w.create(w.target, "orders", 1)
			w.fails(mirrorAll, "2 partitions on the source and 1 on the target")
		},
		"more partitions": func(w *world) {
			w.create(w.target, "orders", 3)
			w.fails(mirrorAll, "2 partitions on the source and 3 on the target")
		},
		"the source": func(w *world) {
			w.fails(mirrorAll+" --target-bootstrap-server "+w.source.Addrs()[1], "the source itself")
		},
		"too old": func(w *world) {
			_, old := w.startCluster(fakekafka.Kafka08)
			w.fails(mirrorAll+" --target-bootstrap-server "+old.Addrs()[0], "older than Kafka 0.11")
		},
		"an application's group": func(w *world) {
			w.consume(nil, 99).awaitText("1")
			w.fails(mirrorAll+" --group app", "no mirror to this target")
		},
		"no topic": func(w *world) {
			w.fails("mirror --whitelist nothing --until-drained", `no topic that matches "nothing"`)
		},
		"bad pattern": func(w *world) { w.fails("mirror --whitelist (", "regular expression") },
	} {
		t.Run(name, func(t *testing.T) {
			fromOld(t, func(w *world) {
				w.fill(orders0, 5)
				if test(w); len(w.messages(w.target, orders0)) > 0 {
					w.Error("messages were copied")
				}
			})
		})
	}
}

func TestStopsAtAMessageThatIsRefused(t *testing.T) {
	noise := make([]byte, 3000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	fromOld(t, func(w *world) {
		w.create(w.target, "orders", 2, "max.message.bytes", "1000")
		w.fill(orders0, 2)
		w.put(w.source, orders0, records.Record{Value: make([]byte, 3000)}, records.Record{Value: noise}, records.Record{})
		for range 2 {
			w.fails(drainAll, "offset 3 of orders-0", "raise max.message.bytes")
			w.wantOrigins(orders0, 0, 1, 2)
		}
	})
	fromOld(t, func(w *world) {
		w.create(w.target, "orders", 2, "cleanup.policy", "compact")
		w.put(w.source, orders0, append(append(keyed("abc"), records.Record{}), keyed("d")...)...)
		w.fails(mirrorAll, "cleanup.policy=compact on the target", "offset 3 of orders-0", "if it has no key")
		w.wantOrigins(orders0, 0, 1, 2)
	})
}

func TestStopsWhenOthersWrite(t *testing.T) {
	fromOld(t, func(w *world) {
		m := w.start(mirrorAll)
		w.fill(orders0, 2)
		w.awaitCopied(orders0)
		w.put(w.target, orders0, records.Record{})
		w.fill(orders0, 1)
		m.ends(1, "no mirror wrote the message at offset 2 of orders-0")
	})
}

func TestStopsWhenTheSourceIsReplaced(t *testing.T) {
	for name, replace := range map[string]func(*world){
		"created again, shorter": func(w *world) { w.must(w.source.RecreateTopic("orders", 2)); w.fill(orders0, 2) },
		"created again, longer": func(w *world) {
			w.must(w.source.DeleteTopic("orders"))
			time.Sleep(time.Second)
			w.must(w.source.CreateTopic("orders", 2))
			w.fill(orders0, 9)
		},
		"truncated and refilled": func(w *world) {
			w.must(errors.Join(w.source.MoveLeader(orders0), w.source.TruncateFrom(orders0, 3)))
			w.fill(orders0, 9)
		},
	} {
		t.Run(name, func(t *testing.T) {
			fromOld(t, func(w *world) {
				running := w.start(mirrorAll)
				w.fill(orders0, 5)
				w.awaitCopied(orders0)
				replace(w)
				running.ends(1, "created again or truncated")
				w.fails(drainAll, "created again or truncated")
				w.wantOrigins(orders0, 0, 1, 2, 3, 4)
				w.fails(verifyAll, "orders-0")

				w.must(w.target.DeleteTopic("orders"))
				w.succeeds(drainAll)
				w.wantCopied(orders0)
			})
		})
	}
}

func TestStopsAtANewSourceThatEndsAlike(t *testing.T) {
	fromOld(t, func(w *world) {
		w.put(w.source, orders0, keyed("abc")...)
		w.succeeds(drainAll)
		w.must(w.source.RecreateTopic("orders", 2))
		w.put(w.source, orders0, keyed("xbcd")...)
		w.fails(drainAll, "another message at offset 0")
		w.wantOrigins(orders0, 0, 1, 2)
	})
}

func TestMendsATargetThatLosesCopies(t *testing.T) {
	for name, lose := range map[string]func(*world) error{
		"truncated": func(w *world) error { return w.target.TruncateFrom(orders0, 5) },
		"deleted":   func(w *world) error { return w.target.DeleteTopic("orders") },
	} {
		for more := range 2 {
			t.Run(fmt.Sprint(name, ", and ", more, " more"), func(t *testing.T) {
				fromOld(t, func(w *world) {
					m := w.start(mirrorAll)
					for range 2 {
						w.fill(orders0, 5)
						w.awaitCopied(orders0)
					}
					w.must(lose(w))
					w.fill(orders0, more)
					w.awaitCopied(orders0)
					m.awaitText("going on from what the target holds")
				})
			})
		}
	}
}

func TestGoesOnWhenTheCopiesHaveExpired(t *testing.T) {
	for _, era := range []fakekafka.Era{fakekafka.Kafka11, fakekafka.Kafka39} {
		inWorld(t, fakekafka.Kafka08, era, func(w *world) {
			w.must(w.source.CreateTopic("orders", 1))
			for round, forget := range []bool{false, true, false, false} {
				w.fill(orders0, 2)
				w.succeeds(drainAll)
				end := int64(2*round + 2)
				w.wantOrigins(orders0, end-2, end-1)
				if w.must(w.target.TruncateBefore(orders0, end)); forget {
					w.must(w.target.ForgetProducers(orders0))
				}
				w.succeeds(drainAll, "copied 0 messages")
			}
		})
	}
}

func TestReportsWhatRetentionTookFirst(t *testing.T) {
	fromOld(t, func(w *world) {
		w.fill(orders0, 2)
		w.succeeds(drainAll)
		w.fill(orders0, 4)
		w.must(w.source.TruncateBefore(orders0, 5))
		w.succeeds(drainAll, "offsets 2 to 4 of orders-0 left the source before they were copied")
		w.wantOrigins(orders0, 0, 1, 5)
	})
}

// A producer that is killed leaves a transaction open, and what others have
// written since cannot be read until the broker ends it.
func TestIsNotDoneWhileATransactionIsOpen(t *testing.T) {
	inWorld(t, fakekafka.Kafka11, fakekafka.Kafka39, func(w *world) {
		w.must(w.source.CreateTopic("orders", 1))
		w.fill(orders0, 2)
		commit, err := w.source.BeginTransaction(orders0)
		w.must(err)
		w.fill(orders0, 3)
		drain := w.start(drainAll)
		w.await("the first copies", func() bool { return len(w.origins(orders0)) == 2 })
		w.fails(verifyAll, "from offset 2 on", "a transaction is still open")
		drain.awaitText("Waiting for a transaction that is still open on the source, in orders-0")
		verify := w.start(verifyAll)
		time.Sleep(30 * time.Second)
		w.must(commit())
		drain.ends(0, "copied 5 messages")
		verify.ends(0, "5 messages are equal")
	})
}

// Runs of every length wait for the target, while the reader goes on.
func TestKeepsWhatWaitsForTheTarget(t *testing.T) {
	fromOld(t, func(w *world) {
		w.succeeds(drainAll)
		w.start(mirrorAll + " --producer-property max.request.size=30000")
		for _, n := range []int{1, 1500, 4500} {
			fault := w.target.Inject(fakekafka.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas})
			w.fill(orders0, n)
			w.fill(orders1, n/2)
			w.await("a refusal", func() bool { return fault.Hits() > 2 })
			fault.Remove()
		}
		w.awaitCopied(orders0, orders1)
	})
}

// holdProduce keeps the next write to the target from its broker until release.
func (w *world) holdProduce() (held <-chan struct{}, release func()) {
	caught, released := make(chan struct{}), make(chan struct{})
	var taken atomic.Bool
	w.target.Intercept(func(ctx context.Context, r fakekafka.Request) (kmsg.Response, error) {
		if r.Body.Key() == kmsg.Produce.Int16() && taken.CompareAndSwap(false, true) {
			close(caught)
			select {
			case <-released:
			case <-ctx.Done():
			}
		}
		return nil, nil
	})
	return caught, func() {
		close(released)
		time.Sleep(time.Second)
	}
}

// freezeWriting starts a mirror, and cuts it off while its first write is held.
func (w *world) freezeWriting() (release func()) {
	held, release := w.holdProduce()
	frozen := w.start(mirrorAll)
	<-held
	frozen.host.To(w.zkAddr).BlackHole()
	for _, addr := range append(w.source.Addrs(), w.target.Addrs()...) {
		frozen.host.To(addr).BlackHole()
	}
	return release
}

func TestALateRequestIsNotAppended(t *testing.T) {
	for _, more := range []int{0, 3} { // the successor's batch is the same, or longer
		fromOld(t, func(w *world) {
			w.fill(orders0, 5)
			release := w.freezeWriting()
			w.fill(orders0, more)
			w.start(mirrorAll)
			w.awaitCopied(orders0)
			release()
			w.fill(orders0, 1)
			w.awaitCopied(orders0)
		})
	}
}

func TestALateRequestMayWin(t *testing.T) {
	for name, c := range map[string]struct {
		more string
		want []int64
	}{
		"against a longer batch":           {"cd", []int64{0, 1, 2, 3}},
		"against as many other messages":   {"ab", []int64{0, 1, 2, 3}},
		"against a batch that it overlaps": {"a", []int64{0, 1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			fromOld(t, func(w *world) {
				w.put(w.source, orders0, keyed("ab")...)
				releaseOld := w.freezeWriting()
				w.put(w.source, orders0, keyed(c.more)...)
				w.must(w.source.Compact(orders0))
				held, releaseNew := w.holdProduce()
				successor := w.start(drainAll)
				<-held
				releaseOld()
				releaseNew()
				successor.ends(0)
				w.wantOrigins(orders0, c.want...)
			})
		})
	}
}

func TestALateRequestToAForgetfulBrokerLosesNothing(t *testing.T) {
	fromOld(t, func(w *world) {
		w.put(w.source, orders0, keyed("a")...)
		release := w.freezeWriting()
		w.put(w.source, orders0, keyed("ba")...)
		w.start(mirrorAll)
		w.awaitCopied(orders0)
		w.must(w.target.ForgetProducers(orders0))
		release()
		w.fails(verifyAll, "repeats the source's offset 0 at its offset 3")
		w.put(w.source, orders0, keyed("c")...)
		w.await("the last copy", func() bool { return len(w.origins(orders0)) == 7 })
		w.wantOrigins(orders0, 0, 1, 2, 0, 1, 2, 3)
	})
}

func TestSaysThatTheTargetIsDown(t *testing.T) {
	fromOld(t, func(w *world) {
		m := w.start(mirrorAll)
		w.fill(orders0, 5)
		w.awaitCopied(orders0)
		fault := w.target.Inject(fakekafka.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas})
		w.fill(orders0, 5)
		m.awaitText("cannot write, and keeps trying")
		m.awaitText("lag 5, not catching up")
		fault.Remove()
		w.awaitCopied(orders0)
	})
}

// Mirrors come, go, are cut off and lose answers, while leaders move on both sides.
func TestExactlyOnceUnderFaults(t *testing.T) {
	for seed := range uint64(4) {
		fromOld(t, func(w *world) {
			random := rand.New(rand.NewPCG(seed, 0))
			w.succeeds(drainAll)
			var hangUp atomic.Bool
			w.target.Intercept(func(context.Context, fakekafka.Request) (kmsg.Response, error) {
				if hangUp.CompareAndSwap(true, false) {
					return nil, errors.New("hang up")
				}
				return nil, nil
			})
			mirrors := []*process{w.start(mirrorAll), w.start(mirrorAll)}
			time.Sleep(time.Second)
			for range 15 {
				i := random.IntN(len(mirrors))
				link := mirrors[i].host.To(w.target.Addrs()[random.IntN(2)])
				undo := link.Restore
				switch side := []*fakekafka.Cluster{w.source, w.target}[random.IntN(2)]; random.IntN(7) {
				case 0:
					link.Stall()
				case 1:
					link.StallReplies()
				case 2:
					session := mirrors[i].host.To(w.zkAddr)
					link.Stall()
					session.Stall()
					undo = func() { session.Restore(); link.Restore() }
				case 3:
					mirrors[i].cancel()
					mirrors[i] = w.start(mirrorAll)
				case 4:
					w.must(side.MoveLeaderLagging(orders0, 0, time.Second))
				case 5:
					w.must(errors.Join(side.StopBroker(1), side.StopBroker(2)))
					undo = func() { w.must(errors.Join(side.StartBroker(1), side.StartBroker(2))) }
				case 6:
					hangUp.Store(true)
				}
				for range 1 + random.IntN(8) {
					w.fill(orders0, 1+random.IntN(4))
					w.fill(orders1, 1+random.IntN(4))
					time.Sleep(time.Duration(random.IntN(4000)) * time.Millisecond)
				}
				undo()
				time.Sleep(time.Second)
			}
			w.awaitCopied(orders0, orders1)
			for _, m := range mirrors {
				if m.stop(); strings.Contains(m.text(), "may repeat") {
					w.Error("a mirror expects repeats")
				}
			}
		})
	}
}
