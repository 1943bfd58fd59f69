package broker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/retry"
)

const maxIdlePerBroker = 4

// Conn is a connection lent to one call, for use with Send.
type Conn struct {
	Versions
	wire *wire
	ctx  context.Context // the present call's
}

// Send sends req in the highest version up to limit that the broker has, which
// it sets in req, and returns the answer, whose type R is a pointer. Error codes
// in the answer are left to the caller: see CodeError. If what goes into req
// depends on the version, ask conn.Pick first.
func Send[R kmsg.Response](conn *Conn, req kmsg.Request, limit int16) (none R, err error) {
	version, err := conn.Pick(kmsg.Key(req.Key()), limit)
	if err != nil {
		return none, err
	}
	req.SetVersion(version)
	return exchange[R](conn.ctx, conn.wire, req)
}

// Addr is the broker's address.
func (c *Conn) Addr() string { return c.wire.addr }

func (c *Conn) close() { c.wire.close() }

// Call runs fn on a connection to addr, within the Timeout. If a connection
// that was kept from an earlier call turns out to be dead, fn runs again on a
// new one. If fn returns nil, that counts as retry.Progress, so it must return
// an error for an answer that will be asked for again.
func (c *Cluster) Call(ctx context.Context, addr string, fn func(*Conn) error) error {
	return c.call(ctx, addr, 0, fn)
}

// call allows the broker to hold its answer for wait beyond the Timeout.
func (c *Cluster) call(ctx context.Context, addr string, wait time.Duration, fn func(*Conn) error) error {
	err := c.lend(ctx, addr, wait, fn)
	if err == nil {
		retry.Progress(ctx)
	}
	return err
}

// lend is call for a lookup, which is no progress: every retry repeats it.
func (c *Cluster) lend(ctx context.Context, addr string, wait time.Duration, fn func(*Conn) error) (err error) {
	ctx, cancel := c.bound(ctx, c.opts.Timeout+wait)
	defer cancel()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	defer func() {
		if Transient(err) && !answered(err) && !errors.Is(err, context.Canceled) {
			// Whatever has silenced this connection has probably done so to the idle ones.
			for conn := c.takeIdle(addr); conn != nil; conn = c.takeIdle(addr) {
				conn.close()
			}
		}
	}()
	if conn := c.takeIdle(addr); conn != nil {
		if err := c.use(ctx, conn, fn); !broken(err) || ctx.Err() != nil {
			return err
		}
	}
	w, err := c.dial(ctx, addr)
	if err != nil {
		return err
	}
	conn := &Conn{Versions: w.versions, wire: w}
	err = c.use(ctx, conn, fn)
	if _, groups := conn.Max(kmsg.JoinGroup.Int16()); errors.Is(err, io.EOF) && conn.legacy() && !groups {
		return fmt.Errorf("%w (it hung up on a new connection, as Kafka 0.8.1 does when asked for offsets kept in Kafka)", err)
	} else if errors.Is(err, io.EOF) {
		return fmt.Errorf("%w (it hung up on a new connection: are security.protocol and broker.version right?)", err)
	}
	return err
}

// use runs fn, then keeps or closes conn.
func (c *Cluster) use(ctx context.Context, conn *Conn, fn func(*Conn) error) error {
	unhook := context.AfterFunc(ctx, conn.close)
	conn.ctx = ctx
	if err := c.Renew(ctx, conn.wire); err != nil {
		unhook()
		conn.close()
		return fmt.Errorf("broker %s: %w", conn.wire.addr, err)
	}
	err := fn(conn)
	intact := unhook()
	if intact && (err == nil || answered(err)) {
		c.keepIdle(conn)
	} else {
		conn.close()
	}
	if err == nil {
		return nil
	}
	if !intact && !answered(err) {
		err = context.Cause(ctx)
	}
	return fmt.Errorf("broker %s: %w", conn.Addr(), err)
}

func (c *Cluster) takeIdle(addr string) *Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	conns := c.idle[addr]
	if len(conns) == 0 {
		return nil
	}
	c.idle[addr] = conns[:len(conns)-1]
	return conns[len(conns)-1]
}

func (c *Cluster) keepIdle(conn *Conn) {
	addr := conn.Addr()
	c.mu.Lock()
	keep := c.ctx.Err() == nil && len(c.idle[addr]) < maxIdlePerBroker
	if keep {
		c.idle[addr] = append(c.idle[addr], conn)
	}
	c.mu.Unlock()
	if !keep {
		conn.close()
	}
}
