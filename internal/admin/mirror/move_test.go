package mirror_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

const (
	moveApp = "migrate move --group app"
	app     = znodes.Group("app")
)

func (w *world) setOffset(g znodes.Group, tp kafka.TopicPartition, offset int64) {
	w.Helper()
	w.must(w.zk.Put(g.Offset(tp), znodes.EncodeOffset(offset)))
}

// wantOnTarget takes -1 for no offset.
func (w *world) wantOnTarget(group string, tp kafka.TopicPartition, want int64) {
	w.Helper()
	stored, ok := w.target.Offsets(group)[tp]
	if !ok {
		stored.Offset = -1
	}
	if stored.Offset != want {
		w.Fatalf("the group %s has the offset %d for %v on the target, want %d", group, stored.Offset, tp, want)
	}
}

func (w *world) wantUnmoved() {
	w.Helper()
	w.wantOnTarget("app", orders0, -1)
	if marker, fenced := w.zk.Get(app.Marker()); fenced {
		w.Fatalf("the group has the marker %s", marker)
	}
}

// mirrored runs a test once orders-0 has offsets 10 to 19 on the source and 0 to
// 9 on the target, and the group has read up to 14.
func mirrored(t *testing.T, test func(*world)) {
	t.Helper()
	fromOld(t, func(w *world) {
		w.fill(orders0, 20)
		w.must(w.source.TruncateBefore(orders0, 10))
		w.succeeds(drainAll)
		w.setOffset(app, orders0, 14)
		test(w)
	})
}

func TestMoveAndBack(t *testing.T) {
	mirrored(t, func(w *world) {
		w.succeeds(moveApp+" --dry-run", "app orders 0 14 4 planned")
		w.wantUnmoved()
		w.succeeds(moveApp, "app orders 0 14 4 moved", "app orders 1 - 0 moved")
		w.wantOnTarget("app", orders0, 4)
		if !slices.Contains(w.zk.Children(app.IDs()), znodes.BarrierID) {
			w.Error("nothing keeps a JVM consumer out")
		}
		straggler := w.consume(nil, 1)
		straggler.awaitText("the group has moved to the cluster at " + w.target.Addrs()[0])

		w.consume(w.target, 2).ends(0, "15 16")
		w.succeeds(moveApp, "moved earlier")
		w.wantOnTarget("app", orders0, 6)

		w.succeeds(moveApp+" --back", "app orders 0 16 6 moved")
		if lines := strings.Split(straggler.ends(0), "\n"); !slices.Contains(lines, "17") {
			w.Error("the member on the source did not go on with the message 17")
		}
		late := w.consume(w.target, 1)
		late.awaitText("another cluster")
		late.stop()

		w.succeeds(moveApp, "app orders 0 17 7 moved")
		w.consume(w.target, 2).ends(0, "18 19")
	})
}

func TestMoveWaits(t *testing.T) {
	mirrored(t, func(w *world) {
		w.fill(orders0, 5)
		member := w.consume(nil, 99)
		member.awaitText("25")
		w.fails(moveApp, "nothing was moved", "still active on the source", "--wait")
		move := w.start(moveApp + " --wait")
		time.Sleep(2 * time.Minute)
		member.stop()
		move.awaitText("the mirror has copied orders-0 up to offset 20, and not yet up to 25")
		w.fails(moveApp+" --wait --timeout 5s", "gave up after 5s", "not yet up to 25")
		w.wantUnmoved()
		w.succeeds(drainAll)
		move.ends(0, "app orders 0 25 15 moved")
	})
}

func TestMoveWaitsForAFirstCommit(t *testing.T) {
	mirrored(t, func(w *world) {
		w.must(w.zk.Delete(app.Offset(orders0)))
		w.must(w.zk.Put(app.Member("app_jvm"), nil))
		move := w.start("migrate move --all-groups --wait")
		move.awaitText("stop app_jvm")
		w.setOffset(app, orders0, 12)
		w.must(w.zk.Delete(app.Member("app_jvm")))
		move.ends(0, "app orders 0 12 2 moved")
	})
}

