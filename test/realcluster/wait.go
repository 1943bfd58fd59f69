package realcluster

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// patience bounds every wait. It is sized for an overloaded machine.
const patience = 2 * time.Minute

// errExited ends a wait early: what it waits for is gone.
var errExited = errors.New("it has exited")

// await polls check until it returns nil, and otherwise reports its last error.
func await(ctx context.Context, what string, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		if errors.Is(err, errExited) {
			return fmt.Errorf("wait for %s: %w", what, err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w: %w", what, ctx.Err(), err)
		case <-time.After(pause):
		}
	}
}
