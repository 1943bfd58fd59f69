package zksession

import "context"

// Lazy is a session that is opened when it is needed, and again once it has
// expired. It suits a client that owns no ephemeral node and sets no watch.
type Lazy struct {
	opts Options
	// current holds the session, or nil. Whoever takes that out has the lock.
	current chan *Session
	life    context.Context
	end     context.CancelFunc
}

// NewLazy does not connect yet.
func NewLazy(opts Options) *Lazy {
	l := &Lazy{opts: opts, current: make(chan *Session, 1)}
	l.life, l.end = context.WithCancel(context.Background())
	l.current <- nil
	return l
}

// Get returns a live session. After Close its error matches ErrEnded.
func (l *Lazy) Get(ctx context.Context) (session *Session, err error) {
	select {
	case session = <-l.current:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	defer func() { l.current <- session }()
	if session != nil {
		if session.Err() == nil {
			return session, nil
		}
		session.Close()
	}
	if l.life.Err() != nil {
		return nil, errClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.life, cancel)()
	return Dial(ctx, l.opts)
}

// Close ends the session and any attempt to open one. It may be called twice.
func (l *Lazy) Close() {
	l.end()
	if session := <-l.current; session != nil {
		session.Close()
	}
	l.current <- nil
}
