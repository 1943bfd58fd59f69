package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/fake/memnet"
	"github.com/zkconsumer/zkconsumer/test/history"
)

// A group stays between these sizes: a join or leave beyond them comes with its opposite.
const minMembers, maxMembers = 2, 3

var memberFaults = []fault{
	{"join", 4, always, func(s strike) bool {
		if len(s.members) >= maxMembers {
			s.onMember(s.leaves)
		}
		s.join(s.anyStyle())
		return true
	}},
	{"leave", 3, always, func(s strike) bool { return s.onMember(s.leaves) && s.refill() }},
	{"restart", 6, func(p plan) bool { return p.static }, func(s strike) bool { return s.onMember(s.restarts) }},
	{"second process with one instance id", 2, func(p plan) bool { return p.static && p.theme != gentle }, func(s strike) bool { return s.onMember(s.doubles) }},
	{"abort", 1, nil, func(s strike) bool { return s.onMember(s.aborts) && s.refill() }},
	{"kill", 3, nil, func(s strike) bool { return s.onMember(s.kills) && s.refill() }},
	{"kill all", 1, nil, func(s strike) bool { return s.killAll() && s.refill() }},
	{"freeze", 3, nil, func(s strike) bool { return s.onMember(s.freezes) }},
	{"znodes deleted", 3, inZooKeeper, func(s strike) bool { return s.onMember(s.evicts) }},

	{"stalled link", 3, nil, onLink((*memnet.Link).Stall, (*memnet.Link).Restore)},
	{"black hole", 2, nil, onLink((*memnet.Link).BlackHole, (*memnet.Link).Restore)},
	{"reset link", 2, nil, onLink(func(l *memnet.Link) { l.Refuse(); l.Reset() }, (*memnet.Link).Restore)},
	{"lost replies", 3, nil, onLink((*memnet.Link).StallReplies, func(l *memnet.Link) { l.Reset(); l.Restore() })},
	{"narrow link", 1, nil, onLink(func(l *memnet.Link) { l.SetRate(2000) }, func(l *memnet.Link) { l.SetRate(0) })},
	{"latency", 2, nil, func(s strike) bool {
		return s.onMember(func(m *member) {
			latency := upTo(s.random, pick(s.random, 100*time.Millisecond, 700*time.Millisecond))
			m.host.SetLatency(latency)
			s.name = fmt.Sprint(s.name, " of ", latency)
			s.holds(m.name)
			s.until(m.name, func() { m.host.SetLatency(s.latency) })
		})
	}},
}

var appFaults = []fault{
	{"hung handler", 2, nil, func(s strike) bool { return s.onMember(func(m *member) { s.hangs(m, &m.handlers) }) }},
	{"hung callback", 2, nil, func(s strike) bool { return s.onMember(func(m *member) { s.hangs(m, &m.callbacks) }) }},
	{"seek", 2, always, func(s strike) bool { return s.onOwned(s.seeks) }},
	{"pause", 2, always, func(s strike) bool { return s.onOwned(s.pauses) }},
}

func inZooKeeper(p plan) bool { return !p.coordinator && p.theme != gentle }

// onMember picks a member that has no fault yet.
func (s strike) onMember(f func(*member)) bool {
	m := pick(s.random, s.members...)
	if !s.free(m.name) {
		return false
	}
	f(m)
	return true
}

// onOwned picks a partition that a member is reading.
func (s strike) onOwned(f func(*member, steerable, connector.PartitionStatus) bool) bool {
	p := s.anyPartition()
	for _, m := range s.members {
		if c, ok := m.current().(steerable); ok {
			owned := c.Status().Partitions
			if i := slices.IndexFunc(owned, func(o connector.PartitionStatus) bool { return o.Partition == p }); i >= 0 {
				return f(m, c, owned[i])
			}
		}
	}
	return false
}

func (w *world) refill() bool {
	for len(w.members) < minMembers {
		w.join(w.anyStyle())
	}
	return true
}

func (s strike) leaves(m *member) {
	s.noteFault(m.name + " leaves")
	s.leave(m)
}

// restarts ends a process, and starts the next with the same settings.
func (s strike) restarts(m *member) {
	if s.theme != gentle && s.random.IntN(2) == 0 {
		s.kills(m)
	} else {
		s.leaves(m)
		for ended := false; !ended; s.pass(50 * time.Millisecond) {
			select {
			case <-m.gone:
				ended = true
			default:
			}
		}
	}
	s.pass(upTo(s.random, pick(s.random, 100*time.Millisecond, sessionTimeout+time.Second)))
	s.join(m.style)
}

