package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// autotunedBuffer is about where kernels stop growing a receive buffer.
const autotunedBuffer = 4 << 20

// Dial returns a connection that is ready for requests, and what the broker
// speaks. The caller closes it, and calls Renew between requests; ctx bounds
// only the dialing.
func (c *Cluster) Dial(ctx context.Context, addr string) (net.Conn, Versions, error) {
	w, err := c.dial(ctx, addr)
	if err != nil {
		return nil, Versions{}, err
	}
	return w, w.versions, nil
}

func (c *Cluster) dial(ctx context.Context, addr string) (*wire, error) {
	ctx, cancel := c.bound(ctx, c.opts.Timeout)
	defer cancel()
	w, err := c.negotiate(ctx, addr)
	if errors.Is(err, errLoginHangUp) { // once may be a broker going down
		c.forgetVersions(addr)
		w, err = c.negotiate(ctx, addr)
	}
	if err != nil {
		c.forgetVersions(addr)
		switch {
		case tlsRefusal(err):
			err = fmt.Errorf("%w: %w", ErrTLS, err)
		case ctx.Err() != nil && !Fatal(err) && !errors.Is(err, context.Cause(ctx)):
			err = context.Cause(ctx)
		}
		return nil, fmt.Errorf("connect to broker %s: %w", addr, err)
	}
	return w, nil
}

// wire is one connection to a broker, which carries one request at a time.
type wire struct {
	net.Conn          // socket, or TLS over it
	socket   net.Conn // what Options.Dial returned
	cluster  *Cluster
	addr     string
	versions Versions
	onBreak  func()    // if set, hears of a read that failed, unless by our Close
	renewAt  time.Time // when to log in again; zero means never

	format      *kmsg.RequestFormatter
	correlation int32
	writeSize   int // see write
}

func (c *Cluster) connect(ctx context.Context, addr string) (*wire, error) {
	w := &wire{cluster: c, addr: addr, format: kmsg.NewRequestFormatter(kmsg.FormatterClientID(c.opts.ClientID))}
	return w, w.redial(ctx)
}

// redial gives w a new socket and, if asked to, TLS on it.
func (w *wire) redial(ctx context.Context) error {
	w.close()
	opts := &w.cluster.opts
	socket, err := opts.Dial(ctx, "tcp", w.addr)
	if err != nil {
		return err
	}
	if tcp, ok := socket.(interface{ SetReadBuffer(int) error }); ok && opts.ReceiveBuffer > autotunedBuffer {
		if err := tcp.SetReadBuffer(opts.ReceiveBuffer); err != nil {
			opts.Logger.Warn("cannot set the socket's receive buffer", "broker", w.addr, "error", err)
		}
	}
	w.Conn, w.socket = socket, socket
	if opts.TLS == nil {
		return nil
	}
	secure := tls.Client(socket, opts.TLS(w.host()))
	if err := secure.HandshakeContext(ctx); err != nil {
		w.close()
		if tlsRefusal(err) {
			return err
		}
		return fmt.Errorf("TLS handshake (does this listener use TLS?): %w", err)
	}
	w.Conn = secure
	return nil
}

func (w *wire) host() string {
	host, _, _ := net.SplitHostPort(w.addr) // it has been dialed
	return host
}

// Close leaves out TLS's farewell, which can block for seconds on a silent
// broker. Kafka's frames carry their length, so nothing is lost.
func (w *wire) Close() error { return w.socket.Close() }

func (w *wire) close() {
	if w.socket != nil {
		_ = w.Close()
	}
}

func (w *wire) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	// A reader may use short deadlines to pace itself.
	if err != nil && w.onBreak != nil && !isAny(err, net.ErrClosed, os.ErrDeadlineExceeded) {
		w.onBreak()
	}
	return n, err
}

// SyscallConn gives the socket, unless TLS lies over it.
func (w *wire) SyscallConn() (syscall.RawConn, error) {
	if socket, ok := w.Conn.(syscall.Conn); ok {
		return socket.SyscallConn()
	}
	return nil, errors.ErrUnsupported
}
