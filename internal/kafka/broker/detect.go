package broker

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Brokers from 0.10 on list what they speak in answer to ApiVersions, but that
// request must never reach Kafka 0.9. There, a request that cannot be parsed
// throws out of the network loop, and the requests of other clients that were
// read in the same turn are never answered.
//
// So the era is found with requests that every broker parses. Before 0.10 a
// broker ignores a version that it does not know and answers in the one that it
// has, and the format of the answer gives it away. This asks the very process at
// the other end of the socket, so it holds during a rolling upgrade or rollback
// and under any inter.broker.protocol.version, which a registration in ZooKeeper
// would not.

// legacyMemory is how long a broker from before 0.10 is not probed again, unless
// a connection to it breaks. Its answer to the probe lists every partition.
const legacyMemory = 5 * time.Minute

type detection struct {
	versions Versions
	at       time.Time
}

// negotiate connects, finds out what the broker speaks and logs in.
func (c *Cluster) negotiate(ctx context.Context, addr string) (*wire, error) {
	var pinned Versions
	if c.opts.Version != "" && c.opts.Version != "auto" {
		var err error
		if pinned, err = ParseVersion(c.opts.Version); err != nil {
			return nil, err
		}
	}
	attempt := func(steps ...func(context.Context, *wire) error) (*wire, error) {
		w, err := c.connect(ctx, addr)
		if err != nil {
			return nil, err
		}
		w.versions = pinned
		for _, step := range steps {
			if err := step(ctx, w); err != nil {
				w.close()
				return nil, err
			}
		}
		return w, nil
	}
	if pinned.legacy() {
		return attempt(c.authenticate)
	}
	if known, ok := c.recall(addr); ok {
		pinned = known
		return attempt(c.watch, c.authenticate)
	}

	var w *wire
	var err error
	if c.opts.SASL.Mechanism != "" {
		// On a SASL listener, 0.9 takes any first request for a bad Kerberos token,
		// and only hangs up.
		if err := c.checkLoginWanted(ctx, addr); err != nil {
			return nil, err
		}
		if w, err = attempt(askVersions, c.authenticate); errors.Is(err, errRefusesAll) && c.opts.SASL.Kerberos != nil {
			return attempt(c.authenticateBare, c.identify)
		}
		return w, err
	}
	for range 2 {
		if w, err = attempt(c.identify); !errors.Is(err, errRefusesProbe) {
			return w, err
		}
	}
	if c.wasLegacy(addr) {
		return nil, err // a proxy in front of it may be hanging up while it restarts
	}
	// No broker before 0.10 refuses the probe, and twice is no accident. This is a
	// listener that wants a login, or a server that has dropped the probe's version.
	return attempt(askVersions)
}

// checkLoginWanted keeps a login from a 0.9 port that does not use SASL, where it
// would do the same harm as ApiVersions. Only the probe tells, and a port that
// does use SASL counts it as a failed login. So it is sent once, and only if
// nothing else rules that mistake out: ZooKeeper, a pinned version, or TLS 1.3,
// which brokers have from 2.5 on.
func (c *Cluster) checkLoginWanted(ctx context.Context, addr string) error {
	o := &c.opts
	if c.loginWanted.Load() || o.SeedsAreLive || o.Version != "" && o.Version != "auto" {
		return nil
	}
	w, err := c.connect(ctx, addr)
	if err != nil {
		return err
	}
	defer w.close()
	if secure, ok := w.Conn.(*tls.Conn); ok && secure.ConnectionState().Version >= tls.VersionTLS13 {
		c.loginWanted.Store(true)
		return nil
	}
	patience, cancel := c.bound(ctx, c.opts.Timeout/3)
	defer cancel()
	if modern, err := answersInVersion(patience, w, noTopics()); err == nil && !modern {
		return o.SASL.refused("this listener does not use SASL; see security.protocol")
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	c.loginWanted.Store(true)
	return nil
}

// noTopics is the probe. In version 0, an empty list means all topics.
func noTopics() kmsg.Request {
	return &kmsg.MetadataRequest{Version: 1, Topics: []kmsg.MetadataRequestTopic{}}
}

var (
	errRefusesProbe = errors.New("it hung up on a request for metadata")
	errRefusesAll   = errors.New("it hangs up on every request (is it a Kafka broker, and is security.protocol right?)")
)

// hungUp wraps err in meaning if the broker has closed the connection.
func hungUp(ctx context.Context, err, meaning error) error {
	if ctx.Err() == nil && broken(err) && !Fatal(err) {
		return fmt.Errorf("%w: %w", meaning, err)
	}
	return err
}

// identify sets w.versions. What a broker from before 0.10 speaks overrides
// versions that the user has pinned, because later ones would harm it.
func (c *Cluster) identify(ctx context.Context, w *wire) error {
	modern, err := answersInVersion(ctx, w, noTopics())
	if err != nil {
		return hungUp(ctx, err, errRefusesProbe)
	}
	if modern {
		return askVersions(ctx, w)
	}
	// No harmless request tells 0.8.1 from 0.8.2. None is needed: 0.8 meets a request
	// that it does not have by closing that one connection.
	era := release{0, 8, 2}
	if is09, err := answersInVersion(ctx, w, &kmsg.FetchRequest{Version: 1, ReplicaID: -1}); err != nil {
		return err
	} else if is09 {
		era = release{0, 9, 0}
	}
	w.versions = era.versions()
	c.mu.Lock()
	c.legacy[w.addr] = detection{w.versions, time.Now()}
	c.mu.Unlock()
	return c.watch(ctx, w)
}

// answersInVersion sends a request of version 1, and reports whether the answer
// is in that version's format or in that of version 0.
func answersInVersion(ctx context.Context, w *wire, req kmsg.Request) (bool, error) {
	body, err := w.send(ctx, req)
	if err != nil {
		return false, err
	}
	resp := req.ResponseKind()
	if resp.ReadFrom(body) == nil && bytes.Equal(resp.AppendTo(nil), body) {
		return true, nil
	}
	resp.SetVersion(0)
	if err := resp.ReadFrom(body); err != nil {
		return false, fmt.Errorf("%w: %w", errNotKafka, err)
	}
	return false, nil
}

// askVersions sets w.versions, unless the user has pinned them.
func askVersions(ctx context.Context, w *wire) error {
	if w.versions.max != nil {
		return nil
	}
	resp, err := exchange[*kmsg.ApiVersionsResponse](ctx, w, kmsg.NewPtrApiVersionsRequest())
	if err != nil {
		return hungUp(ctx, err, errRefusesAll)
	}
	w.versions = Versions{max: make(map[int16]int16, len(resp.ApiKeys))}
	for _, key := range resp.ApiKeys {
		w.versions.max[key.ApiKey] = key.MaxVersion
	}
	return CodeError(resp.ErrorCode)
}

// watch has an old broker probed again once w breaks, as it does at an upgrade.
func (c *Cluster) watch(_ context.Context, w *wire) error {
	w.onBreak = func() { c.forgetVersions(w.addr) }
	return nil
}

func (c *Cluster) recall(addr string) (Versions, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known, ok := c.legacy[addr]
	return known.versions, ok && time.Since(known.at) < legacyMemory
}

func (c *Cluster) forgetVersions(addr string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, ok := c.legacy[addr]; ok {
		c.legacy[addr] = detection{}
	}
}

// wasLegacy reports whether a broker from before 0.10 has ever answered at addr.
func (c *Cluster) wasLegacy(addr string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, ok := c.legacy[addr]
	return ok
}
