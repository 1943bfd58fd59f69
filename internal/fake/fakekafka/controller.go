package fakekafka

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

const (
	noLeader = -1
	noEpoch  = -1
)

// inSync returns a partition's live replicas.
func (c *Cluster) inSync(p *partition) []int32 {
	return slices.DeleteFunc(append([]int32{}, p.replicas...), func(id int32) bool {
		return id < 1 || int(id) > len(c.brokers) || !c.brokers[id-1].live()
	})
}

// elect keeps the leader if it is in sync, else takes the first replica that is.
func (c *Cluster) elect(p *partition) error {
	leader, isr := p.leader, c.inSync(p)
	if len(isr) == 0 {
		leader = noLeader
	} else if !slices.Contains(isr, leader) {
		leader = isr[0]
	}
	if p.epoch != noEpoch && leader == p.leader && slices.Equal(isr, p.isr) {
		return nil
	}
	p.isr = isr
	return c.beginEpoch(p, leader)
}

// beginEpoch raises the leader epoch, under the same leader or another.
func (c *Cluster) beginEpoch(p *partition, leader int32) error {
	p.leader, p.lagging = leader, false
	p.epoch++
	p.epochs = slices.DeleteFunc(p.epochs, func(e epochStart) bool { return e.offset >= p.end })
	p.epochs = append(p.epochs, epochStart{p.epoch, p.end})
	c.wakeFetches(p)
	if p.name == offsetsPartition {
		c.handOverGroups(leader, c.opts.LoadTime)
	}
	return c.zk.Put(znodes.PartitionStatePath(p.name),
		fmt.Appendf(nil, `{"controller_epoch":1,"leader":%d,"version":1,"leader_epoch":%d,"isr":%s}`,
			leader, p.epoch, strings.ReplaceAll(fmt.Sprint(p.isr), " ", ",")))
}

func (c *Cluster) electTopic(t *topic) (err error) {
	for _, id := range t.ids() {
		err = errors.Join(err, c.elect(t.partitions[id]))
	}
	return err
}

func (c *Cluster) electAll() (err error) {
	for _, name := range slices.Sorted(maps.Keys(c.topics)) {
		err = errors.Join(err, c.electTopic(c.topics[name]))
	}
	return err
}

// Leader returns the id of a partition's leader, or -1 if it has none.
func (c *Cluster) Leader(tp kafka.TopicPartition) (id int32, err error) {
	err = c.with(tp, func(p *partition) error {
		id = p.leader
		return nil
	})
	return id, err
}

func (p *partition) nextLeader() (int32, error) {
	if len(p.isr) < 2 {
		return 0, fmt.Errorf("partition %s has no other running replica to lead it", p.name)
	}
	return p.isr[(slices.Index(p.isr, p.leader)+1)%len(p.isr)], nil
}

// MoveLeader hands a partition to its next running replica.
func (c *Cluster) MoveLeader(tp kafka.TopicPartition) error { return c.MoveLeaderLagging(tp, 0, 0) }

// MoveLeaderLagging is MoveLeader to a replica that has the whole log, but has
// not heard that its last few offsets are committed. For the given time, or until
// the next election, its high watermark stays that far behind.
func (c *Cluster) MoveLeaderLagging(tp kafka.TopicPartition, behind int64, lasts time.Duration) error {
	return c.with(tp, func(p *partition) error {
		leader, err := p.nextLeader()
		if err != nil {
			return err
		}
		if err := c.beginEpoch(p, leader); err != nil || behind <= 0 {
			return err
		}
		p.lagging, p.watermark = true, p.batchStart(max(p.first, p.end-behind))
		epoch := p.epoch
		c.after(lasts, func() {
			if p.epoch == epoch {
				p.lagging = false
				c.wakeFetches(p)
			}
		})
		return nil
	})
}
