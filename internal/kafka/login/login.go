// Package login gets the credentials that a third party issues for a broker:
// Kerberos tickets and OAuth tokens.
//
// Its types are safe for concurrent use, keep what they were issued while it is
// good, and need no closing. No error quotes a key, a secret or a token.
package login

import (
	"context"
	"errors"
	"sync"
	"time"
)

// ErrUnavailable marks a failure that says nothing about the credentials, so
// that trying again may mend it.
var ErrUnavailable = errors.New("the login server is unavailable")

// issued is a credential and its life.
type issued[T any] struct {
	value            T
	renewAt, expires time.Time
}

// issuedUntil has value renewed when four fifths of its life are over, and at
// the latest after limit.
func issuedUntil[T any](value T, expires time.Time, limit time.Duration) issued[T] {
	return issued[T]{value, time.Now().Add(min(time.Until(expires)/5*4, limit)), expires}
}

// cache holds one credential. Callers share one request for a new one, so many
// connections at once cost the login server no more than one.
type cache[T any] struct {
	mu      sync.Mutex
	held    issued[T]
	pending *request[T]
}

type request[T any] struct {
	done chan struct{}
	got  issued[T]
	err  error
}

// get returns the credential, after a call of fetch if it is due for renewal.
// While the login server is unavailable, one that has not expired still serves.
func (c *cache[T]) get(ctx context.Context, fetch func(context.Context) (issued[T], error)) (none T, err error) {
	for {
		c.mu.Lock()
		held, r := c.held, c.pending
		if time.Now().Before(held.renewAt) {
			c.mu.Unlock()
			return held.value, nil
		}
		if r == nil {
			r = &request[T]{done: make(chan struct{})}
			c.pending = r
			go c.run(ctx, r, fetch) // the Kerberos library takes no context
		}
		c.mu.Unlock()

		var patience <-chan time.Time
		if time.Until(held.expires) > 2*renewalPatience {
			patience = time.After(renewalPatience)
		}
		select {
		case <-ctx.Done():
			return none, context.Cause(ctx)
		case <-patience:
			return held.value, nil
		case <-r.done:
		}
		switch {
		case errors.Is(r.err, errAbandoned):
		case errors.Is(r.err, ErrUnavailable) && time.Now().Before(held.expires):
			return held.value, nil
		default:
			return r.got.value, r.err
		}
	}
}

// renewalPatience is how long a login waits for a new credential while the old
// one is still good.
const renewalPatience = 2 * time.Second

var errAbandoned = errors.New("the caller that began the request has gone")

func (c *cache[T]) run(ctx context.Context, r *request[T], fetch func(context.Context) (issued[T], error)) {
	defer close(r.done)
	if r.got, r.err = fetch(ctx); r.err != nil && ctx.Err() != nil {
		r.err = errAbandoned
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pending = nil; r.err == nil {
		c.held = r.got
	}
}