func TestMoveRefuses(t *testing.T) {
	for says, spoil := range map[string]func(*world){
		"past the end of orders-0":                   func(w *world) { w.setOffset(app, orders0, 21) },
		"removed the unread message at offset 14":    func(w *world) { w.must(w.target.TruncateBefore(orders0, 5)) },
		"is empty on the target":                     func(w *world) { w.must(w.target.TruncateBefore(orders0, 10)) },
		"has no offsets to move":                     func(w *world) { w.must(w.zk.Delete(app.Offset(orders0))) },
		"/consumers/app/offsets/orders/1":            func(w *world) { w.must(w.zk.Put(app.Offset(orders1), []byte("x"))) },
		"the target has no topic 'orders'":           func(w *world) { w.must(w.target.DeleteTopic("orders")) },
		"created again or truncated":                 func(w *world) { w.must(w.source.TruncateFrom(orders0, 15)); w.fill(orders0, 10) },
		"lacks orders-0 from the source's offset 20": func(w *world) { w.put(w.target, orders0, records.Record{}); w.fill(orders0, 1) },
	} {
		t.Run(says, func(t *testing.T) {
			mirrored(t, func(w *world) {
				spoil(w)
				w.setOffset("fine", orders1, 0)
				w.fails(moveApp+",fine", says)
				w.wantUnmoved()
				w.wantOnTarget("fine", orders1, -1)
			})
		})
	}
}

func TestMoveDoesNotRewindUnasked(t *testing.T) {
	mirrored(t, func(w *world) {
		w.must(w.target.SetOffset("app", orders0, 9))
		w.fails(moveApp, "--allow-rewind")
		w.succeeds(moveApp + " --allow-rewind")
		w.wantOnTarget("app", orders0, 4)
	})
}

func TestMoveDoesNotKeepARehearsalsOffset(t *testing.T) {
	mirrored(t, func(w *world) {
		w.fill(orders1, 5) // of which the group has read none
		w.succeeds(drainAll)
		w.must(w.target.SetOffset("app", orders1, 3))
		w.fails(moveApp, "in orders-1", "--allow-rewind")
		w.succeeds(moveApp + " --allow-rewind")
		w.wantOnTarget("app", orders1, 0)
	})
}

// The group is closed on both sides, and only the target has its place.
func TestMoveDoesNotUndoHalfAMoveBack(t *testing.T) {
	mirrored(t, func(w *world) {
		w.must(w.source.SetOffset("app", orders0, 14))
		w.succeeds(moveApp)
		w.must(w.target.SetOffset("app", orders0, 8))
		fault := w.source.Inject(fakekafka.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.GroupAuthorizationFailed})
		w.fails(moveApp+" --back --offsets-storage kafka", "run the command again")
		fault.Remove()
		w.fails(moveApp, "it has read further on the target", "was cut short")
		w.succeeds(moveApp+" --back", "app orders 0 18 8 moved")
	})
}

func TestMoveOwnsUpToWhatItDidBeforeItGaveUp(t *testing.T) {
	mirrored(t, func(w *world) {
		w.setOffset("late", orders0, 12)
		w.fill(orders0, 5)
		w.target.Intercept(func(_ context.Context, r fakekafka.Request) (kmsg.Response, error) {
			if r.Body.Key() == kmsg.OffsetCommit.Int16() { // it reads on while app moves
				return nil, w.zk.Put(znodes.Group("late").Offset(orders0), znodes.EncodeOffset(25))
			}
			return nil, nil
		})
		text := w.start(moveApp+",late --wait --timeout 20s").ends(1, "not yet up to 25")
		if w.wantOnTarget("app", orders0, 4); strings.Contains(text, "nothing was moved") {
			w.Error("the command denies that it has moved a group")
		}
	})
}

func TestMoveBackSeesOtherDataBetweenCopies(t *testing.T) {
	mirrored(t, func(w *world) {
		w.succeeds(moveApp)
		m := w.start(mirrorAll)
		for range 3 {
			w.put(w.source, orders0, records.Record{Value: make([]byte, 20_000)})
			w.awaitCopied(orders0)
		}
		w.put(w.target, orders0, records.Record{})
		w.fill(orders0, 1)
		m.ends(1, "no mirror wrote the message at offset 13")
		w.fails(moveApp+" --back", "unread messages from offset 13 on that are only on the target")
		w.must(w.target.SetOffset("app", orders0, 14))
		w.succeeds(moveApp+" --back", "app orders 0 23 14 moved")
	})
}

