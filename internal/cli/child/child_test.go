//go:build unix

package child

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/stream"
)

// The runner takes the return of Handle for the end of the work, and would send
// the same key again once the partition is back.
func TestMessageOfALostPartitionIsInFlightUntilItIsAnswered(t *testing.T) {
	mark := filepath.Join(t.TempDir(), "finished")
	ctx, stop := context.WithCancel(t.Context())
	script := `read -r line; sleep 0.3; : >"$0"; echo '{"id":1}'; cat >/dev/null`
	c, err := Start(ctx, Options{Args: []string{"sh", "-c", script, mark}, Timeout: time.Minute, Warn: func(err error) { t.Error(err) }}, stop)
	if err != nil {
		t.Fatal(err)
	}
	lost, lose := context.WithCancel(t.Context())
	lose()
	_ = c.Handle(lost, stream.Message{})
	if _, err := os.Stat(mark); err != nil {
		t.Error("Handle has returned while the command had the message")
	}

	// The end of the run waits for no answer.
	stop()
	if err := c.Handle(lost, stream.Message{}); !errors.Is(err, context.Canceled) {
		t.Errorf("at the end Handle gave %v", err)
	}
	if err := c.Close(); err != nil {
		t.Error(err)
	}
}
