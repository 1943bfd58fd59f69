package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/test/history"
)

const maxPartitions = 6

var serverFaults = []fault{
	{"leader moved", 2, always, func(s strike) bool {
		p := s.anyPartition()
		return s.kafka.MoveLeader(partition(p)) == nil && s.hit(fmt.Sprint("partition ", p))
	}},
	{"lagging leader", 2, nil, func(s strike) bool {
		p := s.anyPartition()
		return s.kafka.MoveLeaderLagging(partition(p), 1+s.random.Int64N(4), min(s.lasts, 3*time.Second)) == nil && s.hit(fmt.Sprint("partition ", p))
	}},
	{"broker restart", 3, nil, func(s strike) bool { return s.onBroker(s.kafka.StopBroker) }},
	{"broker deposed", 2, nil, func(s strike) bool {
		return s.onBroker(func(id int32) error {
			believed := time.Now()
			if s.free(fmt.Sprint("broker ", brokers+1-id)) { // or it knows of no other to wait for
				believed = believed.Add(2 * time.Second)
			}
			s.locked(func() {
				s.depositions = append(s.depositions, [2]time.Time{believed, time.Now().Add(s.lasts + 2*sessionTimeout)})
			})
			return s.kafka.DeposeBroker(id)
		})
	}},
	{"broker out of reach", 2, nil, func(s strike) bool {
		i := s.random.IntN(brokers)
		target, link := fmt.Sprint("broker ", i+1), s.network.To(s.kafka.Addrs()[i])
		if !s.free(target) {
			return false
		}
		pick(s.random, link.Stall, link.BlackHole)()
		s.holds("")
		s.until(target, link.Restore)
		return true
	}},
	{"requests refused", 3, nil, strike.refuseRequests},
	{"coordinator moved", 3, usesKafkaOffsets, func(s strike) bool {
		s.lasts = min(s.lasts, sessionTimeout)
		if s.kafka.MoveCoordinator(s.lasts) != nil {
			return false
		}
		s.troubles("")
		s.until("the coordinator", func() {})
		return true
	}},

	{"ZooKeeper restart", 2, inZooKeeper, func(s strike) bool {
		if !s.free("the ensemble") {
			return false
		}
		s.zk.Suspend()
		s.troubles("")
		s.until("the ensemble", s.zk.Resume)
		return true
	}},
	{"offset nodes read-only", 1, inZooKeeper, func(s strike) bool {
		if !s.free("the offset nodes") {
			return false
		}
		s.zk.RefuseWrites(func(path string) bool { return strings.HasPrefix(path, groupID.TopicOffsets(topic)) })
		s.troubles("")
		s.until("the offset nodes", func() { s.zk.RefuseWrites(nil) })
		return true
	}},
	{"follower isolated", 3, inZooKeeper, func(s strike) bool { return s.isolate(s.random.IntN(len(s.followers))) }},
	{"follower isolated after a stall", 2, inZooKeeper, strike.stallThenIsolate},
}

var logFaults = []fault{
	{"growth", 1, always, strike.grow},
	{"growth with all members dead", 1, nil, func(s strike) bool {
		return s.partitions < maxPartitions && s.killAll() && s.grow() && s.refill()
	}},
	{"corrupt message", 1, themes(plain), func(s strike) bool {
		p := s.anyPartition()
		target, end := fmt.Sprint("the log of ", p), s.logEnd(p)
		if !s.free(target) {
			return false
		}
		s.troubles("")
		s.produce(p, 2)
		s.must(s.kafka.Corrupt(partition(p), end))
		s.until(target, func() { s.must(s.kafka.Repair(partition(p), end)) })
		return true
	}},
	{"retention", 8, themes(retention), strike.trim},
	{"truncation", 6, themes(replaced), strike.truncate},
	{"topic created again", 3, themes(replaced), strike.recreate},
	{"offsets expired", 3, func(p plan) bool { return p.theme == expiry && usesKafkaOffsets(p) }, strike.expireOffsets},
}

