package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/fake/memnet"
	"github.com/zkconsumer/zkconsumer/internal/group/assign"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/test/history"
)

var peerFaults = []fault{
	{"JVM peer joins or leaves", 8, themes(jvmPeers), func(s strike) bool {
		if len(s.peers) == 0 || len(s.peers) == 1 && s.random.IntN(3) == 0 {
			return s.hit(s.startPeer().name + " joins")
		}
		return s.onPeer(func(p *peer) {
			s.hits(p.name + " leaves")
			s.stopPeer(p)
		})
	}},
	{"JVM peer killed", 2, themes(jvmPeers), func(s strike) bool {
		return s.onPeer(func(p *peer) {
			s.hits(p.name)
			p.host.Refuse()
			p.host.Reset()
			s.stopPeer(p)
		})
	}},
	{"JVM peer cut off", 4, themes(jvmPeers), func(s strike) bool {
		return s.onPeer(func(p *peer) {
			p.host.Stall()
			s.troubles("")
			s.until(p.name, p.host.Restore)
		})
	}},
}

func (s strike) onPeer(f func(*peer)) bool {
	if len(s.peers) == 0 {
		return false
	}
	p := pick(s.random, s.peers...)
	if !s.free(p.name) {
		return false
	}
	f(p)
	return true
}

// peer is a model of Kafka's JVM consumer, with its faults. It reads offsets
// before it claims, deletes owner nodes whoever holds them, commits with no
// check, and gives up after four tries. It reads the logs without the network.
type peer struct {
	w        *world
	name, id string
	host     *memnet.Host
	running  context.Context
	stop     context.CancelFunc
	// triggered has a value when the group has changed since the last rebalance began.
	triggered chan struct{}

	zk       *zksession.Session
	owned    []int32
	position map[int32]int64
	written  map[int32]int64
}

const (
	peerTries, peerBackoff = 4, 2 * time.Second
	// peerRestart is when its operator notices that it has given up.
	peerRestart = 20 * time.Second
)

func (w *world) startPeer() *peer {
	p := &peer{w: w, name: w.newName("jvm"), host: w.network.Host(), triggered: make(chan struct{}, 1), position: map[int32]int64{}, written: map[int32]int64{}}
	p.id = string(groupID) + "_" + p.name
	p.running, p.stop = context.WithCancel(context.Background())
	p.host.SetLatency(w.latency)
	w.locked(func() { w.history.Peers[p.name] = true })
	w.peers = append(w.peers, p)
	w.background.Go(func() {
		for p.running.Err() == nil {
			p.w.notef("the session of %s ends: %v", p.name, p.serve())
			retry.Sleep(p.running, time.Second)
		}
	})
	return p
}

func (w *world) stopPeer(p *peer) {
	w.peers = slices.DeleteFunc(w.peers, func(other *peer) bool { return other == p })
	p.stop()
}

func (p *peer) trigger() {
	select {
	case p.triggered <- struct{}{}:
	default:
	}
}

// serve is the life of one session.
func (p *peer) serve() (err error) {
	ctx := p.running
	p.zk, err = zksession.Dial(ctx, zksession.Options{Connect: p.w.zooKeeperAddrs(), Dial: p.host.Dial, OnEvent: func(e zksession.Event) {
		if e.Type != zksession.Reconnected {
			p.trigger()
		}
	}})
	if err != nil {
		return err
	}
	defer p.zk.Close()
	registration := fmt.Appendf(nil, `{"version":1,"subscription":{%q:1},"pattern":"static","timestamp":"%d"}`, topic, time.Now().UnixMilli())
	if err := p.zk.Create(ctx, groupID.Member(p.id), registration, zksession.Ephemeral); err != nil {
		return err
	}
	// A commit that the outage held up goes on in the new session, over the
	// successor's offsets. Then the old partitions are forgotten.
	_ = p.commit(ctx)
	clear(p.position)
	p.owned = nil
	p.trigger()
	tick := time.NewTicker(beat)
	defer tick.Stop()
	for {
		select {
		case <-p.triggered:
			p.rebalance(ctx)
		case <-tick.C:
			p.read()
			_ = p.commit(ctx) // the next tick tries again
		case <-p.zk.Done():
			p.read() // it was not told that it was cut off
			return p.zk.Err()
		case <-ctx.Done():
			last, cancel := context.WithTimeout(context.Background(), sessionTimeout)
			defer cancel()
			return p.commit(last)
		}
	}
}

