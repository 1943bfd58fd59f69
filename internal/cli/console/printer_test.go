package console

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/stream"
)

const (
	perPartition = 3000
	lineSize     = 100 // so that a batch takes several writes
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func filled(t *testing.T) *connectortest.Cluster {
	t.Parallel()
	cluster := connectortest.New(t)
	cluster.CreateTopic("t", 1)
	for i := range perPartition {
		cluster.Produce("t", 0, fmt.Sprintf("%099d", i))
	}
	return cluster
}

// join returns a function that runs a Printer as a new member of group g.
func join(t *testing.T, cluster *connectortest.Cluster, id string) func(context.Context, io.Writer, int64) (int64, error) {
	cfg := cluster.Config("g")
	must(t, cfg.Set("consumer.id", id))
	must(t, cfg.Set("rebalance.release.timeout.ms", "200"))
	c, err := connector.Create(t.Context(), cfg)
	must(t, err)
	t.Cleanup(c.Abort)
	streams, err := c.CreateMessageStreamsByFilter(t.Context(), stream.Whitelist("t"), 1)
	must(t, err)
	format, _, err := NewFormatter("DefaultMessageFormatter", nil)
	must(t, err)
	return func(ctx context.Context, out io.Writer, limit int64) (int64, error) {
		n, err := Printer{Out: out, Format: format, Limit: limit}.Run(ctx, streams[0])
		return n, errors.Join(err, c.Shutdown(context.Background()))
	}
}

func TestAHalfWrittenLineIsNotCommitted(t *testing.T) {
	cluster := filled(t)
	room := 1234*lineSize + lineSize - 1
	n, err := join(t, cluster, "a")(t.Context(), writerFunc(func(p []byte) (int, error) {
		if len(p) > room {
			return room, syscall.ENOSPC
		}
		room -= len(p)
		return len(p), nil
	}), -1)
	if got := cluster.Offsets("g", "t")[0]; n != 1234 || got != n || !errors.Is(err, ErrOutput) || !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("processed %d, committed %d, %v", n, got, err)
	}
}

func TestLimitIntoAFile(t *testing.T) {
	cluster := filled(t)
	file, err := os.Create(filepath.Join(t.TempDir(), "out"))
	must(t, err)
	defer file.Close()
	n, err := join(t, cluster, "a")(t.Context(), file, 1234)
	must(t, err)
	data, err := os.ReadFile(file.Name())
	if got := cluster.Offsets("g", "t")[0]; n != 1234 || got != n || len(data) != 1234*lineSize || !bytes.HasSuffix(data, []byte("01233\n")) {
		t.Errorf("processed %d, committed %d, wrote %d bytes, %v", n, got, len(data), err)
	}
}

// A member whose write hangs loses its partition to another. Only the lines of
// that one write may be printed by both.
func TestHandoverDuringABlockedWrite(t *testing.T) {
	cluster := filled(t)
	ctx, stop := context.WithCancel(t.Context())
	var first, second strings.Builder
	blocked, unblock := make(chan int), make(chan struct{})
	run, writes := join(t, cluster, "b"), 0
	var running sync.WaitGroup
	running.Go(func() {
		_, err := run(ctx, writerFunc(func(p []byte) (int, error) {
			if writes++; writes == 3 {
				blocked <- len(p)
				<-unblock
			}
			return first.Write(p)
		}), -1)
		if err != nil {
			t.Error(err)
		}
	})
	hanging := <-blocked
	before := first.Len()
	_, err := join(t, cluster, "a")(ctx, &second, int64(perPartition-before/lineSize))
	close(unblock)
	cluster.Produce("t", 0, strings.Repeat("z", lineSize-1))
	cluster.WaitCommitted("g", "t")
	stop()
	running.Wait()
	must(t, err)
	if !strings.HasPrefix(second.String(), fmt.Sprintf("%099d\n", before/lineSize)) || first.Len() != before+hanging+lineSize {
		t.Errorf("the first member wrote %d + %d bytes, then %d in all; the second began at %.99s", before, hanging, first.Len(), second.String())
	}
}
