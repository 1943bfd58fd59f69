package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
)

func TestLagWatchOutlastsOutages(t *testing.T) {
	t.Parallel()
	cluster := connectortest.New(t, connectortest.Brokers(1))
	cluster.CreateTopic("orders", 1)
	cluster.Produce("orders", 0, "a", "b", "c", "d")
	cluster.SetOffset("g", "orders", 0, 0)
	link := cluster.Config("g")
	address, _ := link.Get("zookeeper.connect")

	ctx, interrupt := context.WithTimeout(t.Context(), 2*time.Minute)
	defer interrupt()
	r, w := io.Pipe()
	status := make(chan int, 1)
	go func() {
		defer w.Close()
		args := []string{"lag", "--zookeeper", address, "--group", "g", "--watch", "--interval", "5ms", "--json"}
		status <- Run(ctx, args, Env{Stdout: w, Stderr: io.Discard})
	}()
	type reading struct {
		groupview.View
		Rates groupview.Rates
	}
	lines := bufio.NewScanner(r)
	until := func(what string, holds func(reading) bool) {
		t.Helper()
		for lines.Scan() {
			var got reading
			if err := json.Unmarshal(lines.Bytes(), &got); err != nil {
				t.Fatal(err)
			}
			if holds(got) {
				return
			}
		}
		t.Fatalf("the watch ended before %s", what)
	}

	until("a first reading", func(r reading) bool { return r.TotalLag == 4 })
	cluster.ExpireSession(link)
	cluster.SetOffset("g", "orders", 0, 1)
	until("progress showed on a new session", func(r reading) bool { return r.TotalLag == 3 && r.Rates.CatchUp != nil })
	cluster.StopBroker(1)
	until("the outage showed", func(r reading) bool { return len(r.Problems) > 0 })
	cluster.StartBroker(1)
	until("the broker was back", func(r reading) bool { return r.TotalLag == 3 && len(r.Problems) == 0 })

	interrupt()
	_, _ = io.Copy(io.Discard, r)
	if got := <-status; got != 0 {
		t.Errorf("status %d after an interrupt", got)
	}
}
