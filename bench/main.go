// Command bench measures zkconsumer beside its peers on real brokers, and holds
// the figures against the project's targets. It needs Linux, a JDK and Maven,
// and must run in its own directory. docs/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// benchCase is one table of the output.
type benchCase struct {
	name string
	run  func(context.Context, *rig) (*table, error)
}

var cases = []benchCase{
	{"plain", plain}, {"snappy", snappy}, {"gzip", gzip}, {"large", large}, {"console", console},
	{"latency", latency}, {"idle", idle}, {"backlog", backlog}, {"commit", commit}, {"group", group},
	{"distant", distant}, {"uneven", uneven}, {"hot", hot}, {"pause", pause}, {"quiet", quiet},
	{"zstd", zstd}, {"lz4", lz4}, {"tls", secure}, {"batches", batches}, {"far", far}, {"mirror", mirror}, {"move", move},
	{"inventory", inventory},
	{"runner", emptyHandler}, {"workers", slowHandler},
}

// options are the flags.
type options struct {
	cases, readers  []string
	rounds          int
	size            float64
	profiles, chart string
}

func main() {
	opts, err := parseFlags()
	if err == nil {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = run(ctx, opts)
		stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags() (options, error) {
	var o options
	var names []string
	for _, c := range cases {
		names = append(names, c.name)
	}
	chosen := flag.String("cases", strings.Join(names, ","), "the cases to run")
	readers := flag.String("readers", strings.Join(allReaders, ","), "the readers to run; a target that needs another is left out")
	flag.IntVar(&o.rounds, "rounds", 3, "runs of each reader in each case")
	flag.Float64Var(&o.size, "size", 1, "multiplies the numbers of messages and the lengths of timed cases")
	flag.StringVar(&o.profiles, "profiles", "", "write the Go readers' CPU profiles into this `directory`")
	flag.StringVar(&o.chart, "chart", "", "draw the cases plain, snappy and gzip into this SVG `file`")
	flag.Parse()
	o.cases, o.readers = strings.Split(*chosen, ","), strings.Split(*readers, ",")
	switch {
	case runtime.GOOS != "linux":
		return o, errors.New("only Linux is supported: memory and CPU are read from /proc")
	case flag.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q", flag.Arg(0))
	case o.rounds < 1 || !(o.size > 0):
		return o, errors.New("-rounds and -size must be above 0")
	}
	return o, errors.Join(checkNames("case", o.cases, names), checkNames("reader", o.readers, allReaders))
}

func checkNames(kind string, given, known []string) error {
	for _, name := range given {
		if !slices.Contains(known, name) {
			return fmt.Errorf("unknown %s %q: want some of %s", kind, name, strings.Join(known, ","))
		}
	}
	return nil
}

// run fails if a case cannot be measured, but not for a missed target.
func run(ctx context.Context, opts options) error {
	r, err := newRig(ctx, opts)
	if err != nil {
		return err
	}
	defer r.close()
	fmt.Printf("%d cores, %s, size %g. Cells are medians of %d rounds (least-most).\n", runtime.NumCPU(), runtime.Version(), opts.size, opts.rounds)
	var targets []target
	var failures []error
	tables := map[string]*table{}
	for _, c := range cases {
		if !slices.Contains(opts.cases, c.name) || ctx.Err() != nil {
			continue
		}
		began := time.Now()
		t, err := c.run(ctx, r)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", c.name, err))
			fmt.Printf("\n%s failed: see the end\n", c.name)
			if t != nil {
				t.print(os.Stdout) // what it had measured until then
			}
			continue
		}
		fmt.Printf("\n%s: %s (took %.0f s)\n", c.name, t.title, time.Since(began).Seconds())
		t.print(os.Stdout)
		tables[c.name] = t
		for _, target := range t.targets {
			target.name = c.name + ": " + target.name
			targets = append(targets, target)
		}
	}
	fmt.Println()
	printTargets(os.Stdout, targets)
	if opts.chart != "" {
		failures = append(failures, writeChart(opts.chart, tables))
	}
	return errors.Join(append(failures, ctx.Err())...)
}
