package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
	"github.com/zkconsumer/zkconsumer/internal/fake/memnet"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/test/history"
)

const (
	topic                = "t"
	groupID znodes.Group = "g"

	brokers         = 2
	firstPartitions = 3
	backlog         = 3 // messages in each partition before the group begins

	sessionTimeout = 6 * time.Second
	zkTick         = 2 * time.Second
	// beat is how often the world produces, and looks for stalls.
	beat = time.Second
)

var keys = []byte("abc")

// world is the servers, the members and the faults of one run. One goroutine
// drives it; others use only the record, the network and the servers.
type world struct {
	plan
	*record
	t *testing.T
	// random makes the choices of the faults. What draws as often as timing has it
	// uses another source, so that a replay has the same faults.
	random, load *rand.Rand
	began        time.Time

	network   *memnet.Network
	zk        *fakezk.Server
	followers []fakezk.Follower
	kafka     *fakekafka.Cluster
	ledger    *ledger

	partitions int32
	produced   int
	members    []*member // those that are meant to run
	peers      []*peer
	named      int // how many members and peers there have been
	background sync.WaitGroup

	mends      []mend
	changed    time.Time // when a fault last began or ended
	nextBeat   time.Time
	lastListed [maxPartitions]time.Time // when a stall was last found in Status.Problems
	injected   map[string]int
}

func newWorld(t *testing.T, p plan) *world {
	w := &world{
		plan: p, record: newRecord(), t: t, random: rand.New(rand.NewPCG(p.seed, 1)), load: rand.New(rand.NewPCG(p.seed, 2)),
		began: time.Now(), network: memnet.New(), partitions: firstPartitions, injected: map[string]int{},
	}
	w.ledger = newLedger(w.record, p)
	var err error
	w.zk, err = fakezk.StartOn(w.network.Listen)
	w.must(err)
	for range 2 {
		follower, err := w.zk.NewFollower(zkTick)
		w.must(err)
		w.followers = append(w.followers, follower)
	}
	w.zk.Audit(w.ledger.znodeChanged)
	w.kafka, err = fakekafka.StartWith(w.zk, fakekafka.Options{
		Brokers: brokers, Racks: []string{"north", "south"}, Era: p.era, Listen: w.network.Listen, LoadTime: pick(w.random, 0, 300*time.Millisecond, 2*time.Second),
		OnAssignment: w.ledger.assigned, OnCommit: w.ledger.committed, OnRemoval: w.ledger.removed,
	})
	w.must(err)
	w.must(w.kafka.CreateTopic(topic, firstPartitions))
	return w
}

// must is for calls to the fakes, which fail only if the simulation is wrong.
func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("seed %d: %v", w.seed, err)
	}
}

func partition(id int32) kafka.TopicPartition {
	return kafka.TopicPartition{Topic: topic, Partition: id}
}

func (w *world) anyPartition() int32 { return w.random.Int32N(w.partitions) }

func (w *world) zooKeeperAddrs() string {
	return w.zk.Addr() + "," + w.followers[0].Addr() + "," + w.followers[1].Addr()
}

// begin starts a new group on a topic that has messages, and reports whether it flows.
func (w *world) begin() bool {
	for p := range w.partitions {
		if w.produce(p, backlog); w.reset == "largest" {
			w.history.First[p] = backlog
		}
	}
	// Under largest the group owes nothing until its start is stored, which takes auto-commit.
	for range 2 {
		s := w.anyStyle()
		s.commit = automatic
		w.join(s)
	}
	started := w.await("the start is stored", func() error {
		for p := range w.partitions {
			if w.ledger.offset(p) < 0 {
				return fmt.Errorf("partition %d has no offset", p)
			}
		}
		return nil
	})
	if started && w.theme == replaced {
		w.finishWork() // the start has no landmark, so a truncation below it could not be seen
	}
	return started && w.settle()
}

// produce appends one batch. No two messages of a run have the same value.
func (w *world) produce(p int32, n int) {
	batch, base := make([]records.Record, n), w.logEnd(p)
	for i := range batch {
		w.produced++
		batch[i] = records.Record{Timestamp: time.Now().UnixMilli(), Key: []byte{pick(w.load, keys...)}, Value: fmt.Append(nil, w.produced)}
		// This comes first, since a member may take the message at once.
		w.acked(history.Message{Partition: p, Offset: base + int64(i), Key: string(batch[i].Key), Value: string(batch[i].Value)})
	}
	_, err := w.kafka.AppendBatch(partition(p), pick(w.load, recordstest.None, recordstest.None, recordstest.Snappy), batch...)
	w.must(err)
}

// pass lets time go by under load, and mends the faults that are due.
func (w *world) pass(d time.Duration) {
	for end := time.Now().Add(d); ; {
		next := slices.MinFunc([]time.Time{end, w.nextBeat, w.nextMend(end)}, time.Time.Compare)
		time.Sleep(time.Until(next))
		synctest.Wait()
		w.mendDue()
		now := time.Now()
		if !now.Before(w.nextBeat) {
			w.nextBeat = now.Add(beat)
			w.checkStalls()
			w.produce(w.load.Int32N(w.partitions), 1+w.load.IntN(3))
		}
		if !now.Before(end) {
			return
		}
	}
}

// finishWork waits until all is well and every message is committed.
func (w *world) finishWork() {
	if w.settle() {
		w.await("all is committed", func() error {
			for p := range w.partitions {
				if stored, end := w.ledger.offset(p), w.logEnd(p); stored != end {
					return fmt.Errorf("partition %d has %d stored, and ends at %d", p, stored, end)
				}
			}
			return nil
		})
	}
}

// end lets the group finish its work, and shuts everything down.
func (w *world) end() {
	w.finishWork()
	w.mendAll()
	for len(w.peers) > 0 {
		w.stopPeer(w.peers[0])
	}
	for len(w.members) > 0 {
		w.leave(w.members[0])
	}
	w.background.Wait()
	w.ledger.close()
	for name, journal := range w.history.Journals { // a warning of all partitions names more than there came to be
		w.history.Journals[name] = slices.DeleteFunc(journal, func(e history.Event) bool { return e.Kind == history.Warned && e.Partition >= w.partitions })
	}
	for p := range w.partitions {
		w.history.End[p] = w.logEnd(p)
	}
	w.kafka.Close()
	w.zk.Close()
}

func (w *world) logEnd(p int32) int64 {
	_, end, _ := w.kafka.Bounds(partition(p)) // the partition exists
	return end
}
