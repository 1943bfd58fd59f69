package fakezk

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

const anyVersion = -1

type node struct {
	data                []byte
	children            map[string]struct{}
	czxid, mzxid, pzxid int64
	ctime, mtime        int64
	version, cversion   int32
	created             int32 // children ever created; numbers sequential nodes
	owner               int64
}

type tree struct {
	nodes map[string]*node
	zxid  int64
}

func newTree() *tree {
	t := &tree{nodes: map[string]*node{"/": {children: map[string]struct{}{}}}}
	tx := t.begin()
	tx.put("/zookeeper", nil)
	tx.commit()
	return t
}

// txn is a set of changes with one zxid. They apply at once and can be undone.
// An operation that fails has changed nothing.
type txn struct {
	*tree
	id, now int64
	undo    []func()
	events  []event
	session int64 // on whose behalf it runs, if anyone's
	closing bool  // it ends that session
	expiry  bool  // it ends a session that has timed out
}

func (t *tree) begin() *txn {
	return &txn{tree: t, id: t.zxid + 1, now: time.Now().UnixMilli()}
}

func (tx *txn) commit() []event {
	tx.zxid = tx.id
	return tx.events
}

func (tx *txn) rollback() {
	for _, undo := range slices.Backward(tx.undo) {
		undo()
	}
	tx.undo, tx.events = nil, nil
}

// save lets a rollback restore n's fields, though not its set of children.
func (tx *txn) save(n *node) {
	old := *n
	tx.undo = append(tx.undo, func() { *n = old })
}

// place puts n at p, or removes what is there if n is nil.
func (tx *txn) place(p string, n *node) {
	parent, old := tx.nodes[path.Dir(p)], tx.nodes[p]
	put := func(n *node) {
		if n == nil {
			delete(tx.nodes, p)
			delete(parent.children, path.Base(p))
			return
		}
		tx.nodes[p] = n
		parent.children[path.Base(p)] = struct{}{}
	}
	tx.save(parent)
	tx.undo = append(tx.undo, func() { put(old) })
	put(n)
	parent.cversion++
	parent.pzxid = tx.id
	kind := nodeDeleted
	if n != nil {
		kind = nodeCreated
		parent.created++
	}
	tx.events = append(tx.events, event{kind, p}, event{childrenChanged, path.Dir(p)})
}

func validPath(p string) bool {
	return strings.HasPrefix(p, "/") && path.Clean(p) == p && !strings.ContainsRune(p, 0)
}

func (tx *txn) create(p string, data []byte, owner int64, sequential bool) (string, code) {
	parent := tx.nodes[path.Dir(p)]
	if sequential && parent != nil {
		p += fmt.Sprintf("%010d", parent.created)
	}
	switch {
	case !validPath(p):
		return "", badArguments
	case parent == nil:
		return "", noNode
	case tx.nodes[p] != nil:
		return "", nodeExists
	case parent.owner != 0:
		return "", noChildrenForEphemerals
	}
	tx.place(p, &node{
		data: data, children: map[string]struct{}{}, owner: owner,
		czxid: tx.id, mzxid: tx.id, pzxid: tx.id, ctime: tx.now, mtime: tx.now,
	})
	return p, ok
}

func (tx *txn) check(p string, version int32) code {
	switch n := tx.nodes[p]; {
	case n == nil:
		return noNode
	case version != anyVersion && version != n.version:
		return badVersion
	}
	return ok
}

func (tx *txn) set(p string, data []byte, version int32) code {
	if c := tx.check(p, version); c != ok {
		return c
	}
	n := tx.nodes[p]
	tx.save(n)
	n.data, n.mzxid, n.mtime = data, tx.id, tx.now
	n.version++
	tx.events = append(tx.events, event{dataChanged, p})
	return ok
}

func (tx *txn) delete(p string, version int32) code {
	if p == "/" {
		return badArguments
	}
	if c := tx.check(p, version); c != ok {
		return c
	}
	if len(tx.nodes[p].children) > 0 {
		return notEmpty
	}
	tx.place(p, nil)
	return ok
}

// put sets p, or creates it and its missing parents.
func (tx *txn) put(p string, data []byte) code {
	if !validPath(p) {
		return badArguments
	}
	if tx.nodes[p] != nil {
		return tx.set(p, data, anyVersion)
	}
	if dir := path.Dir(p); tx.nodes[dir] == nil {
		if c := tx.put(dir, nil); c != ok {
			return c
		}
	}
	_, c := tx.create(p, data, 0, false)
	return c
}