func themes(these ...theme) func(plan) bool {
	return func(p plan) bool { return slices.Contains(these, p.theme) }
}

func usesKafkaOffsets(p plan) bool {
	return (p.moves || p.storage != znodes.ZooKeeperStorage) && p.theme != gentle
}

// hit is hits for the end of a condition.
func (s strike) hit(target string) bool {
	s.hits(target)
	return true
}

func (s strike) onBroker(harm func(id int32) error) bool {
	id := 1 + s.random.Int32N(brokers)
	target := fmt.Sprint("broker ", id)
	if !s.free(target) {
		return false
	}
	s.must(harm(id))
	s.troubles("")
	s.until(target, func() { s.must(s.kafka.StartBroker(id)) })
	return true
}

// refuseRequests has the brokers answer one kind of request with an error that passes.
func (s strike) refuseRequests() bool {
	key, errs := kmsg.Fetch, []*kerr.Error{kerr.NotLeaderForPartition, kerr.KafkaStorageError, kerr.UnknownTopicOrPartition, kerr.UnknownServerError}
	switch s.random.IntN(4) {
	case 0:
		key = pick(s.random, kmsg.ListOffsets, kmsg.OffsetForLeaderEpoch)
	case 1:
		key, errs = kmsg.Metadata, []*kerr.Error{kerr.LeaderNotAvailable}
	case 2:
		if usesKafkaOffsets(s.plan) {
			key = pick(s.random, kmsg.OffsetCommit, kmsg.OffsetFetch, kmsg.FindCoordinator, kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup)
			errs = []*kerr.Error{kerr.CoordinatorNotAvailable, kerr.NotCoordinator, kerr.UnknownServerError}
		}
	}
	if !s.free(key.Name()) {
		return false
	}
	err := pick(s.random, errs...)
	s.name += " with " + err.Message
	s.troubles("")
	s.until(key.Name(), s.kafka.Inject(fakekafka.Fault{Keys: []kmsg.Key{key}, Err: err}).Remove)
	return true
}

// isolate lasts at most syncLimit, five ticks, after which a real follower gives up.
func (s strike) isolate(i int) bool {
	target := fmt.Sprint("follower ", s.followers[i].Addr())
	if !s.free(target) {
		return false
	}
	s.followers[i].Isolate()
	s.lasts = min(s.lasts, 5*zkTick)
	s.troubles("")
	s.until(target, s.followers[i].Rejoin)
	return true
}

// stallThenIsolate is the worst case for a lease: a request is answered after a
// long silence, and the leader never counts it as a sign of life.
func (s strike) stallThenIsolate() bool {
	m := pick(s.random, s.members...)
	link := s.zk.LinkOf(s.zk.Owner(groupID.Member(string(groupID) + "_" + m.name)))
	for i, f := range s.followers {
		if f.Link != link || !s.free(m.name) {
			continue
		}
		stall := s
		stall.name, stall.lasts = "stall before the isolation", sessionTimeout/3+upTo(s.random, sessionTimeout/3)
		m.host.Stall()
		stall.holds(m.name)
		stall.until(m.name, m.host.Restore)
		s.pass(stall.lasts + 20*time.Millisecond + upTo(s.random, 100*time.Millisecond))
		// A successor needs messages that the member can still reach.
		for p := range s.partitions {
			s.produce(p, 1)
		}
		s.lasts = sessionTimeout + zkTick
		return s.isolate(i)
	}
	return false
}

func (s strike) grow() bool {
	if s.partitions == maxPartitions {
		return false
	}
	s.partitions++
	s.must(s.kafka.GrowTopic(topic, int(s.partitions)))
	s.produce(s.partitions-1, 2)
	return s.hit(fmt.Sprint("partition ", s.partitions-1))
}

