package zksession

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-zookeeper/zk"
)

// pipelineDepth is how many requests a bulk call keeps in flight: 5,000 a second
// to a server 100 ms away. From 1,000 a server slows all its clients down.
const pipelineDepth = 512

// Stat is a node's metadata.
type Stat = zk.Stat

// Node is the answer for one path of a bulk read.
type Node struct {
	Data     []byte   // from GetAll
	Children []string // from ChildrenAll, sorted
	Stat     Stat
	// Err matches ErrNoNode if the node is missing.
	Err error
}

// query is one kind of read, with and without a watch.
type query struct {
	name     string
	children bool
	plain    func(c *zk.Conn, path string) (Node, error)
	watching func(c *zk.Conn, path string) (Node, error)
}

func answer(n Node, stat *zk.Stat, err error) (Node, error) {
	if err != nil {
		return Node{}, err
	}
	n.Stat = *stat
	slices.Sort(n.Children)
	return n, nil
}

// existence puts absence into the Node, since the call itself has succeeded
// and has left its watch.
func existence(found bool, stat *zk.Stat, err error) (Node, error) {
	if err == nil && !found {
		return Node{Err: ErrNoNode}, nil
	}
	return answer(Node{}, stat, err)
}

var (
	getQuery = query{
		name: "get",
		plain: func(c *zk.Conn, path string) (Node, error) {
			data, stat, err := c.Get(path)
			return answer(Node{Data: data}, stat, err)
		},
		watching: func(c *zk.Conn, path string) (Node, error) {
			data, stat, _, err := c.GetW(path)
			return answer(Node{Data: data}, stat, err)
		},
	}
	childrenQuery = query{
		name: "list", children: true,
		plain: func(c *zk.Conn, path string) (Node, error) {
			names, stat, err := c.Children(path)
			return answer(Node{Children: names}, stat, err)
		},
		watching: func(c *zk.Conn, path string) (Node, error) {
			names, stat, _, err := c.ChildrenW(path)
			return answer(Node{Children: names}, stat, err)
		},
	}
	existsQuery = query{
		name:  "stat",
		plain: func(c *zk.Conn, path string) (Node, error) { return existence(c.Exists(path)) },
		watching: func(c *zk.Conn, path string) (Node, error) {
			found, stat, _, err := c.ExistsW(path)
			return existence(found, stat, err)
		},
	}
)

func (s *Session) plain(ctx context.Context, q query, path string) Node {
	return s.ask(ctx, q.name, path, func(abs string) (Node, error) { return q.plain(s.conn, abs) })
}

func (s *Session) watch(ctx context.Context, q query, path string) Node {
	return s.ask(ctx, q.name, path, func(abs string) (n Node, err error) {
		called, err := s.watches.ensure(watchKey{abs, q.children}, func() (err error) {
			n, err = q.watching(s.conn, abs)
			return err
		})
		if called {
			return n, err
		}
		return q.plain(s.conn, abs)
	})
}

func (s *Session) ask(ctx context.Context, op, path string, call func(abs string) (Node, error)) Node {
	abs, err := s.absolute(path)
	if err != nil {
		return Node{Err: pathError(op, path, err)}
	}
	n, err := read(ctx, s, func() (Node, error) { return call(abs) })
	if err != nil {
		n.Err = err
	}
	n.Err = pathError(op, path, n.Err)
	return n
}

// Get returns a node's data.
func (s *Session) Get(ctx context.Context, path string) ([]byte, Stat, error) {
	n := s.plain(ctx, getQuery, path)
	return n.Data, n.Stat, n.Err
}

// GetW is Get, and watches for a change or deletion. A missing node is not watched.
func (s *Session) GetW(ctx context.Context, path string) ([]byte, Stat, error) {
	n := s.watch(ctx, getQuery, path)
	return n.Data, n.Stat, n.Err
}

// Children returns the names of a node's children, sorted.
func (s *Session) Children(ctx context.Context, path string) ([]string, Stat, error) {
	n := s.plain(ctx, childrenQuery, path)
	return n.Children, n.Stat, n.Err
}

// ChildrenW is Children, and watches the list. A missing node is not watched.
func (s *Session) ChildrenW(ctx context.Context, path string) ([]string, Stat, error) {
	n := s.watch(ctx, childrenQuery, path)
	return n.Children, n.Stat, n.Err
}

// Exists reports whether a node exists.
func (s *Session) Exists(ctx context.Context, path string) (bool, Stat, error) {
	return s.plain(ctx, existsQuery, path).found()
}

// ExistsW is Exists, and watches for creation, change or deletion.
func (s *Session) ExistsW(ctx context.Context, path string) (bool, Stat, error) {
	return s.watch(ctx, existsQuery, path).found()
}

func (n Node) found() (bool, Stat, error) {
	if errors.Is(n.Err, ErrNoNode) {
		return false, Stat{}, nil
	}
	return n.Err == nil, n.Stat, n.Err
}

// Sync returns when the session's server has been to the leader and back, and has
// applied all that the leader had proposed by then. It writes nothing.
func (s *Session) Sync(ctx context.Context) error {
	return s.ask(ctx, "sync", "/", func(abs string) (Node, error) {
		_, err := s.conn.Sync(abs)
		return Node{}, err
	}).Err
}

// GetAll is a pipelined Get. Like the other bulk reads it answers in the order
// of paths, and is no snapshot.
func (s *Session) GetAll(ctx context.Context, paths []string) []Node {
	return bulk(ctx, s.plain, getQuery, paths)
}

// GetAllW is a pipelined GetW.
func (s *Session) GetAllW(ctx context.Context, paths []string) []Node {
	return bulk(ctx, s.watch, getQuery, paths)
}

// ChildrenAll is a pipelined Children.
func (s *Session) ChildrenAll(ctx context.Context, paths []string) []Node {
	return bulk(ctx, s.plain, childrenQuery, paths)
}

// ExistsAll is a pipelined Exists. A missing node has ErrNoNode.
func (s *Session) ExistsAll(ctx context.Context, paths []string) []Node {
	return bulk(ctx, s.plain, existsQuery, paths)
}

// ExistsAllW is a pipelined ExistsW. A missing node has ErrNoNode and is watched.
func (s *Session) ExistsAllW(ctx context.Context, paths []string) []Node {
	return bulk(ctx, s.watch, existsQuery, paths)
}

func bulk(ctx context.Context, one func(context.Context, query, string) Node, q query, paths []string) []Node {
	nodes := make([]Node, len(paths))
	pipeline(len(paths), pipelineDepth, func(i int) { nodes[i] = one(ctx, q, paths[i]) })
	return nodes
}

// pipeline calls do for 0 to n-1, depth at a time.
func pipeline(n, depth int, do func(i int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(n, depth) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				do(i)
			}
		})
	}
	workers.Wait()
}
