package fetchermgr

import (
	"context"

	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/stream"
)

// lazySession is a ZooKeeper session that is opened when needed, and again once
// it has expired.
type lazySession struct {
	opts zksession.Options
	// current holds the session, or nil. Whoever takes that out has the lock.
	current chan *zksession.Session
	closed  bool
}

func (l *lazySession) get(ctx context.Context) (session *zksession.Session, err error) {
	select {
	case session = <-l.current:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	defer func() { l.current <- session }()
	switch {
	case l.closed:
		return nil, stream.ErrClosed
	case session == nil:
	case session.Err() == nil:
		return session, nil
	default:
		session.Close()
	}
	return zksession.Dial(ctx, l.opts)
}

func (l *lazySession) close() {
	if session := <-l.current; session != nil {
		session.Close()
	}
	l.closed = true
	l.current <- nil
}
