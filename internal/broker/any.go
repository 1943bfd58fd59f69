package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// hedgeDelay is how long a broker has a question to itself.
const hedgeDelay = 250 * time.Millisecond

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
			c.seeded = slices.Clone(addrs)
			c.mu.Unlock()
		}
		done <- err
	}()
	return done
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
		tried    = map[string]bool{}
		running  int
		errs     []error
		seeding  <-chan error
		reseeded bool
	)
	defer workers.Wait()
	ctx, cancel := c.bound(ctx, c.opts.Timeout)
	defer cancel()
	for ctx.Err() == nil {
		addrs := slices.DeleteFunc(c.known(), func(addr string) bool { return tried[addr] })
		if !reseeded && (len(tried) > 0 || len(addrs) == 0) {
			reseeded, seeding = true, c.reseed(ctx)
		}
		if len(addrs) > 0 {
			a := answer{addr: addrs[0]}
			tried[a.addr] = true
			running++
			workers.Go(func() {
				a.err = c.Call(ctx, a.addr, func(conn *Conn) (err error) {
					a.value, err = ask(conn)
					return err
				})
				select {
				case answers <- a:
				case <-ctx.Done():
				}
			})
		}
		if running == 0 && seeding == nil {
			if len(errs) == 0 {
				return none, errors.New("no broker is registered")
			}
			return none, Summary(errs)
		}
		select {
		case a := <-answers:
			running--
			if a.err == nil {
				c.mu.Lock()
				c.preferred = a.addr
				c.mu.Unlock()
				return a.value, nil
			}
			if Fatal(a.err) {
				return none, a.err
			}
			errs = append(errs, a.err)
		case err := <-seeding:
			seeding = nil
			if err != nil {
				errs = append(errs, fmt.Errorf("list the brokers: %w", err))
			}
		case <-time.After(hedgeDelay):
		case <-ctx.Done():
		}
	}
	return none, Summary(slices.Insert(errs, 0, fmt.Errorf("ask brokers %v: %w", c.known(), context.Cause(ctx))))
}
