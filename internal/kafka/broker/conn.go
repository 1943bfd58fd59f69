package broker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/IBM/sarama"
)

const maxIdlePerBroker = 4

// Conn is a connection lent to one call. Choose each request's version with
// Pick before adding anything to the request.
type Conn struct {
	*sarama.Broker
	Versions
	socket net.Conn
}

func (c *Conn) close() {
	_ = c.socket.Close() // first, because sarama waits for a blocked request
	_ = c.Close()
}

// Call runs fn on a connection to addr, within the Timeout. If a connection
// that was kept from an earlier call turns out to be dead, fn runs again on a
// new one.
func (c *Cluster) Call(ctx context.Context, addr string, fn func(*Conn) error) error {
	return c.call(ctx, addr, 0, fn)
}

// call allows the broker to hold its answer for wait beyond the Timeout.
func (c *Cluster) call(ctx context.Context, addr string, wait time.Duration, fn func(*Conn) error) error {
	ctx, cancel := c.bound(ctx, c.opts.Timeout+wait)
	defer cancel()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if conn := c.takeIdle(addr); conn != nil {
		if err := c.use(ctx, conn, fn); !broken(err) || ctx.Err() != nil {
			return err
		}
	}
	conn, err := c.open(ctx, addr)
	if err != nil {
		return err
	}
	err = c.use(ctx, conn, fn)
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%w (it hung up on a new connection: are security.protocol and broker.version right?)", err)
	}
	return err
}

// use runs fn, then keeps or closes conn.
func (c *Cluster) use(ctx context.Context, conn *Conn, fn func(*Conn) error) error {
	unhook := context.AfterFunc(ctx, conn.close)
	err := guarded(conn, fn)
	intact := unhook()
	_, answered := errors.AsType[sarama.KError](err)
	if intact && (err == nil || answered) {
		c.keepIdle(conn)
	} else {
		conn.close()
	}
	if err == nil {
		return nil
	}
	if !intact && !answered {
		err = context.Cause(ctx)
	}
	return fmt.Errorf("broker %s: %w", conn.Addr(), err)
}

// guarded turns a panic in sarama's decoders, which run on the caller's
// goroutine, into an error.
func guarded(conn *Conn, fn func(*Conn) error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("cannot read the answer: %v", p)
		}
	}()
	return fn(conn)
}

func (c *Cluster) open(ctx context.Context, addr string) (*Conn, error) {
	socket, versions, err := c.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	config := c.baseConfig(func(string) (net.Conn, error) { return socket, nil })
	config.Version = sarama.MaxVersion // only a ceiling: each request has its own
	// The call's context is the real limit.
	config.Net.ReadTimeout, config.Net.WriteTimeout = 24*time.Hour, 24*time.Hour
	conn := &Conn{Broker: sarama.NewBroker(addr), Versions: versions, socket: socket}
	if err := conn.Open(config); err != nil {
		_ = socket.Close()
		return nil, fmt.Errorf("%w: %w", errOptions, err)
	}
	return conn, nil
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
