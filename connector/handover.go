package connector

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// The steps of a change of owner, all on the loop's goroutine. A partition
// comes by claim and open, and goes by handOver or lose.

func (c *ZookeeperConsumerConnector) claim(want group.Assignment) error {
	if len(want) == 0 {
		return nil
	}
	ctx, cancel := c.step()
	defer cancel()
	won, err := c.backend.membership.Claim(ctx, want)
	for _, claim := range won {
		c.claims[claim.TopicPartition] = claim
	}
	return err
}

// open starts reading the claims that are not being read. Their offsets are
// read only now, when the last owner can no longer commit. One whose offset
// cannot be read waits for the next round, and holds up no other.
func (c *ZookeeperConsumerConnector) open() error {
	unread := c.claims.where(func(claim *group.Claim) bool {
		return !claim.Lost() && c.holdings.get(claim.TopicPartition) == nil
	})
	if len(unread) == 0 {
		return nil
	}
	partitions := make([]kafka.TopicPartition, len(unread))
	for i, claim := range unread {
		partitions[i] = claim.TopicPartition
	}
	ctx, cancel := c.step()
	stored := c.backend.store.Read(ctx, partitions)
	cancel()
	offsets, failure := group.Offsets(stored)

	var opened []*holding
	set := c.streamSet()
	for _, claim := range unread {
		if stored[claim.TopicPartition].Err != nil {
			continue
		}
		offset, found := offsets[claim.TopicPartition]
		if !found {
			offset = noOffset
		}
		q, err := set.route(claim)
		if err != nil {
			failure = errors.Join(failure, err)
			continue
		}
		h := &holding{Partition: q.Add(claim, c.startingOffset(claim, offset))}
		h.stored = h.At(offset)
		c.holdings.add(h)
		c.measurePartition(h.Partition)
		opened = append(opened, h)
	}
	if len(opened) > 0 {
		c.log.Info("partitions assigned", "partitions", kafka.Brief(partitionsOf(opened)))
		c.listener.assigned(c.running, partitionsOf(opened))
	}
	for _, h := range opened {
		h.Open()
	}
	return failure
}

// noOffset stands for a partition of which the store has nothing.
const noOffset = -1

func (c *ZookeeperConsumerConnector) startingOffset(claim *group.Claim, stored int64) int64 {
	switch {
	case stored >= 0:
		return stored
	case claim.Added:
		return kafka.Earliest
	default:
		return c.settings.ResetTo
	}
}

// handOver gives claims up so that nothing repeats.
func (c *ZookeeperConsumerConnector) handOver(leaving []*group.Claim, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(c.patient, timeout)
	defer cancel()
	if err := c.finish(ctx, leaving); err != nil {
		c.reporter.report(err)
	}
	return c.release(leaving)
}

// finish stops delivery, waits for messages in hand until ctx ends, and commits.
func (c *ZookeeperConsumerConnector) finish(ctx context.Context, leaving []*group.Claim) error {
	held := c.holdings.of(leaving)
	for _, h := range held {
		h.Stop()
	}
	var unfinished []*holding
	for _, h := range held {
		if !h.Wait(ctx) && !h.Claim().Lost() {
			unfinished = append(unfinished, h)
		}
		h.Freeze()
	}
	if len(unfinished) > 0 && !c.aborted.Load() {
		c.reporter.report(fmt.Errorf("messages of %v were not finished in time for the handover (rebalance.release.timeout.ms, or the context of Shutdown); they will be delivered again",
			kafka.Brief(partitionsOf(unfinished))))
	}
	var kept, lost []*holding
	for _, h := range held {
		if h.Claim().Lost() {
			lost = append(lost, h)
		} else {
			kept = append(kept, h)
		}
	}
	c.announceLost(lost)
	if len(kept) == 0 {
		return nil
	}
	c.log.Info("partitions revoked", "partitions", kafka.Brief(partitionsOf(kept)))
	c.listener.revoked(partitionsOf(kept))
	ctx, cancel := context.WithTimeout(context.Background(), stepTimeout)
	defer cancel()
	if !c.settings.AutoCommit {
		c.committer.await(ctx)
		return nil
	}
	return c.committer.automatic(ctx, kept, everyChange)
}

// lose drops claims that have already ended, with no wait and no commit.
func (c *ZookeeperConsumerConnector) lose(lost []*group.Claim) error {
	held := c.holdings.of(lost)
	for _, h := range held {
		h.Freeze()
	}
	c.announceLost(held)
	return c.release(lost)
}

func (c *ZookeeperConsumerConnector) announceLost(lost []*holding) {
	if len(lost) > 0 {
		c.log.Info("partitions lost", "partitions", kafka.Brief(partitionsOf(lost)))
		c.listener.lost(c.running, partitionsOf(lost))
	}
}

func (c *ZookeeperConsumerConnector) release(leaving []*group.Claim) error {
	c.forget(leaving)
	ctx, cancel := c.step()
	defer cancel()
	return c.backend.membership.Release(ctx, leaving)
}

func (c *ZookeeperConsumerConnector) forget(leaving []*group.Claim) {
	for _, claim := range leaving {
		claim.Lose()
		delete(c.claims, claim.TopicPartition)
		if h := c.holdings.get(claim.TopicPartition); h != nil {
			h.Remove()
			c.holdings.remove(claim.TopicPartition)
			c.meters.RemovePartition(claim.TopicPartition)
		}
	}
}
