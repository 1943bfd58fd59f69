// Package fakezk is a ZooKeeper server in memory, for tests and the demo.
//
// It speaks the client protocol on any listener: sessions that really expire,
// ephemeral and sequential nodes, one-shot watches and atomic multis. As on a
// real server, a client gets a watch event before any reply that shows the
// change, and a request over 1 MB costs it the connection.
//
// It is one tree with no disk, though a [Follower] can play a part of an ensemble.
// It accepts any credentials, ignores ACLs and has no container or TTL nodes.
package fakezk

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"time"
)

// The bounds within which a session timeout is negotiated.
const (
	minTimeout = 100 * time.Millisecond
	maxTimeout = 10 * time.Minute
)

// Server is one tree of znodes and the sessions on it. Clients reach it
// through a [Link]. Its methods are safe for concurrent use.
type Server struct {
	*Link // the link that Start opens

	listen func() (net.Listener, error)
	wg     sync.WaitGroup

	mu          sync.Mutex // guards what follows, and every link, conn and session
	tree        *tree
	sessions    map[int64]*session
	lastSession int64
	watches     map[watch]map[*conn]struct{}
	links       []*Link
	requests    int64
	observers   []func(path string)
	unreported  []string // changed paths that the observers have yet to hear of
	auditors    []func(Change)
	refuses     func(path string) bool
	before34    bool
	suspended   bool
	closed      bool
}

// Start starts an empty server on a free loopback port.
func Start() (*Server, error) {
	return StartOn(func() (net.Listener, error) {
		return new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	})
}

// StartOn starts an empty server that calls listen for the address of each link.
func StartOn(listen func() (net.Listener, error)) (*Server, error) {
	s := &Server{
		listen:      listen,
		tree:        newTree(),
		sessions:    map[int64]*session{},
		lastSession: time.Now().UnixMilli() << 16,
		watches:     map[watch]map[*conn]struct{}{},
	}
	var err error
	if s.Link, err = s.NewLink(); err != nil {
		return nil, err
	}
	return s, nil
}

// Close stops the server and waits for its goroutines. It may be called twice.
func (s *Server) Close() {
	s.mu.Lock()
	s.closed = true
	for _, l := range s.links {
		_ = l.listener.Close()
		l.hangUp()
	}
	for _, sess := range s.sessions {
		sess.timer.Stop()
	}
	s.mu.Unlock()
	s.wg.Wait()
}

// unlock releases the server and then reports changes, so that an observer may
// call the server.
func (s *Server) unlock() {
	paths, observers := s.unreported, s.observers
	s.unreported = nil
	s.mu.Unlock()
	for _, path := range paths {
		for _, observe := range observers {
			observe(path)
		}
	}
}

// Observe calls fn with the path of every node that a client creates, sets or
// deletes from now on. Calls may overlap, and fn may use the server.
func (s *Server) Observe(fn func(path string)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.observers = append(s.observers, fn)
}

// RefuseWrites asks fn about each node that a client creates or sets, alone or in
// a multi. True fails the operation as an ACL would. The server is locked
// meanwhile, so fn must not use it. Nil refuses nothing.
func (s *Server) RefuseWrites(fn func(path string) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refuses = fn
}

// PlayVersion33 makes the server greet new connections as ZooKeeper 3.3 does, and
// like it drop every multi without an answer.
func (s *Server) PlayVersion33() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.before34 = true
}

// Requests counts the requests served so far. A multi is one; pings are none.
func (s *Server) Requests() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests
}

// Get returns a node's data, and whether the node exists.
func (s *Server) Get(path string) ([]byte, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.tree.nodes[path]
	if n == nil {
		return nil, false
	}
	return slices.Clone(n.data), true
}

// Children returns the sorted names below path; none if it does not exist.
func (s *Server) Children(path string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.tree.nodes[path]
	if n == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(n.children))
}

// Owner returns the session that holds an ephemeral node, or 0.
func (s *Server) Owner(path string) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := s.tree.nodes[path]; n != nil {
		return n.owner
	}
	return 0
}

// Put sets a node's data, first creating it and its parents as persistent
// nodes if need be. Watches fire; observers are not told.
func (s *Server) Put(path string, data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	tx := s.tree.begin()
	if code := tx.put(path, slices.Clone(data)); code != ok {
		tx.rollback()
		return &pathError{path, code}
	}
	s.publish(tx)
	return nil
}

// Delete removes a node that has no children. Watches fire; observers are not
// told.
func (s *Server) Delete(path string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	tx := s.tree.begin()
	if code := tx.delete(path, anyVersion); code != ok {
		return &pathError{path, code}
	}
	s.publish(tx)
	return nil
}

// commit ends a client's transaction.
func (s *Server) commit(tx *txn) {
	for _, e := range s.publish(tx) {
		if e.kind != childrenChanged && len(s.observers) > 0 {
			s.unreported = append(s.unreported, e.path)
		}
	}
}
