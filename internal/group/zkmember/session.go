package zkmember

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// session is one ZooKeeper session and all that dies with it.
type session struct {
	zk    *zksession.Session
	lease *group.Lease
	cache *nodeCache

	mu     sync.Mutex
	claims map[string]*group.Claim // by owner path, while the node is untouched

	// Only the connector's loop touches the rest.
	registration []byte           // what our ids node should hold; nil before it is written, empty once it is out of date
	registered   bool             // that node was seen, and not missed since
	takenSince   time.Time        // when another session was first seen to hold our id
	pausedAt     time.Time        // when pauseForDeleter last ended
	plan         *plan            // nil when it is out of date
	topics       map[string]topic // of the latest plan
	epochRoot    znodes.EpochRoot // completes the fence of a release
	pruned       bool             // deleted topics have left no nodes
	pruneSoon    bool             // a topic has gone since the last attempt
	// leftovers may have an owner node of this session with no claim behind it.
	leftovers map[kafka.TopicPartition]struct{}
}

func dial(ctx context.Context, opts Options) (*session, error) {
	s := &session{
		lease:     group.NewLease(),
		cache:     newNodeCache(),
		claims:    map[string]*group.Claim{},
		leftovers: map[kafka.TopicPartition]struct{}{},
	}
	observer := opts.ZooKeeper.OnEvent
	opts.ZooKeeper.OnEvent = func(event zksession.Event) {
		if observer != nil {
			observer(event)
		}
		if event.Type != zksession.Reconnected {
			// Nobody else has cause to touch our owner node, so any event ends
			// the claim, here and now rather than in the loop's next round.
			if claim := s.untrack(event.Path, nil); claim != nil {
				claim.Lose()
			}
			s.cache.fired(event)
		}
		opts.Events.Wake()
	}
	var err error
	if s.zk, err = zksession.Dial(ctx, opts.ZooKeeper); err != nil {
		s.lease.End()
		return nil, err
	}
	// Peers would keep partitions for a member that registers and can never claim.
	if err := s.zk.RequireWritable(); err != nil {
		s.close()
		return nil, err
	}
	s.cache.zk = s.zk
	return s, nil
}

func (s *session) close() {
	s.lease.End()
	s.zk.Close()
}

func (s *session) track(path string, claim *group.Claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.claims[path] = claim
}

// untrack removes and returns the claim at path; if only is set, just that one.
func (s *session) untrack(path string, only *group.Claim) *group.Claim {
	s.mu.Lock()
	defer s.mu.Unlock()
	claim := s.claims[path]
	if only != nil && claim != only {
		return nil
	}
	delete(s.claims, path)
	return claim
}

func (s *session) untrackAll() []*group.Claim {
	s.mu.Lock()
	defer s.mu.Unlock()
	claims := slices.Collect(maps.Values(s.claims))
	clear(s.claims)
	return claims
}

// held returns the claims whose owner node nobody else has changed.
func (s *session) held() []*group.Claim {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.claims))
}

func (s *session) holds(path string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.claims[path] != nil
}

// deletionPause is the time left to someone who is deleting our nodes.
const deletionPause = 500 * time.Millisecond

// pauseForDeleter comes between an outsider's deletion and its repair. Applications
// delete their whole group to replay it, node by node: a repair at once would
// make that fail, or read an offset that is about to go.
func (s *session) pauseForDeleter(ctx context.Context) {
	if time.Since(s.pausedAt) < deletionPause {
		return
	}
	select {
	case <-time.After(deletionPause):
	case <-s.zk.Done():
	case <-ctx.Done():
	}
	s.pausedAt = time.Now()
}
