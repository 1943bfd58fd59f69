package zkmember

import (
	"context"
	"errors"
	"maps"
	"sync"

	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

// mirror is a watched copy of some nodes. Each is read once, and again only
// after its watch has fired, so a round costs requests only for what changed.
// Apart from fired, only the connector's loop calls it.
type mirror struct {
	zk    *zksession.Session
	nodes map[string]zksession.Node
	lists map[string]zksession.Node
	// event is signalled by fired.
	event chan struct{}

	mu     sync.Mutex
	events []zksession.Event
}

func newMirror() *mirror {
	return &mirror{nodes: map[string]zksession.Node{}, lists: map[string]zksession.Node{}, event: make(chan struct{}, 1)}
}

func (m *mirror) fired(event zksession.Event) {
	m.mu.Lock()
	m.events = append(m.events, event)
	m.mu.Unlock()
	select {
	case m.event <- struct{}{}:
	default:
	}
}

// refresh forgets the nodes that have changed, and returns their paths. Events
// are applied here and not as they come, so that one which follows a reply
// closely cannot be overwritten by that reply.
func (m *mirror) refresh() []string {
	m.mu.Lock()
	events := m.events
	m.events = nil
	m.mu.Unlock()
	paths := make([]string, len(events))
	for i, event := range events {
		paths[i] = event.Path
		delete(m.nodes, event.Path)
		delete(m.lists, event.Path)
	}
	return paths
}

// forgetHidden forgets the nodes that an ACL hid, and reports whether there were
// any. No watch tells of a change of ACL.
func (m *mirror) forgetHidden() bool {
	before := len(m.nodes) + len(m.lists)
	hidden := func(_ string, node zksession.Node) bool { return errors.Is(node.Err, zksession.ErrNoAuth) }
	maps.DeleteFunc(m.nodes, hidden)
	maps.DeleteFunc(m.lists, hidden)
	return len(m.nodes)+len(m.lists) < before
}

// known returns the copy of a node that was there when it was last read.
func (m *mirror) known(path string) (zksession.Node, bool) {
	node, ok := m.nodes[path]
	return node, ok && node.Err == nil
}

// get returns the nodes in the order of paths. A node's Err says that it is
// missing, or that its ACL hides it.
func (m *mirror) get(ctx context.Context, paths ...string) ([]zksession.Node, error) {
	for {
		var unread []string
		nodes := make([]zksession.Node, len(paths))
		for i, path := range paths {
			var ok bool
			if nodes[i], ok = m.nodes[path]; !ok {
				unread = append(unread, path)
			}
		}
		if len(unread) == 0 {
			return nodes, nil
		}
		if err := m.keep(ctx, m.nodes, unread, m.zk.GetAllW(ctx, unread)); err != nil {
			return nil, err
		}
	}
}

// list returns a node with its children, which are none if it is missing.
func (m *mirror) list(ctx context.Context, path string) (zksession.Node, error) {
	for {
		if node, ok := m.lists[path]; ok {
			if errors.Is(node.Err, zksession.ErrNoAuth) {
				return node, node.Err
			}
			return node, nil
		}
		var node zksession.Node
		node.Children, node.Stat, node.Err = m.zk.ChildrenW(ctx, path)
		if err := m.keep(ctx, m.lists, []string{path}, []zksession.Node{node}); err != nil {
			return node, err
		}
	}
}

// keep stores what was read. A read that fails sets no watch, so those nodes are
// watched by other means; one that has appeared meanwhile is left to be read again.
func (m *mirror) keep(ctx context.Context, into map[string]zksession.Node, paths []string, nodes []zksession.Node) error {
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
	for i, node := range m.zk.ExistsAllW(ctx, unwatched) {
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