// doubles starts a member's next process before the last has ended. The coordinator
// fences whichever joined first, which hears of that only at its next heartbeat.
func (s strike) doubles(m *member) {
	next := s.join(m.style)
	for _, name := range []string{m.name, next.name} {
		s.holds(name)
		s.extend(s.doubledUntil, name, time.Now().Add(s.lasts+aftermath))
	}
	s.until(m.name, func() { s.leave(m) })
	s.until(next.name, func() {})
}

func (s strike) aborts(m *member) {
	s.hits(m.name)
	s.holds(m.name) // it does not wait for a commit that is on its way to Kafka
	m.warn(nil)
	if c, ok := m.current().(*connector.ZookeeperConsumerConnector); ok {
		s.background.Go(c.Abort)
		synctest.Wait()
	}
	s.leave(m)
}

func (s strike) kills(m *member) {
	machine := s.random.IntN(2) == 0
	s.hits(fmt.Sprintf("%s, with its machine: %t", m.name, machine))
	s.kill(m, machine)
}

func (s strike) killAll() bool {
	if slices.ContainsFunc(s.members, func(m *member) bool { return !s.free(m.name) }) {
		return false
	}
	for len(s.members) > 0 {
		s.kills(s.members[0])
	}
	return true
}

// freezes stops what a member can be seen to do. Its timers go on, which they
// would not under SIGSTOP, and its application wakes before its network does.
func (s strike) freezes(m *member) {
	m.host.Stall()
	m.handlers.shut()
	m.callbacks.shut()
	s.holds(m.name)
	s.until(m.name, func() {
		m.handlers.open()
		m.callbacks.open()
		time.Sleep(2 * time.Millisecond)
		m.host.Restore()
	})
}

// evicts deletes a member's nodes while its requests are held up on their way.
// They arrive on a live session, so only the fence can refuse them.
func (s strike) evicts(m *member) {
	m.host.Stall()
	id, registration := string(groupID)+"_"+m.name, s.random.IntN(2) == 0
	s.lasts = upTo(s.random, sessionTimeout/2)
	s.holds(m.name)
	// Kafka has no fence, so only the lease stops a member that never hears of this.
	s.extend(s.heldUntil, m.name, time.Now().Add(sessionTimeout))
	s.until(m.name, m.host.Restore)
	for p := range s.partitions {
		if thread, _ := s.zk.Get(groupID.Owner(partition(p))); strings.HasPrefix(string(thread), id+"-") {
			_ = s.zk.Delete(groupID.Owner(partition(p))) // it may just have gone
		}
	}
	if registration {
		_ = s.zk.Delete(groupID.Member(id))
	}
}

// onLink makes a fault of all of a member's connections, or of those to one server.
func onLink(harm, mend func(*memnet.Link)) func(strike) bool {
	return func(s strike) bool {
		return s.onMember(func(m *member) {
			link := m.host.Link
			if servers := append(s.kafka.Addrs(), strings.Split(s.zooKeeperAddrs(), ",")...); s.random.IntN(2) == 0 {
				i := s.random.IntN(len(servers))
				if s.coordinator {
					i %= brokers
				}
				link, s.name = m.host.To(servers[i]), s.name+" to "+servers[i]
			}
			harm(link)
			s.holds(m.name)
			s.until(m.name, func() { mend(link) })
		})
	}
}

func (s strike) hangs(m *member, g *gate) {
	g.shut()
	s.troubles(m.name)
	s.until(m.name, g.open)
}

func (s strike) seeks(m *member, c steerable, at connector.PartitionStatus) bool {
	first, end, _ := s.kafka.Bounds(partition(at.Partition))
	to := min(max(at.Done+s.random.Int64N(9)-6, first), end)
	// A reader that commits only its batches would not store the new position, and
	// an offset that the application chooses says nothing of the log that it means.
	if m.commit == byReader || at.Done < 0 || s.theme == replaced || s.theme == retention {
		return false
	}
	e := history.Event{Kind: history.Seek, At: s.now(), From: at.Done, Message: history.Message{Partition: at.Partition, Offset: to}}
	if c.Seek(partition(at.Partition), to) != nil {
		return false
	}
	m.journal(e)
	s.hits(fmt.Sprintf("%s, partition %d, to %d", m.name, at.Partition, to))
	return true
}

func (s strike) pauses(m *member, c steerable, at connector.PartitionStatus) bool {
	target, tp := fmt.Sprint("partition ", at.Partition), partition(at.Partition)
	if !s.free(target) || c.Pause(tp) != nil {
		return false
	}
	s.name += " by " + m.name
	s.until(target, func() { _ = c.Resume(tp) }) // it may have left the member
	return true
}
