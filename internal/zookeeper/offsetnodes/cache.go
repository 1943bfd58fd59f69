package offsetnodes

import (
	"context"
	"maps"
	"sync"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// cache is what one session last saw of a group's nodes. It only saves requests:
// a write that relies on something out of date is refused, and is tried again.
type cache struct {
	session *zksession.Session
	group   znodes.Group

	mu      sync.Mutex
	entries map[kafka.TopicPartition]entry
	limit   int // the number of entries at which those of ended claims are dropped
	root    *znodes.EpochRoot
}

type entry struct {
	hasOffset, hasLandmark bool
	// record holds for the offset that the transaction written wrote, if that is not zero.
	written int64
	record  record
	claim   *group.Claim // that last committed
}

const minLimit = 1024

func newCache(s *zksession.Session, g znodes.Group) *cache {
	return &cache{session: s, group: g, entries: map[kafka.TopicPartition]entry{}, limit: minLimit}
}

func (c *cache) get(tp kafka.TopicPartition) (entry, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.entries[tp]
	return e, ok
}

func (c *cache) put(tp kafka.TopicPartition, e entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries[tp] = e
	if len(c.entries) > c.limit {
		maps.DeleteFunc(c.entries, func(_ kafka.TopicPartition, e entry) bool { return e.claim != nil && e.claim.Lost() })
		c.limit = max(2*len(c.entries), minLimit)
	}
}

func (c *cache) forget(tp kafka.TopicPartition) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.entries, tp)
}

// epochRoot returns the last reading, or makes one if there is none or it is stale.
func (c *cache) epochRoot(ctx context.Context, stale bool) (znodes.EpochRoot, error) {
	c.mu.Lock()
	known := c.root
	c.mu.Unlock()
	if known != nil && known.Guard != nil && !stale {
		return *known, nil
	}
	root, err := znodes.ReadEpochRoot(ctx, c.session, c.group)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.root = &root
	return root, err
}
