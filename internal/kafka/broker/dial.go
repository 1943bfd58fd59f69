package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"syscall"
)

// autotunedBuffer is about where kernels stop growing a receive buffer.
const autotunedBuffer = 4 << 20

// Dial returns a connection that is ready for requests, and what the broker
// speaks. The caller closes it; ctx bounds only the dialing.
func (c *Cluster) Dial(ctx context.Context, addr string) (net.Conn, Versions, error) {
	ctx, cancel := c.bound(ctx, c.opts.Timeout)
	defer cancel()
	conn, versions, err := c.login(ctx, addr)
	if errors.Is(err, errLoginHangUp) { // once may be a broker going down
		conn, versions, err = c.login(ctx, addr)
	}
	if err != nil {
		c.forgetVersions(addr)
		switch {
		case tlsRefusal(err):
			err = fmt.Errorf("%w: %w", ErrTLS, err)
		case ctx.Err() != nil && !Fatal(err):
			err = context.Cause(ctx)
		}
		return nil, Versions{}, fmt.Errorf("connect to broker %s: %w", addr, err)
	}
	return conn, versions, nil
}

func (c *Cluster) login(ctx context.Context, addr string) (net.Conn, Versions, error) {
	conn, versions, err := c.negotiate(ctx, addr)
	if err != nil || c.opts.SASL.Mechanism == "" {
		return conn, versions, err
	}
	if err := c.authenticate(ctx, conn, versions); err != nil {
		_ = conn.Close()
		return nil, Versions{}, err
	}
	return conn, versions, nil
}

// connect opens a socket and, if asked to, TLS on it.
func (c *Cluster) connect(ctx context.Context, addr string) (net.Conn, error) {
	socket, err := c.opts.Dial(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	if tcp, ok := socket.(*net.TCPConn); ok && c.opts.ReceiveBuffer > autotunedBuffer {
		if err := tcp.SetReadBuffer(c.opts.ReceiveBuffer); err != nil {
			c.opts.Logger.Warn("cannot set the socket's receive buffer", "broker", addr, "error", err)
		}
	}
	if c.opts.TLS == nil {
		return socket, nil
	}
	config := c.opts.TLS.Clone()
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(addr) // it has just been dialed
	}
	secure := tls.Client(socket, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		if tlsRefusal(err) {
			return nil, err
		}
		return nil, fmt.Errorf("TLS handshake (does this listener use TLS?): %w", err)
	}
	return abruptConn{secure, socket}, nil
}

// abruptConn closes without TLS's farewell, which can block for seconds on a
// silent broker. Kafka's frames carry their length, so nothing is lost.
type abruptConn struct {
	net.Conn
	socket net.Conn
}

func (c abruptConn) Close() error { return c.socket.Close() }

// watchedConn tells of a read that failed for a reason other than our Close.
type watchedConn struct {
	net.Conn
	onBreak func()
}

func (c *watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil && !errors.Is(err, net.ErrClosed) {
		c.onBreak()
	}
	return n, err
}

// SyscallConn gives the socket, unless TLS lies over it.
func (c *watchedConn) SyscallConn() (syscall.RawConn, error) {
	if socket, ok := c.Conn.(syscall.Conn); ok {
		return socket.SyscallConn()
	}
	return nil, errors.ErrUnsupported
}
