package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// finding is a way in which the simulation once broke the product, cut down to
// the faults that matter.
type finding struct {
	name string
	plan plan
	play func(*world)
}

var (
	withZooKeeper   = plan{storage: znodes.ZooKeeperStorage, era: fakekafka.Kafka39, reset: "largest", strategy: "roundrobin", theme: plain}
	withCoordinator = plan{coordinator: true, storage: znodes.KafkaStorage, era: fakekafka.Kafka39, reset: "largest", strategy: "roundrobin", theme: plain}
)

func (p plan) storing(s znodes.Storage) plan {
	p.storage = s
	return p
}

func (p plan) on(era fakekafka.Era) plan {
	p.era = era
	return p
}

var findings = []finding{
	{"the lease outlasts a session whose touch an isolated follower kept", withZooKeeper, only(12, "follower isolated after a stall")},
	{"a connection dies in silence under a join", withCoordinator, func(w *world) {
		m := w.join(w.anyStyle())
		w.pass(50 * time.Millisecond)
		m.host.BlackHole()
		m.host.Restore()
		strike{world: w}.holds(m.name)
	}},
	{"offsets expire in a group that has only ever committed to Kafka", withZooKeeper.storing(znodes.KafkaStorage), only(1, "offsets expired")},
	{"a silent coordinator leaves the list of problems with the partitions", withCoordinator, func(w *world) {
		for _, m := range w.members {
			m.host.Stall()
			s := strike{w, "stalled link", stallBound + 5*beat}
			s.holds(m.name)
			s.until(m.name, m.host.Restore)
		}
		w.changed = time.Now()
	}},
	{"only a deposed broker answers for a second", withCoordinator, func(w *world) {
		strike{world: w, lasts: time.Minute}.troubles("")
		w.must(w.kafka.DeposeBroker(1))
		for _, m := range w.members {
			m.host.Reset()
		}
		w.pass(20 * beat)
		w.must(w.kafka.StopBroker(2))
		w.pass(beat)
		w.must(w.kafka.StartBroker(2))
		w.must(w.kafka.StartBroker(1))
	}},
	{"a firewall forgets every connection", withZooKeeper, only(6, "black hole")},
	{"a topic is created again while a partition has no owner", withCoordinator, func(w *world) {
		w.kill(w.members[0], true)
		strike{world: w, name: "topic created again"}.replaceTopic()
	}},
	{"a log is replaced while a rolled-back group is down", withZooKeeper.storing(znodes.KafkaStorage).on(fakekafka.Kafka11), func(w *world) {
		for range 2 {
			w.strike("switch or rollback", 5*time.Second)
			w.finishWork()
		}
		for range 4 {
			strike{world: w}.killAll()
			w.strike("truncation", 0)
			w.refill()
			w.finishWork()
		}
	}},
	{"a switch comes before anyone has read a re-created topic", withZooKeeper.storing(znodes.DualStorage), func(w *world) {
		w.finishWork()
		refusal := w.kafka.Inject(fakekafka.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.UnknownServerError})
		w.pass(6 * beat) // the fetches that were waiting end
		strike{world: w, name: "topic created again"}.replaceTopic()
		w.pass(3 * beat)
		for w.ledger.presentPhase() != znodes.InKafka && !w.failed() {
			w.strike("switch or rollback", 5*time.Second)
			w.pass(6 * beat)
		}
		refusal.Remove()
	}},
	{"a group's offsets in Kafka go with the topic in the middle of a switch", withZooKeeper.storing(znodes.KafkaStorage).on(fakekafka.Kafka11), func(w *world) {
		w.finishWork()
		for len(w.members) > 0 {
			w.kill(w.members[0], true) // their claims hold the switch up
		}
		for w.ledger.presentPhase() != znodes.LeavingZooKeeper && !w.failed() {
			w.strike("switch or rollback", beat)
			w.pass(beat)
		}
		strike{world: w, name: "topic created again"}.replaceTopic()
		w.refill()
	}},
	{"a late commit from the old topic is higher than the owner's offset", withZooKeeper.storing(znodes.KafkaStorage).on(fakekafka.Kafka11), func(w *world) {
		for p := range w.partitions {
			w.produce(p, 60)
		}
		w.finishWork()
		cluster := broker.NewCluster(broker.Options{ClientID: "evicted", Dial: w.network.Dial}, broker.Seeds(w.kafka.Addrs()...))
		defer cluster.Close()
		old, err := kafkaoffsets.Inspect(w.t.Context(), cluster, string(groupID), []kafka.TopicPartition{partition(0)})
		w.must(err)
		w.strike("topic created again", 0)
		w.finishWork()
		strike{world: w, lasts: time.Minute}.holds("")
		w.must(kafkaoffsets.Replace(w.t.Context(), cluster, string(groupID), old, func() error { return nil })[partition(0)])
		w.pass(11 * beat) // the owner commits
		strike{world: w}.killAll()
		w.produce(0, 80)
		w.refill()
	}},
	{"a newcomer cannot describe the topic, and gets an added partition", withCoordinator, func(w *world) {
		refusal := w.kafka.Inject(fakekafka.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Err: kerr.LeaderNotAvailable})
		s := w.anyStyle()
		s.commit, s.filter = automatic, false
		w.join(s)
		w.pass(50 * time.Millisecond)
		refusal.Remove()
		for w.strike("growth", 0) {
		}
	}},
}

func TestFindings(t *testing.T) {
	for _, f := range findings {
		t.Run(f.name, func(t *testing.T) {
			for seed := range uint64(3) {
				f.plan.seed = seed
				simulate(t, f.plan, new(tally), f.play)
			}
		})
	}
}

func faultNamed(name string) fault {
	all := allFaults()
	return all[slices.IndexFunc(all, func(f fault) bool { return f.name == name })]
}

// strike injects a fault, and reports whether it found a target.
func (w *world) strike(name string, lasts time.Duration) bool {
	for range 20 {
		if w.inject(faultNamed(name), lasts) {
			return true
		}
	}
	return false
}

// only plays so many faults of a few kinds, each by itself.
func only(faults int, names ...string) func(*world) {
	return func(w *world) {
		for i := 0; i < faults && w.settle(); i++ {
			if !w.strike(pick(w.random, names...), upTo(w.random, 2*sessionTimeout)) {
				w.leave(w.members[0]) // its successor may be a target
				w.refill()
			}
		}
	}
}
