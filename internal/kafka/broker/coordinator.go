package broker

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// Kind says what a coordinator is sought for.
type Kind int8

// The values are the protocol's.
const (
	Group       Kind = 0
	Transaction Kind = 1
)

func (k Kind) String() string {
	if k == Transaction {
		return "transactional id"
	}
	return "group"
}

const recheckInterval = 2 * time.Second

type coordinatorKey struct {
	kind Kind
	id   string
}

// Coordinator looks up the coordinator of a group or a transactional id. While
// there is none, it keeps trying for up to the Timeout; a denial comes back at
// once and matches ErrAuthorization. The first lookup on a cluster makes the
// brokers create their internal topic: see MayKnowGroup.
func (c *Cluster) Coordinator(ctx context.Context, kind Kind, id string) (node Node, err error) {
	err = c.persist(ctx, func(ctx context.Context) (err error) {
		node, err = c.findCoordinator(ctx, coordinatorKey{kind, id})
		return err
	})
	return node, err
}

// OnCoordinator is TryCoordinator, repeated for up to the Timeout while the
// coordinator is unreachable, loading or elsewhere.
func (c *Cluster) OnCoordinator(ctx context.Context, group string, fn func(*Conn) error) error {
	return c.persist(ctx, func(ctx context.Context) error { return c.TryCoordinator(ctx, group, 0, fn) })
}

// TryCoordinator is Call on a group's coordinator, which may hold its answer
// for wait beyond the Timeout. fn must return the response's error code: unless
// that shows the coordinator to be in place, the next call looks it up again.
func (c *Cluster) TryCoordinator(ctx context.Context, group string, wait time.Duration, fn func(*Conn) error) (err error) {
	key := coordinatorKey{Group, group}
	c.mu.Lock()
	node, ok := c.coordinators[key]
	c.mu.Unlock()
	if !ok {
		if node, err = c.findCoordinator(ctx, key); err != nil {
			return err
		}
	}
	if wait > 0 {
		var stop func()
		ctx, stop = c.whileCoordinator(ctx, key, node)
		defer stop()
	}
	err = c.call(ctx, node.Addr, wait, fn)
	if Transient(err) {
		c.mu.Lock()
		delete(c.coordinators, key)
		c.mu.Unlock()
	}
	return err
}

// whileCoordinator returns a context that ends once another broker has taken
// over from node. Nothing else tells a coordinator that holds its answer from
// one that has gone silent.
func (c *Cluster) whileCoordinator(ctx context.Context, key coordinatorKey, node Node) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for retry.Sleep(ctx, recheckInterval) {
			if now, err := c.findCoordinator(ctx, key); err == nil && now != node {
				cancel(CodeError(kafka.NotCoordinator))
			}
		}
	})
	return ctx, func() {
		cancel(nil)
		watcher.Wait()
	}
}

// Transient reports whether the same request to a coordinator may soon succeed.
func Transient(err error) bool {
	if err == nil || Fatal(err) || isAny(err, ErrClosed, ErrUnsupported) {
		return false
	}
	if !answered(err) {
		return true
	}
	return isAny(err, kafka.CoordinatorLoadInProgress, kafka.CoordinatorNotAvailable,
		kafka.NotCoordinator, kafka.RequestTimedOut, kafka.UnstableOffsetCommit)
}

// persist repeats try while it fails transiently, for up to the Timeout.
func (c *Cluster) persist(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := c.bound(ctx, c.opts.Timeout)
	defer cancel()
	var backoff retry.Backoff
	var last error
	for {
		err := try(ctx)
		if !Transient(err) {
			return err
		}
		if last == nil || ctx.Err() == nil {
			last = err // an attempt that was cut short says less than the one before
		}
		if !backoff.Wait(ctx) {
			return interrupted(ctx, last)
		}
	}
}

func (c *Cluster) findCoordinator(ctx context.Context, key coordinatorKey) (Node, error) {
	node, err := askAny(ctx, c, func(conn *Conn) (Node, error) {
		version, err := conn.Pick(kmsg.FindCoordinator, 1)
		if err != nil {
			return Node{}, err
		}
		if key.kind == Transaction && version == 0 {
			return Node{}, fmt.Errorf("%w: transactions need Kafka 0.11", ErrUnsupported)
		}
		resp, err := Send[*kmsg.FindCoordinatorResponse](conn, &kmsg.FindCoordinatorRequest{CoordinatorKey: key.id, CoordinatorType: int8(key.kind)}, version)
		switch {
		case err != nil:
			return Node{}, err
		case resp.ErrorCode != 0:
			return Node{}, CodeError(resp.ErrorCode)
		case resp.NodeID < 0:
			return Node{}, CodeError(kafka.CoordinatorNotAvailable)
		}
		return Node{ID: resp.NodeID, Addr: net.JoinHostPort(resp.Host, strconv.Itoa(int(resp.Port)))}, nil
	})
	if err != nil {
		return Node{}, fmt.Errorf("find the coordinator of %s %q: %w", key.kind, key.id, err)
	}
	c.mu.Lock()
	c.coordinators[key] = node
	c.mu.Unlock()
	return node, nil
}