// Another client's commit replaces the seal, and leaves no trace of the move in the group.
func TestAStragglerUnderTheCoordinatorIsReported(t *testing.T) {
	inWorld(t, fakekafka.Kafka11, fakekafka.Kafka39, func(w *world) {
		w.must(w.source.CreateTopic("orders", 1))
		w.fill(orders0, 20)
		w.must(w.source.SetOffset("app", orders0, 14))
		w.must(w.zk.Put(app.IDs(), nil)) // from the group's days in ZooKeeper
		m := w.start(mirrorAll)
		wantReports := func(want int) {
			w.Helper()
			time.Sleep(2 * time.Minute)
			if got := strings.Count(m.text(), "has read on at"); got != want {
				w.Fatalf("the mirror has reported %d stragglers, want %d", got, want)
			}
		}
		w.succeeds(moveApp+" --wait", "would let another client join")
		w.must(w.target.SetOffset("app", orders0, 17))
		wantReports(0)

		w.must(w.source.SetOffset("app", orders0, 16))
		wantReports(1)
		m.awaitText("the group 'app': since it was moved away, a client has read on at the source, in orders-0")
		if text := w.succeeds("migrate move --all-groups --dry-run", "a client has read on at the source"); strings.Contains(text, "zkconsumer-moved") {
			w.Error("the record of a move was taken for a group")
		}

		w.succeeds(moveApp+" --back", "app orders 0 17 17 moved")
		w.must(w.source.SetOffset("app", orders0, 19))
		wantReports(1)
		w.must(w.target.SetOffset("app", orders0, 18))
		m.awaitText("has read on at the target")
	})
}

func TestMoveIsFinishedByTheNextRun(t *testing.T) {
	mirrored(t, func(w *world) {
		fault := w.target.Inject(fakekafka.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.GroupAuthorizationFailed})
		w.fails(moveApp, "run the command again")
		fault.Remove()
		w.succeeds(moveApp)
		w.wantOnTarget("app", orders0, 4)
	})
}

func TestMoveAfterTheProducers(t *testing.T) {
	mirrored(t, func(w *world) {
		w.setOffset("done", orders0, 20)
		w.put(w.target, orders0, keyed("abc")...)
		if text := w.succeeds("migrate move --all-groups", "app orders 0 14 4", "done orders 0 20 10"); strings.Contains(text, "zkconsumer-mirror") {
			w.Error("the mirrors' group was moved")
		}
		w.fails(moveApp+" --back", "unread messages from offset 10 on that are only on the target")
		w.must(w.target.SetOffset("app", orders0, 13))
		w.succeeds(moveApp+" --back", "app orders 0 20 13 moved")
	})
}

func TestMoveAGroupOfTheCoordinator(t *testing.T) {
	inWorld(t, fakekafka.Kafka11, fakekafka.Kafka39, func(w *world) {
		w.must(w.source.CreateTopic("orders", 1))
		w.fill(orders0, 20)
		w.must(w.source.TruncateBefore(orders0, 10))
		w.succeeds(drainAll)
		w.must(w.source.SetOffset("app", orders0, 14))
		source := " --bootstrap-server " + w.source.Addrs()[0]
		w.succeeds(moveApp+source, "app orders 0 14 4 moved", "would let another client join")
		straggler := w.consume(w.source, 1)
		straggler.awaitText("another cluster")
		straggler.stop()
		w.must(w.target.SetOffset("app", orders0, 7))
		w.succeeds(moveApp+" --back", "app orders 0 17 7 moved")
		w.consume(w.source, 1).ends(0, "18")
	})
}

func TestMoveChosenTopics(t *testing.T) {
	mirrored(t, func(w *world) {
		w.must(w.source.CreateTopic("unmirrored", 1))
		w.setOffset(app, kafka.TopicPartition{Topic: "unmirrored"}, 0)
		w.fails(moveApp, "the target has no topic 'unmirrored'")
		w.fails(moveApp+" --topic orders,ordrs", "the source has no topic 'ordrs'")
		w.succeeds(moveApp+" --topic orders", "app orders 0 14 4 moved", "unmirrored stay behind")
	})
}

