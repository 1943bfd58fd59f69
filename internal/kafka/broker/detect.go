package broker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A broker from 0.10 on is asked for its versions on every connection. An older
// one hangs up on the question and logs an error, so that finding is kept until
// a connection to it breaks, or for legacyMemory.
const legacyMemory = 5 * time.Minute

type detection struct {
	versions Versions
	at       time.Time
}

var errNoVersions = errors.New("the broker does not answer ApiVersions")

// negotiate connects and finds out what the broker speaks.
func (c *Cluster) negotiate(ctx context.Context, addr string) (net.Conn, Versions, error) {
	if c.opts.Version != "" && c.opts.Version != "auto" {
		versions, err := ParseVersion(c.opts.Version)
		if err != nil {
			return nil, Versions{}, err
		}
		conn, err := c.connect(ctx, addr)
		return conn, versions, err
	}
	c.mu.Lock()
	known, ok := c.legacy[addr]
	c.mu.Unlock()
	if !ok || time.Since(known.at) > legacyMemory {
		conn, versions, err := c.detect(ctx, addr)
		if err != nil || conn != nil {
			return conn, versions, err
		}
		known = detection{versions, time.Now()}
		c.mu.Lock()
		c.legacy[addr] = known
		c.mu.Unlock()
	}
	conn, err := c.connect(ctx, addr)
	if err != nil {
		return nil, Versions{}, err
	}
	return &watchedConn{conn, func() { c.forgetVersions(addr) }}, known.versions, nil
}

func (c *Cluster) forgetVersions(addr string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.legacy, addr)
}

// detect returns no connection for a broker that is older than ApiVersions.
//
// A modern broker that is going down hangs up too, and taking it for an old one
// would lose headers and transactions. So a broker counts as old only if it
// refuses the question on a connection where it has just answered another.
func (c *Cluster) detect(ctx context.Context, addr string) (net.Conn, Versions, error) {
	conn, err := c.connect(ctx, addr)
	if err != nil {
		return nil, Versions{}, err
	}
	versions, err := c.askVersions(ctx, conn)
	if err == nil {
		return conn, versions, nil
	}
	if !errors.Is(err, errNoVersions) {
		return nil, Versions{}, err
	}
	for _, probe := range []struct {
		req   kmsg.Request
		means release
	}{
		{kmsg.NewPtrListGroupsRequest(), release{0, 9, 0}},
		{kmsg.NewPtrListOffsetsRequest(), release{0, 8, 2}},
	} {
		if conn, err = c.connect(ctx, addr); err != nil {
			return nil, Versions{}, err
		}
		if _, err = exchange[kmsg.Response](ctx, c.newWire(conn), probe.req); err != nil {
			_ = conn.Close()
			continue
		}
		versions, err = c.askVersions(ctx, conn)
		switch {
		case err == nil:
			return conn, versions, nil
		case errors.Is(err, errNoVersions):
			return nil, probe.means.versions(), nil
		}
		return nil, Versions{}, err
	}
	return nil, Versions{}, fmt.Errorf("it hangs up on every request (is it a Kafka broker, and is security.protocol right?): %w", err)
}

// askVersions closes conn if it fails. Silence counts as a refusal, because
// some 0.9 brokers ignore the request.
func (c *Cluster) askVersions(ctx context.Context, conn net.Conn) (Versions, error) {
	patience, cancel := c.bound(ctx, c.opts.Timeout/3)
	defer cancel()
	resp, err := exchange[*kmsg.ApiVersionsResponse](patience, c.newWire(conn), kmsg.NewPtrApiVersionsRequest())
	if err == nil {
		err = CodeError(resp.ErrorCode)
	}
	if err != nil {
		_ = conn.Close()
		if ctx.Err() == nil && broken(err) && !Fatal(err) {
			err = errNoVersions
		}
		return Versions{}, err
	}
	versions := Versions{max: make(map[int16]int16, len(resp.ApiKeys))}
	for _, key := range resp.ApiKeys {
		versions.max[key.ApiKey] = key.MaxVersion
	}
	return versions, nil
}
