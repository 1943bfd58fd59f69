package zksession

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/retry"
)

const (
	minAttempt = 250 * time.Millisecond
	maxAttempt = 2 * time.Second
	minPause   = 25 * time.Millisecond
	maxPause   = 500 * time.Millisecond
)

var errNoAnswer = errors.New("no answer")

// servers chooses the next server and connects to it.
type servers struct {
	ctx    context.Context
	giveUp context.CancelCauseFunc // ends ctx
	opts   Options

	// Only the library's connecting goroutine uses these.
	hosts []string
	tried int      // names taken from hosts, which is a ring
	host  string   // the name last taken
	addrs []string // those of its addresses that are still to try
	alone bool     // the ensemble is one address
	// untrusted holds the names whose certificate we have refused.
	untrusted map[string]bool

	mu       sync.Mutex
	attempts int // names taken since the last success
	timeouts int // attempts since then that got no answer
	reasons  map[string]error
}

func newServers(ctx context.Context, giveUp context.CancelCauseFunc, hosts []string, opts Options) *servers {
	return &servers{
		ctx: ctx, giveUp: giveUp, opts: opts, hosts: shuffled(hosts), untrusted: map[string]bool{},
		reasons: map[string]error{},
	}
}

func shuffled(s []string) []string {
	s = slices.Clone(s)
	rand.Shuffle(len(s), func(i, j int) { s[i], s[j] = s[j], s[i] })
	return s
}

// connect returns a socket to some server, or nil once the session has ended.
// granted is the session's timeout, zero before it has one.
func (v *servers) connect(granted time.Duration) *link {
	for v.ctx.Err() == nil {
		if len(v.addrs) == 0 {
			v.resolveNext(granted)
			continue
		}
		addr := v.addrs[0]
		v.addrs = v.addrs[1:]
		deadline := time.Now().Add(v.patience(granted))
		// Until something else is known, this is what an expiring Dial reports.
		v.note(v.host, errNoAnswer)
		conn, err := v.open(addr, deadline)
		if err == nil {
			return newLink(conn, v.host, deadline)
		}
		v.failed(v.host, err)
		if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok && granted == 0 && len(v.addrs) == 0 {
			// Waiting cannot mend this, so Dial fails once it is true of all.
			if v.untrusted[v.host] = true; len(v.untrusted) == len(v.hosts) {
				v.giveUp(v.failures())
			}
		}
	}
	return nil
}

// resolveNext looks up the next name, after a pause if all have just failed.
func (v *servers) resolveNext(granted time.Duration) {
	v.mu.Lock()
	attempts := v.attempts
	v.attempts++
	v.mu.Unlock()
	if rounds := attempts / len(v.hosts); rounds > 0 && attempts%len(v.hosts) == 0 {
		if !retry.Sleep(v.ctx, min(minPause<<min(rounds, 8), maxPause)) {
			return
		}
	}
	v.host = v.hosts[v.tried%len(v.hosts)]
	v.tried++
	name, port, _ := net.SplitHostPort(v.host)
	v.alone = len(v.hosts) == 1
	ctx, cancel := context.WithTimeout(v.ctx, v.patience(granted))
	defer cancel()
	ips, err := v.opts.LookupHost(ctx, name)
	if err != nil {
		v.failed(v.host, err)
		return
	}
	for _, ip := range shuffled(ips) {
		v.addrs = append(v.addrs, net.JoinHostPort(ip, port))
	}
	v.alone = v.alone && len(ips) == 1
}

// patience is the time for one attempt: short enough that a silent server
// leaves time for the others, and doubled each time that all have been slow.
func (v *servers) patience(granted time.Duration) time.Duration {
	n := time.Duration(len(v.hosts))
	base := v.opts.ConnectTimeout / (n + 2)
	switch {
	case granted > 0:
		// A silent link is noticed when a third of the timeout is left.
		base = granted / 3 / n
	case v.alone:
		return v.opts.ConnectTimeout
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return min(max(base, minAttempt), maxAttempt) << min(v.timeouts/len(v.hosts), 4)
}

func (v *servers) open(addr string, deadline time.Time) (net.Conn, error) {
	ctx, cancel := context.WithDeadline(v.ctx, deadline)
	defer cancel()
	dial := v.opts.Dial
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	socket, err := dial(ctx, "tcp", addr)
	if err != nil || v.opts.TLSFor == nil {
		return socket, err
	}
	name, _, _ := net.SplitHostPort(v.host)
	secure := tls.Client(socket, v.opts.TLSFor(name))
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, err
	}
	return secure, nil
}

func (v *servers) succeeded() {
	v.mu.Lock()
	defer v.mu.Unlock()
	// The next attempt counts as the second, so that a lone server which hangs
	// up after every handshake is not dialled in a tight loop.
	v.attempts, v.timeouts = 1, 0
	clear(v.reasons)
}

func (v *servers) failed(host string, err error) {
	if v.ctx.Err() != nil {
		return
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		err = errNoAnswer
	case errors.Is(err, io.EOF):
		err = errors.New("the server hung up (it may be without a quorum, at its connection limit, or differ from us on TLS)")
	}
	v.opts.Logger.Debug("ZooKeeper server failed", "server", host, "error", err)
	v.mu.Lock()
	defer v.mu.Unlock()
	if errors.Is(err, errNoAnswer) {
		v.timeouts++
	}
	v.reasons[host] = err
}

// note records a reason for a host that has none.
func (v *servers) note(host string, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.reasons[host] == nil {
		v.reasons[host] = err
	}
}

// failures says on one line what last went wrong with each server.
func (v *servers) failures() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.reasons) == 0 {
		return errNoAnswer
	}
	var all serverErrors
	for _, host := range slices.Sorted(maps.Keys(v.reasons)) {
		all = append(all, fmt.Errorf("%s: %w", host, v.reasons[host]))
	}
	return all
}

// serverErrors joins errors without line breaks.
type serverErrors []error

func (e serverErrors) Error() string {
	return strings.ReplaceAll(errors.Join(e...).Error(), "\n", "; ")
}
func (e serverErrors) Unwrap() []error { return e }