func TestMoveAsksAboutManyPartitionsAtOnce(t *testing.T) {
	inWorld(t, fakekafka.Kafka08, fakekafka.Kafka39, func(w *world) {
		const partitions = 1000
		w.must(w.source.CreateTopic("orders", partitions))
		for p := range int32(partitions) {
			w.fill(kafka.TopicPartition{Topic: "orders", Partition: p}, 4)
			w.setOffset(app, kafka.TopicPartition{Topic: "orders", Partition: p}, int64(p%5))
		}
		w.succeeds(drainAll)
		onSource, onTarget := w.source.Inject(fakekafka.Fault{}), w.target.Inject(fakekafka.Fault{})
		w.succeeds(moveApp)
		if requests := onSource.Hits() + onTarget.Hits(); requests == 0 || requests > 100 {
			w.Errorf("the move took %d requests to brokers", requests)
		}
		for p := range int32(partitions) {
			w.wantOnTarget("app", kafka.TopicPartition{Topic: "orders", Partition: p}, int64(p%5))
		}
	})
}

func TestMoveChoosesAStore(t *testing.T) {
	mirrored(t, func(w *world) {
		w.must(w.source.SetOffset("app", orders0, 12))
		w.succeeds(moveApp+" --dry-run", "app orders 0 14 4", "different offsets for orders-0")
		w.succeeds(moveApp+" --offsets-storage kafka", "app orders 0 12 2")
	})
}

func (w *world) file(text string) string {
	path := filepath.Join(w.TempDir(), "offsets")
	w.must(os.WriteFile(path, []byte(text), 0o600))
	return "migrate move --offsets-file " + path
}

func TestOffsetsFile(t *testing.T) {
	mirrored(t, func(w *world) {
		const form = "# ours\r\n/consumers/a/offsets/orders/0:%d\r\norders,0,%d\n\norders 0\t%d"
		old, moved := fmt.Sprintf(form, 10, 20, 11), fmt.Sprintf(form, 0, 10, 1)
		if got := w.succeeds(w.file(old)); got != moved {
			w.Errorf("got %q, want %q", got, moved)
		}
		if got := w.succeeds(w.file(moved) + " --back"); got != old {
			w.Errorf("got %q back, want %q", got, old)
		}
		w.wantUnmoved()
		w.fails(w.file("orders,0,1\norders,0,-1\n"), "line 2")
		w.fails(w.file("orders,0,99999999999999999999"), "too large")
		w.fails(w.file("orders,2,0"), "no partition 2")
		w.fails(w.file("# nothing\n"), "holds no offsets")
	})
}

// Every offset of logs that were compacted and cut at random, before and after
// they were copied, leads to the first copy that a consumer has not read.
func TestTranslationIsExact(t *testing.T) {
	for seed := range uint64(6) {
		fromOld(t, func(w *world) {
			random := rand.New(rand.NewPCG(seed, 1))
			w.create(w.target, "orders", 2, "cleanup.policy", "compact")
			for round := range 6 {
				for range 1 + random.IntN(25) {
					w.put(w.source, orders0, records.Record{Key: []byte{byte(random.IntN(30))}, Value: make([]byte, random.IntN(3)*3000)})
				}
				if round == 0 {
					w.must(w.source.TruncateBefore(orders0, int64(random.IntN(2))))
				}
				for _, c := range []*fakekafka.Cluster{w.source, w.target} {
					if random.IntN(2) == 0 {
						w.must(c.Compact(orders0))
					}
				}
				w.succeeds(drainAll)
			}
			w.succeeds(verifyAll)
			copies, origins := w.messages(w.target, orders0), w.origins(orders0)
			translate := func(end int64, flag string) (offsets []int64) {
				var text strings.Builder
				for offset := range end + 1 {
					fmt.Fprintf(&text, "orders,0,%d\n", offset)
				}
				for line := range strings.FieldsSeq(w.succeeds(w.file(text.String()) + flag)) {
					offset, err := strconv.ParseInt(strings.TrimPrefix(line, "orders,0,"), 10, 64)
					w.must(err)
					offsets = append(offsets, offset)
				}
				return offsets
			}
			check := func(onSource, onTarget int64) {
				read, _ := slices.BinarySearch(origins, onSource)
				if passed, _ := slices.BinarySearchFunc(copies, onTarget, func(m fakekafka.Message, offset int64) int { return int(m.Offset - offset) }); passed != read {
					w.Fatalf("seed %d: %d on the source is after %d copies, and %d on the target after %d", seed, onSource, read, onTarget, passed)
				}
			}
			for onSource, onTarget := range translate(origins[len(origins)-1]+1, "") {
				check(int64(onSource), onTarget)
			}
			for onTarget, onSource := range translate(copies[len(copies)-1].Offset+1, " --back") {
				check(onSource, int64(onTarget))
			}
		})
	}
}
