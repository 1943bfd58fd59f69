// Command prepare fills the cache of package realcluster before a test run.
// Without a JDK or Maven it does nothing, or fails if CI=true.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"

	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

func main() {
	report := flag.Bool("report", false, "only say what the tests leave out on this machine")
	flag.Parse()
	if *report {
		if _, err := rig.LastRelease(context.Background()); err != nil {
			fmt.Printf("Left out: members of the last release beside today's (%v).\n", err)
		}
	}
	err := realcluster.Available()
	switch {
	case err != nil && *report:
		fmt.Printf("Left out: every test against real ZooKeeper, Kafka or JVM clients (%v).\n", err)
		return
	case *report, err != nil && !realcluster.Mandatory():
		return
	case err == nil:
		err = realcluster.Prepare(context.Background())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "prepare:", err)
		os.Exit(1)
	}
}
