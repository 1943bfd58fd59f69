package realcluster

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/go-zookeeper/zk"
)

// Znodes reads and writes ZooKeeper for a test's set-up and assertions. It
// shares no code with the product, and rides out lost connections. Paths are
// relative to its chroot.
type Znodes struct {
	// Conn is the raw client, which knows nothing of the chroot: see Path.
	Conn   *zk.Conn
	chroot string
}

// Znodes returns the ensemble's client. It is valid until Close or RestartEmpty.
func (z *ZooKeeper) Znodes() *Znodes {
	z.clientMu.Lock()
	defer z.clientMu.Unlock()
	if z.client == nil {
		// Connect fails only on an empty or unresolvable list of servers.
		conn, _, _ := zk.Connect(z.Addrs(), 30*time.Second, zk.WithDialer(dialImpatiently), zk.WithLogger(log.New(io.Discard, "", 0)))
		z.client = &Znodes{Conn: conn}
	}
	return z.client
}

// dialImpatiently hangs up on a server that says nothing for 5 s. One that is
// starting can accept and never answer, and the library would wait for minutes.
func dialImpatiently(network, addr string, timeout time.Duration) (net.Conn, error) {
	conn, err := net.DialTimeout(network, addr, timeout)
	if err != nil {
		return nil, err
	}
	return impatientConn{conn, time.AfterFunc(5*time.Second, func() { _ = conn.Close() })}, nil
}

type impatientConn struct {
	net.Conn
	hangUp *time.Timer
}

func (c impatientConn) Read(p []byte) (int, error) {
	defer c.hangUp.Stop()
	return c.Conn.Read(p)
}

func (z *ZooKeeper) closeClient() {
	z.clientMu.Lock()
	defer z.clientMu.Unlock()
	if z.client != nil {
		z.client.Conn.Close()
		z.client = nil
	}
}

// Chroot returns a view of the tree below root.
func (n *Znodes) Chroot(root string) *Znodes { return &Znodes{Conn: n.Conn, chroot: n.Path(root)} }

// Path returns the absolute form of p, for use with Conn.
func (n *Znodes) Path(p string) string { return path.Join("/", n.chroot, p) }

// retry repeats op for a while as long as the connection is what fails.
func retry(p string, op func() error) error {
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
		err := op()
		if err == nil {
			return nil
		}
		var network *net.OpError
		transient := errors.Is(err, zk.ErrConnectionClosed) || errors.Is(err, zk.ErrNoServer) ||
			errors.Is(err, zk.ErrSessionExpired) || errors.As(err, &network)
		if !transient || time.Now().After(deadline) {
			return fmt.Errorf("znode %s: %w", p, err)
		}
	}
}

// Get returns a node's data. The error for a missing node matches zk.ErrNoNode.
func (n *Znodes) Get(p string) (string, error) {
	var data []byte
	err := retry(p, func() (err error) {
		data, _, err = n.Conn.Get(n.Path(p))
		return err
	})
	return string(data), err
}

// Children returns a node's children, sorted. A missing node has none.
func (n *Znodes) Children(p string) ([]string, error) {
	var names []string
	err := retry(p, func() (err error) {
		if _, err = n.Conn.Sync(n.Path(p)); err == nil { // a follower may lag
			names, _, err = n.Conn.Children(n.Path(p))
		}
		return err
	})
	if errors.Is(err, zk.ErrNoNode) {
		return nil, nil
	}
	slices.Sort(names)
	return names, err
}

// Put sets a node's data, making it and its parents as persistent nodes if need be.
func (n *Znodes) Put(p, data string) error {
	return retry(p, func() error {
		err := n.create(n.Path(p), []byte(data))
		if errors.Is(err, zk.ErrNodeExists) {
			_, err = n.Conn.Set(n.Path(p), []byte(data), -1)
		}
		return err
	})
}

func (n *Znodes) create(abs string, data []byte) error {
	_, err := n.Conn.Create(abs, data, 0, zk.WorldACL(zk.PermAll))
	if !errors.Is(err, zk.ErrNoNode) {
		return err
	}
	if err := n.create(path.Dir(abs), nil); err != nil && !errors.Is(err, zk.ErrNodeExists) {
		return err
	}
	return n.create(abs, data)
}

// Delete removes a node and all below it. A missing node is no error.
func (n *Znodes) Delete(p string) error {
	children, err := n.Children(p)
	if err != nil {
		return err
	}
	for _, child := range children {
		if err := n.Delete(path.Join(p, child)); err != nil {
			return err
		}
	}
	if err := retry(p, func() error { return n.Conn.Delete(n.Path(p), -1) }); !errors.Is(err, zk.ErrNoNode) {
		return err
	}
	return nil
}

// IDs returns the consumer ids registered in a group, sorted.
func (n *Znodes) IDs(group string) ([]string, error) {
	return n.Children(path.Join("/consumers", group, "ids"))
}

// Owners returns the thread id that owns each owned partition of a topic.
func (n *Znodes) Owners(group, topic string) (map[int32]string, error) {
	return byPartition(n, path.Join("/consumers", group, "owners", topic), func(s string) (string, error) { return s, nil })
}

// Offsets returns a group's stored offsets for a topic.
func (n *Znodes) Offsets(group, topic string) (map[int32]int64, error) {
	return byPartition(n, path.Join("/consumers", group, "offsets", topic), func(s string) (int64, error) {
		return strconv.ParseInt(s, 10, 64)
	})
}

func byPartition[V any](n *Znodes, dir string, parse func(string) (V, error)) (map[int32]V, error) {
	names, err := n.Children(dir)
	if err != nil {
		return nil, err
	}
	values := make(map[int32]V, len(names))
	for _, name := range names {
		data, err := n.Get(path.Join(dir, name))
		if errors.Is(err, zk.ErrNoNode) {
			continue
		}
		if err != nil {
			return nil, err
		}
		partition, nameErr := strconv.ParseInt(name, 10, 32)
		value, dataErr := parse(data)
		if err := errors.Join(nameErr, dataErr); err != nil {
			return nil, fmt.Errorf("znode %s/%s: %w", dir, name, err)
		}
		values[int32(partition)] = value
	}
	return values, nil
}
