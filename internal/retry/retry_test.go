package retry

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestSilenceTimeoutBoundsSilenceNotWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outer, cancel := WithSilenceTimeout(t.Context(), 10*time.Second)
		defer cancel()
		inner, cancelInner := WithSilenceTimeout(outer, time.Minute)
		defer cancelInner()
		child, cancelChild := context.WithCancel(inner)
		defer cancelChild()
		for range 100 {
			time.Sleep(9 * time.Second)
			Progress(child)
		}
		began := time.Now()
		if child.Err() != nil {
			t.Fatal("it ended although work went on")
		}
		<-child.Done()
		if took := time.Since(began); took != 10*time.Second {
			t.Errorf("it ended after %v of silence", took)
		}
		for _, err := range []error{outer.Err(), inner.Err(), child.Err(), context.Cause(outer), context.Cause(child)} {
			if !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("it ended with %v", err)
			}
		}
	})
}

func TestCancelledSilenceTimeoutIsNoDeadline(t *testing.T) {
	ctx, cancel := WithSilenceTimeout(t.Context(), time.Hour)
	if cancel(); !errors.Is(ctx.Err(), context.Canceled) {
		t.Errorf("it ended with %v", ctx.Err())
	}
}

func TestBackoffDoublesAndStartsAgainAfterASuccess(t *testing.T) {
	b := Backoff{Min: 3, Max: 10}
	got := []time.Duration{b.Next(), b.Next(), b.Next(), b.Next()}
	if b.After(nil) != nil {
		t.Error("a success is tried again")
	}
	if got = append(got, b.Next()); !slices.Equal(got, []time.Duration{3, 6, 10, 10, 3}) {
		t.Errorf("the pauses are %d", got)
	}
}
