package zksession

import (
	"cmp"
	"strings"
	"sync"

	"github.com/go-zookeeper/zk"
)

// EventType says what has happened.
type EventType int

// The first four end the watches that they concern.
const (
	NodeCreated EventType = iota + 1
	NodeDeleted
	DataChanged
	ChildrenChanged
	// Reconnected has no path. The session has a server again and its watches
	// stand, but a node that came and went meanwhile is not reported.
	Reconnected
)

// Event is a watch that has fired, or a reconnection.
type Event struct {
	Type EventType
	Path string
}

type watchKey struct {
	path     string // with the chroot
	children bool
}

// watch is a request for a watch. armed may be read once settled is closed, or
// under the mutex.
type watch struct {
	settled chan struct{}
	armed   bool
}

// watches remembers which watches are set, because the library holds memory
// for every request until it fires and cannot remove one.
type watches struct {
	mu  sync.Mutex
	set map[watchKey]*watch
}

// ensure calls arm, unless the watch is already set, in which case it reports
// false. If that watch fires from now on, the caller hears of it.
func (ws *watches) ensure(key watchKey, arm func() error) (called bool, err error) {
	w := &watch{settled: make(chan struct{})}
	for {
		other := ws.enter(key, w)
		if other == nil {
			break
		}
		if <-other.settled; other.armed {
			return false, nil
		}
	}
	err = arm()
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w.armed = err == nil; !w.armed && ws.set[key] == w {
		delete(ws.set, key)
	}
	close(w.settled)
	return true, err
}

// enter records w, or returns the watch that is in its place.
func (ws *watches) enter(key watchKey, w *watch) *watch {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if other := ws.set[key]; other != nil {
		return other
	}
	if ws.set == nil {
		ws.set = map[watchKey]*watch{}
	}
	ws.set[key] = w
	return nil
}

func (ws *watches) anyArmed() bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.set {
		if w.armed {
			return true
		}
	}
	return false
}

func (ws *watches) fired(path string, typ EventType) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if typ != ChildrenChanged {
		delete(ws.set, watchKey{path: path})
	}
	if typ == ChildrenChanged || typ == NodeDeleted {
		delete(ws.set, watchKey{path: path, children: true})
	}
}

func (s *Session) onWatchEvent(ev zk.Event) {
	var typ EventType
	switch ev.Type {
	case zk.EventNodeCreated:
		typ = NodeCreated
	case zk.EventNodeDeleted:
		typ = NodeDeleted
	case zk.EventNodeDataChanged:
		typ = DataChanged
	case zk.EventNodeChildrenChanged:
		typ = ChildrenChanged
	default:
		return
	}
	s.watches.fired(ev.Path, typ)
	s.opts.OnEvent(Event{Type: typ, Path: cmp.Or(strings.TrimPrefix(ev.Path, s.ensemble.Chroot), "/")})
}
