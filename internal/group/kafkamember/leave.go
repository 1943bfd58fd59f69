package kafkamember

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

const (
	// leaveTimeout is short because the session's expiry does the same job.
	leaveTimeout = 5 * time.Second
	// goodbyeWait is how long a Join that has failed waits for the goodbye.
	goodbyeWait = time.Second
)

var errNameless = errors.New("the coordinator had not yet given this member an id, so it may keep its place for one session")

// sayGoodbye takes a member that has stopped out of the group. If that fails it
// keeps its id, so that a later Join gets the same place and not a second one.
func (m *Member) sayGoodbye(d *driver) {
	m.mu.Lock()
	id, leaves := m.state.id.ID, d.leaves
	m.mu.Unlock()
	if id == "" || !leaves {
		return
	}
	ctx, cancel := context.WithTimeout(d.lingering, leaveTimeout)
	defer cancel()
	if d.goodbyeErr = m.cluster.LeaveGroup(ctx, m.opts.GroupID, id); d.goodbyeErr == nil {
		m.update(func(time.Time) { m.state.id.ID = "" })
	}
}

// awaitGoodbye returns when the background work of a member that has stopped is over.
func (m *Member) awaitGoodbye(ctx context.Context) error {
	d := m.driver
	if d == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, d.abandon)()
	<-d.done
	if m.driver = nil; d.goodbyeErr == nil {
		return nil
	}
	return fmt.Errorf("leave group %q: %w", m.opts.GroupID, errors.Join(context.Cause(ctx), d.goodbyeErr))
}

// joinAsNewcomer is JoinGroup for a member without an id. Hanging up does not
// take the request back, and leaving takes an id. So if ctx ends, it goes on
// until it has the id, and returns that.
//
// From Kafka 2.2 on the id comes at once. Before, it comes only when the
// rebalance is over, by which time the member has been given partitions. But the
// coordinator lists it meanwhile, among the members that were not there before.
func (m *Member) joinAsNewcomer(ctx context.Context, d *driver, req broker.JoinRequest, features broker.GroupFeatures) (broker.Joined, error) {
	var before broker.GroupInfo
	searches := !features.NamesFirst
	if searches {
		var err error
		before, err = m.cluster.DescribeGroup(ctx, m.opts.GroupID)
		searches = err == nil
	}
	if ctx.Err() != nil {
		return broker.Joined{}, context.Cause(ctx)
	}
	pending, hangUp := context.WithCancel(d.lingering)
	var (
		searcher sync.WaitGroup
		found    string
	)
	searcher.Go(func() {
		select {
		case <-pending.Done():
		case <-ctx.Done():
			if searches {
				if found = m.findOwnID(pending, before); found != "" {
					hangUp()
				}
			}
		}
	})
	joined, err := m.cluster.JoinGroup(pending, req)
	hangUp()
	searcher.Wait()
	if joined.MemberID == "" {
		if joined.MemberID = found; found == "" && d.lingering.Err() != nil {
			d.goodbyeErr = errNameless
		}
	}
	return joined, err
}

// findOwnID returns the one member with our client id that has arrived since
// before, or "" if there are several: they cannot be told apart.
func (m *Member) findOwnID(ctx context.Context, before broker.GroupInfo) string {
	for backoff := (retry.Backoff{}); ; {
		now, err := m.cluster.DescribeGroup(ctx, m.opts.GroupID)
		arrivals := slices.DeleteFunc(now.Members, func(member broker.MemberInfo) bool {
			return member.ClientID != m.cluster.ClientID() ||
				slices.ContainsFunc(before.Members, func(old broker.MemberInfo) bool { return old.ID == member.ID })
		})
		if err == nil && len(arrivals) == 1 && now.State == broker.PreparingRebalance {
			return arrivals[0].ID
		}
		if len(arrivals) > 1 || !backoff.Wait(ctx) {
			return ""
		}
	}
}
