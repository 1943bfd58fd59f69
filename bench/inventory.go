package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/zkconsumer/zkconsumer/test/fleet"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

// inventory times zkconsumer inventory on fleets of two sizes, with groups of
// every kind and verdict, and fails unless every row is right.
func inventory(ctx context.Context, r *rig) (*table, error) {
	const seconds, cpuPerOffset, partitions = "seconds", "CPU µs/offset", 100
	t := newTable("groups of 100 offsets each, of every kind and verdict, on Kafka 1.1.1; the time includes the sample")
	var rows []string
	for _, groups := range []int{r.scaled(250), r.scaled(1000)} {
		if r.cluster != nil { // the groups of other cases would be read too
			r.cluster.Close()
			r.cluster = nil
		}
		if err := r.use(ctx, servers{version: realcluster.Kafka11}); err != nil {
			return nil, err
		}
		f, err := fleet.Start(ctx, r.cluster, r.name("fleet"), fleet.Options{Groups: groups, Partitions: partitions, Tick: time.Second})
		if err != nil {
			return nil, err
		}
		want := f.Want()
		row := fmt.Sprintf("%d groups", len(want))
		rows = append(rows, row)
		for round := 0; round < r.rounds && err == nil; round++ {
			var run inventoryRun
			if run, err = r.takeInventory(ctx, f); err == nil {
				err = fleet.Compare(run.output, want)
			}
			t.add(row, seconds, run.elapsed.Seconds())
			t.add(row, cpuPerOffset, float64(run.cpu.Microseconds())/float64(len(want)*partitions))
			t.add(row, memory, run.peak)
		}
		if err := errors.Join(err, f.Close()); err != nil {
			return nil, fmt.Errorf("%s: %w", row, err)
		}
	}
	r.cluster.Close()
	r.cluster = nil
	t.atMost("seconds for "+rows[1], t.median(rows[1], seconds), 15)
	t.atMost("MB for "+rows[1], t.median(rows[1], memory), 150)
	t.atMost("CPU for each offset, over that in the small fleet", t.median(rows[1], cpuPerOffset)/t.median(rows[0], cpuPerOffset), 1.2)
	return t, nil
}

type inventoryRun struct {
	output       string
	elapsed, cpu time.Duration
	peak         float64
}

func (r *rig) takeInventory(ctx context.Context, f *fleet.Fleet) (run inventoryRun, err error) {
	const threshold = 20 * time.Second // for being stalled or abandoned
	select {
	case <-time.After(time.Until(f.Built.Add(threshold + time.Second))):
	case <-ctx.Done():
		return run, ctx.Err()
	}
	var out bytes.Buffer
	cmd := exec.Command(filepath.Join(r.dir, "zkconsumer"), "inventory", "--zookeeper", r.cluster.Connect(), "--json",
		"--stalled-after", threshold.String(), "--abandoned-after", threshold.String())
	cmd.Stdout = &out
	start := time.Now()
	p, err := startProcess(ctx, cmd)
	if err != nil {
		return run, err
	}
	defer p.stop()
	for peak, gone := p.peakMB(); gone == nil; peak, gone = p.peakMB() {
		run.peak = peak
		time.Sleep(10 * time.Millisecond)
	}
	if err := p.wait(); err != nil {
		return run, err
	}
	run.output, run.elapsed, run.cpu = out.String(), time.Since(start), p.totalCPU()
	return run, nil
}
