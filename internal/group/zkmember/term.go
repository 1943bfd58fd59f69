package zkmember

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

// term is one session and all that dies with it.
type term struct {
	zk     *zksession.Session
	lease  *group.Lease
	mirror *mirror

	mu     sync.Mutex
	claims map[string]*group.Claim // by owner path, while the node is untouched

	// Only the connector's loop touches the rest.
	registration []byte    // what our ids node should hold; nil before it is written
	registered   bool      // that node was seen, and not missed since
	takenSince   time.Time // when another session was first seen to hold our id
	stoodBack    time.Time // when standBack last ended
	plan         *plan
	// strays may have an owner node of this session with no claim behind it.
	strays map[kafka.TopicPartition]struct{}
}

func dial(ctx context.Context, opts Options) (*term, error) {
	t := &term{
		lease:  group.NewLease(),
		mirror: newMirror(),
		claims: map[string]*group.Claim{},
		strays: map[kafka.TopicPartition]struct{}{},
	}
	observer := opts.ZooKeeper.OnEvent
	opts.ZooKeeper.OnEvent = func(event zksession.Event) {
		if observer != nil {
			observer(event)
		}
		if event.Type != zksession.Reconnected {
			// Nobody else has cause to touch our owner node, so any event ends
			// the claim, here and now rather than in the loop's next round.
			if claim := t.untrack(event.Path, nil); claim != nil {
				claim.Lose()
			}
			t.mirror.fired(event)
		}
		opts.Events.Wake()
	}
	var err error
	if t.zk, err = zksession.Dial(ctx, opts.ZooKeeper); err != nil {
		t.lease.End()
		return nil, err
	}
	t.mirror.zk = t.zk
	return t, nil
}

func (t *term) track(path string, claim *group.Claim) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.claims[path] = claim
}

// untrack removes and returns the claim at path; if only is set, just that one.
func (t *term) untrack(path string, only *group.Claim) *group.Claim {
	t.mu.Lock()
	defer t.mu.Unlock()
	claim := t.claims[path]
	if only != nil && claim != only {
		return nil
	}
	delete(t.claims, path)
	return claim
}

func (t *term) untrackAll() []*group.Claim {
	t.mu.Lock()
	defer t.mu.Unlock()
	claims := slices.Collect(maps.Values(t.claims))
	clear(t.claims)
	return claims
}

func (t *term) holds(path string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.claims[path] != nil
}

// deletionPause is the time left to someone who is deleting our nodes.
const deletionPause = 500 * time.Millisecond

// standBack comes between an outsider's deletion and its repair. Applications
// delete their whole group to replay it, node by node: a repair at once would
// make that fail, or read an offset that is about to go.
func (t *term) standBack(ctx context.Context) {
	if time.Since(t.stoodBack) < deletionPause {
		return
	}
	select {
	case <-time.After(deletionPause):
	case <-t.zk.Done():
	case <-ctx.Done():
	}
	t.stoodBack = time.Now()
}

// renew keeps the lease running until ctx or the session ends.
//
// Only a request that the quorum commits proves that the session lives: a
// follower that is cut off from its leader goes on answering reads and pings.
// A multi is such a request even if it only checks, and even if the check fails.
//
// The leader may not yet have counted this request as a sign of life, only the
// one before, a fifth of the timeout earlier. So it expires the session no
// sooner than four fifths of the timeout from the sending. The lease takes two
// thirds, and leaves the rest for clocks that run at different speeds.
func (t *term) renew(ctx context.Context, path string) {
	for {
		sent := time.Now()
		_, err := t.zk.Multi(ctx, zksession.CheckOp(path, zksession.AnyVersion))
		timeout := t.zk.Timeout() // each server of an ensemble may grant another
		pause := timeout / 50
		if err == nil || errors.Is(err, zksession.ErrNoNode) || errors.Is(err, zksession.ErrNoAuth) {
			t.lease.Renew(sent.Add(timeout * 2 / 3))
			pause = time.Until(sent.Add(timeout / 5))
		}
		select {
		case <-time.After(pause):
		case <-t.zk.Done():
			return
		case <-ctx.Done():
			return
		}
	}
}