// trim deletes messages, some of which nobody can have read.
func (s strike) trim() bool {
	p := s.anyPartition()
	if s.ledger.offset(p) < 0 {
		return false // with no position, there is nothing to report
	}
	s.produce(p, 2)
	before := s.logEnd(p)
	s.dropped(history.Drop{Partition: p, Offset: before})
	s.must(s.kafka.TruncateBefore(partition(p), before))
	s.produce(p, 2)
	s.troubles("")
	return s.hit(fmt.Sprintf("partition %d, below %d", p, before))
}

// truncate replaces the tail of a log by a shorter or a longer one.
func (s strike) truncate() bool {
	p := s.anyPartition()
	from := max(s.logEnd(p)-1-s.random.Int64N(6), 0)
	s.must(s.kafka.TruncateFrom(partition(p), from))
	from = s.logEnd(p)
	s.dropped(history.Drop{Partition: p, Replaced: true, Offset: from})
	s.troubles("")
	s.hits(fmt.Sprintf("partition %d, from %d", p, from))
	s.refillLogs(kerr.NotLeaderForPartition, p)
	return true
}

func (s strike) recreate() bool {
	// Kafka deletes the offsets with the topic. Without ZooKeeper only the members'
	// memory then tells the group from a new one, so under largest they must live to commit.
	fragile := s.coordinator && s.reset == "largest"
	if fragile && (len(s.mends) > 0 || !s.settle()) {
		return false
	}
	if s.replaceTopic(); fragile {
		s.changed = time.Now()
		s.finishWork()
	}
	return true
}

func (s strike) replaceTopic() {
	s.troubles("")
	s.hits(topic)
	for p := range s.partitions {
		s.dropped(history.Drop{Partition: p, Replaced: true})
	}
	s.must(s.kafka.RecreateTopic(topic, int(s.partitions)))
	if len(s.kafka.Offsets(string(groupID))) == 0 {
		s.ledger.forgetKafka()
	}
	s.refillLogs(kerr.UnknownTopicOrPartition, s.kafka.Partitions(topic)...)
}

// refillLogs writes to logs that have just been cut. Real brokers need an election
// first, and refuse fetches meanwhile. Before Fetch version 13 a member relies on that.
func (s strike) refillLogs(err *kerr.Error, partitions ...int32) {
	refusal := s.kafka.Inject(fakekafka.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: topic, Partitions: partitions, Err: err})
	time.Sleep(300 * time.Millisecond)
	for _, p := range partitions {
		for range s.random.IntN(5) {
			s.produce(p, 3)
		}
	}
	refusal.Remove()
}

// expireOffsets stops the group for longer than Kafka keeps its offsets.
func (s strike) expireOffsets() bool {
	// Under largest, a group that has left no trace anywhere cannot be told from a new one.
	if len(s.mends) > 0 || s.coordinator && s.reset == "largest" {
		return false
	}
	for len(s.members) > 0 {
		s.leaves(s.members[0])
	}
	s.background.Wait()
	s.pass(2 * sessionTimeout)
	s.kafka.ExpireOffsets(string(groupID))
	s.ledger.forgetKafka()
	return s.hit(string(groupID)) && s.refill()
}

// checkReset fails the run if nothing has happened to the log or the offsets. A
// member that hears only from a deposed broker cannot tell its short log from a
// truncated one. It may go back, once it has waited for another.
func (w *world) checkReset(m *member, reset *connector.OffsetResetError) {
	var cause bool
	w.locked(func() {
		misled := func(d [2]time.Time) bool {
			return time.Since(d[0]) >= 0 && time.Since(d[1]) < 0
		}
		cause = reset.To < reset.From && slices.ContainsFunc(w.depositions, misled) ||
			slices.ContainsFunc(w.history.Drops, func(d history.Drop) bool { return d.Partition == reset.Partition }) ||
			slices.ContainsFunc(w.notes, func(n note) bool { return n.fault && strings.HasPrefix(n.text, "offsets expired") })
	})
	if !cause {
		w.failf("%s reset partition %d from %d to %d, and the log is whole", m.name, reset.Partition, reset.From, reset.To)
	}
}
