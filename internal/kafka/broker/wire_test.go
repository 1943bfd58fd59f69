package broker

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/retry"
)

// narrowLink carries perSecond bytes a second, until ended is closed.
type narrowLink struct {
	net.Conn
	ended     <-chan struct{}
	perSecond int
	writes    int
}

func (l *narrowLink) Write(p []byte) (int, error) {
	l.writes++
	select {
	case <-time.After(time.Duration(len(p)) * time.Second / time.Duration(l.perSecond)):
		return len(p), nil
	case <-l.ended:
		return 0, context.DeadlineExceeded
	}
}

func TestLargeRequestIsWrittenInPiecesThatSuitTheLink(t *testing.T) {
	for name, c := range map[string]struct{ perSecond, mostWrites int }{
		"narrow": {10 << 10, 128},
		"wide":   {1 << 30, 12},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := retry.WithSilenceTimeout(t.Context(), 30*time.Second)
				defer cancel()
				link := &narrowLink{ended: ctx.Done(), perSecond: c.perSecond}
				w := &wire{Conn: link}
				if err := w.write(ctx, make([]byte, 8<<20)); err != nil || link.writes > c.mostWrites {
					t.Errorf("%d writes, want at most %d; error: %v", link.writes, c.mostWrites, err)
				}
			})
		})
	}
}
