package connector

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/config"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/meters"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// stepTimeout is how long a server may stay silent in one exchange with the
// group or the offset store, so that it cannot hold up the next handover for long.
const stepTimeout = 10 * time.Second

// parts is what a connector's goroutines share. Create sets all but the last
// block, which mu guards.
type parts struct {
	settings  config.Settings
	log       *slog.Logger
	meters    *meters.Set
	problems  *problem.Board
	backend   backend
	owned     *ownedTable
	committer *committer
	listener  *listener

	// running ends when shutdown begins, and drainCtx when it stops waiting for
	// messages in hand.
	running   context.Context
	stop      context.CancelFunc
	drainCtx  context.Context
	stopDrain context.CancelCauseFunc
	aborted   atomic.Bool

	wake     retry.Signal // asks the loop for a round
	progress retry.Signal // tells stream creation to look at the partitions again

	mu       sync.Mutex
	state    sharedState
	drainers int // calls of Shutdown whose contexts have not ended
}

// sharedState is what one goroutine decides and others read.
type sharedState struct {
	streams *streamSet // nil until streams are created

	// The loop sets these.
	target  group.Target
	failed  bool // the target is out of date
	served  bool // the last round has claimed what it could of a known assignment
	opened  bool // and has opened all that it claimed
	settled bool // and that was all of it

	// The watchdog sets this while the member should stay out of the group.
	stuck *stuckHandler
}

func newParts(settings config.Settings) *parts {
	p := &parts{
		settings: settings, log: slog.New(slog.DiscardHandler), owned: newOwnedTable(),
		wake: retry.NewSignal(), progress: retry.NewSignal(),
	}
	p.running, p.stop = context.WithCancel(context.Background())
	p.drainCtx, p.stopDrain = context.WithCancelCause(context.Background())
	return p
}

func (p *parts) shared() sharedState {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state
}

func (p *parts) share(change func(*sharedState)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.state)
}

// step returns the context for one exchange, which silence or shutdown may end.
func (p *parts) step() (context.Context, context.CancelFunc) {
	return retry.WithSilenceTimeout(p.running, stepTimeout)
}

// newBackoff times the retries of a round or a commit.
func newBackoff() retry.Backoff {
	return retry.Backoff{Min: 50 * time.Millisecond, Max: 2 * time.Second}
}

// either returns a context that ends when ctx or other does.
func either(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if other.Err() != nil {
		cancel()
	}
	stop := context.AfterFunc(other, cancel)
	return ctx, func() { stop(); cancel() }
}
