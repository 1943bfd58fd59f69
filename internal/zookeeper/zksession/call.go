package zksession

import (
	"context"
	"errors"
	"fmt"

	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// await returns when a request may be sent: the session has a server, and no
// abandoned write is still on its way there.
func (s *Session) await(ctx context.Context) error {
	for {
		if err := s.interrupted(ctx); err != nil {
			return err
		}
		s.mu.Lock()
		wait, open := s.ready, s.up
		for write := range s.abandoned {
			wait, open = write, false
			break
		}
		s.mu.Unlock()
		if open {
			return nil
		}
		select {
		case <-wait:
		case <-ctx.Done():
		case <-s.ctx.Done():
		}
	}
}

func (s *Session) interrupted(ctx context.Context) error {
	if err := s.Err(); err != nil {
		return err
	}
	return ctx.Err()
}

// pending is a library call on a goroutine of its own, since the library's
// calls cannot be cancelled.
type pending[T any] struct {
	done  chan struct{}
	value T
	err   error
}

func start[T any](s *Session, call func() (T, error)) (*pending[T], error) {
	p := &pending[T]{done: make(chan struct{})}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.Err(); err != nil {
		return nil, err
	}
	s.calls.Go(func() {
		p.value, p.err = call()
		if p.err = translate(p.err); errors.Is(p.err, ErrExpired) {
			s.end(ErrExpired)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.abandoned, p.done)
		close(p.done)
	})
	return p, nil
}

// wait reports whether the call has returned.
func (p *pending[T]) wait(ctx context.Context, s *Session) bool {
	select {
	case <-p.done:
	case <-ctx.Done():
	case <-s.ctx.Done():
	}
	return p.returned()
}

func (p *pending[T]) returned() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// read makes a call that is safe to repeat, until a server answers it.
func read[T any](ctx context.Context, s *Session, call func() (T, error)) (T, error) {
	var none T
	for {
		if err := s.await(ctx); err != nil {
			return none, err
		}
		p, err := start(s, call)
		if err != nil {
			return none, err
		}
		if p.wait(ctx, s) && !errors.Is(p.err, errConnectionLost) {
			retry.Progress(ctx)
			return p.value, p.err
		}
	}
}

// write makes a call at most once.
func write[T any](ctx context.Context, s *Session, call func() (T, error)) (T, error) {
	var none T
	if err := s.await(ctx); err != nil {
		return none, err
	}
	if err := s.RequireWritable(); err != nil {
		return none, err
	}
	p, err := start(s, call)
	if err != nil {
		return none, err
	}
	if !p.wait(ctx, s) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !p.returned() {
			s.abandoned[p.done] = struct{}{}
			return none, fmt.Errorf("%w: %w", ErrOutcomeUnknown, s.interrupted(ctx))
		}
	}
	if errors.Is(p.err, errConnectionLost) {
		cause := s.Err()
		if cause == nil {
			cause = p.err
		}
		return none, fmt.Errorf("%w: %w", ErrOutcomeUnknown, cause)
	}
	if p.err == nil {
		retry.Progress(ctx)
	}
	return p.value, p.err
}

// absolute checks a path and puts the chroot before it.
func (s *Session) absolute(path string) (string, error) {
	if err := CheckPath(path); err != nil {
		return "", err
	}
	if path == "/" && s.ensemble.Chroot != "" {
		return s.ensemble.Chroot, nil
	}
	return s.ensemble.Chroot + path, nil
}