func (p *peer) read() {
	for id, next := range p.position {
		log, _ := p.w.kafka.Messages(partition(id)) // the partition exists
		for _, m := range log[next:] {
			p.w.journal(p.name, history.Event{Kind: history.Handled, Message: history.Message{Partition: id, Offset: m.Offset, Key: string(m.Key), Value: string(m.Value)}})
		}
		p.position[id] = int64(len(log))
	}
}

func (p *peer) commit(ctx context.Context) error {
	for id, offset := range p.position {
		if offset == p.written[id] {
			continue
		}
		path := groupID.Offset(partition(id))
		_, err := p.zk.Set(ctx, path, znodes.EncodeOffset(offset), zksession.AnyVersion)
		if errors.Is(err, zksession.ErrNoNode) {
			err = p.zk.Create(ctx, path, znodes.EncodeOffset(offset), zksession.Persistent)
		}
		if err != nil {
			return err
		}
		p.written[id] = offset
	}
	return nil
}

func (p *peer) rebalance(ctx context.Context) {
	for range peerTries {
		err := p.attempt(ctx)
		if err == nil || p.zk.Err() != nil || !retry.Sleep(ctx, peerBackoff) {
			return
		}
	}
	p.w.notef("%s gives up", p.name)
	p.w.count("JVM peers that gave up")
	time.AfterFunc(peerRestart, p.trigger)
}

func (p *peer) attempt(ctx context.Context) error {
	if err := p.commit(ctx); err != nil {
		return err
	}
	clear(p.position)
	if err := p.release(ctx); err != nil {
		return err
	}
	share, err := p.share(ctx)
	if err != nil {
		return err
	}
	starts := map[int32]int64{}
	for _, id := range share {
		data, _, err := p.zk.Get(ctx, groupID.Offset(partition(id)))
		if p.written[id] = -1; err == nil {
			starts[id], err = znodes.DecodeOffset(data)
			p.written[id] = starts[id]
		}
		if err != nil && !errors.Is(err, zksession.ErrNoNode) {
			return err
		}
	}
	var conflict error
	for _, id := range share {
		conflict = errors.Join(conflict, p.claim(ctx, id))
	}
	if conflict != nil {
		return errors.Join(conflict, p.release(ctx))
	}
	for _, id := range share {
		p.position[id] = starts[id]
	}
	return nil
}

// share reads the group, and watches it.
func (p *peer) share(ctx context.Context) (share []int32, err error) {
	ids, _, err := p.zk.ChildrenW(ctx, groupID.IDs())
	if err != nil {
		return nil, err
	}
	var members []assign.Member
	for _, id := range ids {
		data, _, err := p.zk.Get(ctx, groupID.Member(id))
		if err != nil {
			return nil, err
		}
		registration, err := znodes.DecodeRegistration(data)
		if err != nil {
			return nil, err
		}
		for _, streams := range registration.Streams { // a topic or a pattern, and either means ours
			members = append(members, assign.Member{ID: id, Streams: map[string]int{topic: streams}})
		}
	}
	data, _, err := p.zk.GetW(ctx, znodes.TopicPath(topic))
	if err != nil {
		return nil, err
	}
	node, err := znodes.DecodeTopic(data)
	rule := assign.Rule{Strategy: assign.Strategy(p.w.strategy)}
	for tp := range rule.Assign(members, map[string][]int32{topic: node.Partitions()}).Share(p.id) {
		share = append(share, tp.Partition)
	}
	slices.Sort(share)
	return share, err
}

func (p *peer) claim(ctx context.Context, id int32) error {
	path, thread := groupID.Owner(partition(id)), znodes.ThreadID(p.id, 0)
	err := p.zk.Create(ctx, path, []byte(thread), zksession.Ephemeral)
	if err != nil {
		if holder, _, _ := p.zk.Get(ctx, path); string(holder) != thread {
			return err
		}
	}
	p.owned = append(p.owned, id)
	return nil
}

func (p *peer) release(ctx context.Context) error {
	for len(p.owned) > 0 {
		err := p.zk.Delete(ctx, groupID.Owner(partition(p.owned[0])), zksession.AnyVersion)
		if err != nil && !errors.Is(err, zksession.ErrNoNode) {
			return err
		}
		p.owned = p.owned[1:]
	}
	return nil
}
