package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/retry"
)

const (
	// hedgeDelay is how long a silent broker has a question to itself.
	hedgeDelay = 250 * time.Millisecond
	// failureRest is how long a broker that failed is left alone, while a silent
	// one keeps the question open.
	failureRest = time.Second
)

// known lists the addresses that we have heard of, the most promising first.
func (c *Cluster) known() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var addrs []string
	for _, addr := range slices.Concat([]string{c.preferred}, c.seeded, c.advertised) {
		if addr != "" && !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// reseed asks for seeds in the background; the channel gives the outcome.
func (c *Cluster) reseed(ctx context.Context) <-chan error {
	done := make(chan error, 1)
	go func() {
		addrs, err := c.seeds(ctx)
		if len(addrs) > 0 {
			c.mu.Lock()
			c.seeded, c.seededAt = slices.Clone(addrs), time.Now()
			c.mu.Unlock()
		}
		done <- err
	}()
	return done
}

// canvass is the state of one question that is put to broker after broker.
type canvass struct {
	running  map[string]bool
	failedAt map[string]time.Time
	errs     map[string]error // by address; "" is the seeds
}

// next returns a broker that has not been asked or, if again, has had its rest.
func (v canvass) next(addrs []string, again bool) (string, bool) {
	for _, addr := range addrs {
		if !v.running[addr] && v.errs[addr] == nil {
			return addr, true
		}
	}
	var rested string
	since := time.Now().Add(-failureRest)
	for addr, at := range v.failedAt {
		if again && !v.running[addr] && at.Before(since) {
			rested, since = addr, at
		}
	}
	return rested, rested != ""
}

// failure sums up first, if any, and what each broker said.
func (v canvass) failure(first ...error) error {
	for _, addr := range slices.Sorted(maps.Keys(v.errs)) {
		first = append(first, v.errs[addr])
	}
	if len(first) == 0 {
		return errors.New("no broker is registered")
	}
	return Summary(first)
}

// AnyBroker is Call on one broker after another, until fn returns nil. A broker
// that is slow is not given up, so fn may run several times at once.
func (c *Cluster) AnyBroker(ctx context.Context, fn func(*Conn) error) error {
	_, err := askAny(ctx, c, func(conn *Conn) (struct{}, error) { return struct{}{}, fn(conn) })
	return err
}

// askAny returns the first good answer to a question that any broker can
// answer. It turns to the next broker when one fails or is slow, without
// giving up on the slow one, so ask may run several times at once.
func askAny[T any](ctx context.Context, c *Cluster, ask func(*Conn) (T, error)) (T, error) {
	type answer struct {
		addr  string
		value T
		err   error
	}
	var (
		none     T
		workers  sync.WaitGroup
		answers  = make(chan answer)
		v        = canvass{map[string]bool{}, map[string]time.Time{}, map[string]error{}}
		seeding  <-chan error
		reseeded bool
		quiet    <-chan struct{} // the broker that was asked last has fallen silent
	)
	defer workers.Wait()
	ctx, cancel := c.bound(ctx, c.opts.Timeout)
	defer cancel()
	for first := true; ctx.Err() == nil; first = false {
		addr, found := v.next(c.known(), len(v.running) > 0 || seeding != nil)
		if !reseeded && (!first || !found) {
			reseeded, seeding = true, c.reseed(ctx)
		}
		if found {
			v.running[addr] = true
			// An answer that is on its way would only be slowed by a second one.
			silence, stop := retry.WithSilenceTimeout(ctx, hedgeDelay)
			quiet = silence.Done()
			workers.Go(func() {
				defer stop()
				a := answer{addr: addr}
				a.err = c.lend(boundContext{ctx, silence}, addr, 0, func(conn *Conn) (err error) {
					a.value, err = ask(conn)
					return err
				})
				select {
				case answers <- a:
				case <-ctx.Done():
				}
			})
		}
		if len(v.running) == 0 && seeding == nil {
			return none, v.failure()
		}
		var again <-chan time.Time
		if quiet == nil {
			again = time.After(hedgeDelay)
		}
		select {
		case a := <-answers:
			if a.err == nil {
				c.mu.Lock()
				c.preferred = a.addr
				c.mu.Unlock()
				return a.value, nil
			}
			if Fatal(a.err) {
				return none, a.err
			}
			delete(v.running, a.addr)
			v.failedAt[a.addr], v.errs[a.addr] = time.Now(), a.err
		case err := <-seeding:
			seeding = nil
			if err != nil {
				v.errs[""] = fmt.Errorf("list the brokers: %w", err)
			}
		case <-quiet:
			quiet = nil
		case <-again:
		case <-ctx.Done():
		}
	}
	return none, v.failure(fmt.Errorf("ask brokers %v: %w", c.known(), context.Cause(ctx)))
}
