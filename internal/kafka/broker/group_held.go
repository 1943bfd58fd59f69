package broker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// PreparingRebalance is the state of a group that waits for its members to join.
const PreparingRebalance = "PreparingRebalance"

// The states in which a coordinator holds back its answer to each request.
var (
	holdsJoin = []string{PreparingRebalance}
	holdsSync = []string{"CompletingRebalance", "AwaitingSync"} // the second is the name before Kafka 1.0
)

// heldSilence is how long an answer may be missing for no reason that shows.
const heldSilence = 8 * time.Second

// awaitHeld makes a request whose answer the coordinator holds back, for up to
// wait, while the group is in one of the given states.
//
// That can take minutes, and looks the same as a connection that has died without
// a word. So the group is watched over another connection, and the request is sent
// again once its state no longer explains the silence. The group may also be
// waiting for this very request, so it is sent again from time to time anyway, ever
// more rarely: the broker keeps the socket of each one that it does not answer.
//
// A newcomer without any id would become a second member by asking twice. It asks
// again only after the whole Timeout, and never while the group has a reason to wait.
func (c *Cluster) awaitHeld(ctx context.Context, m GroupMember, wait time.Duration, states []string, fn func(*Conn) error) error {
	silence, patience := min(heldSilence, c.opts.Timeout), heldSilence
	if m.ID == "" && m.InstanceID == "" {
		silence, patience = c.opts.Timeout, wait
	}
	for deadline := time.Now().Add(wait); ; patience *= 2 {
		watching, stop := context.WithCancel(ctx)
		try, cancel := retry.WithSilenceTimeout(watching, silence)
		var watcher sync.WaitGroup
		watcher.Go(func() {
			for end := time.Now().Add(patience); retry.Sleep(watching, recheckInterval) && time.Now().Before(end); {
				if c.mayHold(watching, m.Group, states) {
					retry.Progress(try)
				}
			}
		})
		err := c.TryCoordinator(try, m.Group, wait, fn)
		silent := try.Err() != nil && watching.Err() == nil
		stop()
		cancel()
		watcher.Wait()
		if err == nil || answered(err) || !silent || time.Now().After(deadline) {
			return err
		}
	}
}

// mayHold reports whether the group is in one of the states, or the coordinator
// will not say.
func (c *Cluster) mayHold(ctx context.Context, group string, states []string) bool {
	info, err := c.DescribeGroup(ctx, group)
	return slices.Contains(states, info.State) || Fatal(err)
}
