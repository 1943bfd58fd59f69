package zkmember

import (
	"context"
	"errors"
	"maps"
	"sync"

	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

// nodeCache is a watched copy of some nodes. Each is read once, and again only
// after its watch has fired, so a round costs requests only for what changed.
// Apart from fired, only the connector's loop calls it.
type nodeCache struct {
	zk    *zksession.Session
	nodes map[string]zksession.Node
	lists map[string]zksession.Node
	// event is signalled by fired.
	event retry.Signal

	mu     sync.Mutex
	events []zksession.Event
}

func newNodeCache() *nodeCache {
	return &nodeCache{nodes: map[string]zksession.Node{}, lists: map[string]zksession.Node{}, event: retry.NewSignal()}
}

func (c *nodeCache) fired(event zksession.Event) {
	c.mu.Lock()
	c.events = append(c.events, event)
	c.mu.Unlock()
	c.event.Send()
}

// refresh forgets the nodes that have changed, and returns their paths. Events
// are applied here and not as they come, so that one which follows a reply
// closely cannot be overwritten by that reply.
func (c *nodeCache) refresh() []string {
	c.mu.Lock()
	events := c.events
	c.events = nil
	c.mu.Unlock()
	paths := make([]string, len(events))
	for i, event := range events {
		paths[i] = event.Path
		delete(c.nodes, event.Path)
		delete(c.lists, event.Path)
	}
	return paths
}

// forgetHidden forgets the nodes that an ACL hid, and reports whether there were
// any. No watch tells of a change of ACL.
func (c *nodeCache) forgetHidden() bool {
	before := len(c.nodes) + len(c.lists)
	hidden := func(_ string, node zksession.Node) bool { return errors.Is(node.Err, zksession.ErrNoAuth) }
	maps.DeleteFunc(c.nodes, hidden)
	maps.DeleteFunc(c.lists, hidden)
	return len(c.nodes)+len(c.lists) < before
}

// known returns the copy of a node that was there when it was last read.
func (c *nodeCache) known(path string) (zksession.Node, bool) {
	node, ok := c.nodes[path]
	return node, ok && node.Err == nil
}

// get returns the nodes in the order of paths. A node's Err says that it is
// missing, or that its ACL hides it.
func (c *nodeCache) get(ctx context.Context, paths ...string) ([]zksession.Node, error) {
	for {
		var unread []string
		nodes := make([]zksession.Node, len(paths))
		for i, path := range paths {
			var ok bool
			if nodes[i], ok = c.nodes[path]; !ok {
				unread = append(unread, path)
			}
		}
		if len(unread) == 0 {
			return nodes, nil
		}
		if err := c.keep(ctx, c.nodes, unread, c.zk.GetAllW(ctx, unread)); err != nil {
			return nil, err
		}
	}
}

// list returns a node with its children, which are none if it is missing.
func (c *nodeCache) list(ctx context.Context, path string) (zksession.Node, error) {
	for {
		if node, ok := c.lists[path]; ok {
			if errors.Is(node.Err, zksession.ErrNoAuth) {
				return node, node.Err
			}
			return node, nil
		}
		var node zksession.Node
		node.Children, node.Stat, node.Err = c.zk.ChildrenW(ctx, path)
		if err := c.keep(ctx, c.lists, []string{path}, []zksession.Node{node}); err != nil {
			return node, err
		}
	}
}

// keep stores what was read. A read that fails sets no watch, so those nodes are
// watched by other means; one that has appeared meanwhile is left to be read again.
func (c *nodeCache) keep(ctx context.Context, into map[string]zksession.Node, paths []string, nodes []zksession.Node) error {
	var unwatched []string
	var causes []error
	for i, node := range nodes {
		switch {
		case node.Err == nil:
			into[paths[i]] = node
		case errors.Is(node.Err, zksession.ErrNoNode), errors.Is(node.Err, zksession.ErrNoAuth):
			unwatched, causes = append(unwatched, paths[i]), append(causes, node.Err)
		default:
			return node.Err
		}
	}
	for i, node := range c.zk.ExistsAllW(ctx, unwatched) {
		switch {
		case errors.Is(node.Err, zksession.ErrNoNode), errors.Is(node.Err, zksession.ErrNoAuth): // newer servers hide the stat too
			into[unwatched[i]] = node
		case node.Err != nil:
			return node.Err
		case errors.Is(causes[i], zksession.ErrNoAuth):
			into[unwatched[i]] = zksession.Node{Stat: node.Stat, Err: causes[i]}
		}
	}
	return nil
}
