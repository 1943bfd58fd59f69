//go:build unix

package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/fake/faultproxy"
	"github.com/zkconsumer/zkconsumer/test/history"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

// sessionTimeout is the members' session timeout.
const sessionTimeout = 2 * time.Second

var silence = fault[*group]{"silent link", 3, (*group).silenceMember}

// memberFaults and brokerFaults suit any backend.
var (
	memberFaults = []fault[*group]{
		{"join", 4, (*group).addMember},
		{"leave", 4, (*group).removeMember},
		{"kill -9", 4, (*group).killMember},
		{"SIGSTOP", 4, (*group).freezeMember},
		silence,
		{"reset link", 2, (*group).resetLinks},
		{"lost replies", 2, (*group).loseReplies},
		{"growth", 1, (*group).grow},
		{"growth with all members dead", 1, (*group).growUnwatched},
	}
	brokerFaults = []fault[*servers]{
		{"broker restart", 2, (*servers).restartBroker},
		{"broker kill -9", 1, (*servers).killBroker},
		{"broker link cut", 2, (*servers).cutBroker},
	}
)

// A group stays between these sizes: a join or leave beyond them comes with its opposite.
const minMembers, maxMembers = 2, 4

func (g *group) addMember(ctx context.Context) error {
	if len(g.live) < maxMembers {
		return g.join()
	}
	leaver := g.drop(g.pick())
	return errors.Join(g.join(), leaver.leave(ctx))
}

func (g *group) removeMember(ctx context.Context) error {
	if err := g.drop(g.pick()).leave(ctx); err != nil || len(g.live) >= minMembers {
		return err
	}
	return g.join()
}

// victim picks a member and waits until it is in the group.
func (g *group) victim(ctx context.Context) (*member, error) {
	m := g.pick()
	return m, g.awaitListed(ctx, m, true)
}

func (g *group) killMember(ctx context.Context) error {
	m, err := g.victim(ctx)
	if err != nil {
		return err
	}
	g.drop(m).kill()
	return g.join()
}

// freezeMember stops a member until the servers have given it up.
func (g *group) freezeMember(ctx context.Context) error {
	m, err := g.victim(ctx)
	if err != nil {
		return err
	}
	from := time.Now()
	err = errors.Join(m.cmd.Process.Signal(syscall.SIGSTOP), g.awaitListed(ctx, m, false))
	pause(ctx, g.random, 500*time.Millisecond)
	g.record.Freezes = append(g.record.Freezes, history.Freeze{Member: m.name, From: from, To: time.Now()})
	return errors.Join(err, m.cmd.Process.Signal(syscall.SIGCONT))
}

// silenceMember cuts a member off from its group without telling it, until its
// successors have been at work for a while.
func (g *group) silenceMember(ctx context.Context) error {
	m, err := g.victim(ctx)
	if err != nil {
		return err
	}
	m.eachLink((*faultproxy.Proxy).BlackHole)
	defer m.eachLink((*faultproxy.Proxy).Restore)
	err = g.awaitListed(ctx, m, false)
	hold(ctx, 500*time.Millisecond)
	return err
}

// resetLinks closes a member's connections, for more or less than a session lasts.
func (g *group) resetLinks(ctx context.Context) error {
	m, err := g.victim(ctx)
	m.eachLink((*faultproxy.Proxy).Cut)
	pause(ctx, g.random, sessionTimeout*3/2)
	m.eachLink((*faultproxy.Proxy).Restore)
	return err
}

// loseReplies leaves a member unsure of its writes, while the group changes.
func (g *group) loseReplies(ctx context.Context) error {
	if err := g.addMember(ctx); err != nil {
		return err
	}
	m, err := g.victim(ctx)
	if err != nil {
		return err
	}
	pause(ctx, g.random, 20*time.Millisecond)
	m.eachLink((*faultproxy.Proxy).DropReplies)
	pause(ctx, g.random, sessionTimeout/2)
	m.eachLink((*faultproxy.Proxy).Restore)
	return nil
}

func (g *group) grow(ctx context.Context) error {
	g.brokersUp.RLock()
	defer g.brokersUp.RUnlock()
	if err := g.cluster.GrowTopic(ctx, g.name, g.partitions+1); err != nil {
		return err
	}
	g.partitions++
	g.load.Grow(g.partitions)
	return await(ctx, func() error {
		if g.load.End(int32(g.partitions-1)) == 0 {
			return errors.New("the new partition has no messages")
		}
		return nil
	})
}

// growUnwatched makes sure that a new partition has messages before any member
// sees it, which under largest they must not skip.
func (g *group) growUnwatched(ctx context.Context) error {
	for len(g.live) > 0 {
		g.drop(g.live[0]).kill()
	}
	return errors.Join(g.grow(ctx), g.join(), g.join(), g.join())
}

// servers is the target of faults that strike all groups. One server fault
// runs at a time, so the brokers never have cause to lose a message.
type servers struct {
	*run
	random *rand.Rand
	groups []*group // only their names may be read
}

// withBroker gives f a broker whose partitions all have a replica in sync.
func (s *servers) withBroker(ctx context.Context, f func(*realcluster.Broker) error) error {
	s.brokersUp.Lock()
	defer s.brokersUp.Unlock()
	for _, g := range s.groups {
		if err := s.cluster.WaitInSync(ctx, g.name); err != nil {
			return err
		}
	}
	if s.cluster.Brokers[0].Switch != nil { // the groups are kept by a broker
		if err := s.cluster.WaitCoordinator(ctx); err != nil {
			return err
		}
	}
	brokers := s.cluster.Brokers
	if s.cluster.ZooKeeper == nil {
		brokers = brokers[1:] // the first is the only controller
	}
	b := brokers[s.random.IntN(len(brokers))]
	if err := f(b); err != nil {
		return fmt.Errorf("broker %d: %w", b.ID, err)
	}
	return nil
}

func (s *servers) restartBroker(ctx context.Context) error {
	return s.withBroker(ctx, func(b *realcluster.Broker) error { return b.Restart(ctx) })
}

func (s *servers) killBroker(ctx context.Context) error {
	return s.withBroker(ctx, func(b *realcluster.Broker) error {
		b.Kill()
		return b.Start(ctx)
	})
}

func (s *servers) cutBroker(ctx context.Context) error {
	return s.withBroker(ctx, func(b *realcluster.Broker) error {
		b.Proxy.Cut()
		pause(ctx, s.random, 2*time.Second)
		b.Proxy.Restore()
		return nil
	})
}
