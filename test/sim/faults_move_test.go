package sim

import (
	"context"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/fake/memnet"
	"github.com/zkconsumer/zkconsumer/internal/group/migrate"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

var moveFaults = []fault{{"switch or rollback", 8, func(p plan) bool { return p.moves }, strike.move}}

// move starts the operator's command, and kills it when the fault ends. The
// members must finish the move, or call it off.
func (s strike) move() bool {
	if !s.free("the command") {
		return false
	}
	to := znodes.InKafka
	if phase := s.ledger.presentPhase(); phase == znodes.InKafka || phase.Switching() {
		to = znodes.InZooKeeper
	}
	host := s.network.Host()
	host.SetLatency(s.latency)
	ctx, cancel := context.WithCancel(context.Background())
	s.background.Go(func() { s.notef("the move to %s returns %v", to, s.runMove(ctx, host, to)) })
	s.name, s.lasts = "move to "+string(to), pick(s.random, s.lasts, upTo(s.random, 100*time.Millisecond))
	s.until("the command", func() {
		host.Refuse()
		host.Reset()
		cancel()
	})
	return true
}

func (w *world) runMove(ctx context.Context, host *memnet.Host, to znodes.Phase) error {
	session, err := zksession.Dial(ctx, zksession.Options{Connect: w.zooKeeperAddrs(), Dial: host.Dial})
	if err != nil {
		return err
	}
	defer session.Close()
	cluster := broker.NewCluster(broker.Options{ClientID: "command", Dial: host.Dial}, broker.Seeds(w.kafka.Addrs()...))
	defer cluster.Close()
	_, err = migrate.Group{ID: groupID, ZK: session, Brokers: cluster}.Move(ctx, to, func(znodes.Phase) {})
	return err
}
