// Package command runs zkconsumer as a process, against clusters of connectortest.
package command

import (
	"context"
	"flag"
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/zkconsumer/zkconsumer/internal/cli"
)

func TestMain(m *testing.M) {
	// The tests mostly wait. The command line overrides this.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	testscript.Main(m, map[string]func(){"zkconsumer": zkconsumer})
}

// zkconsumer does what cmd/zkconsumer does, which cannot be imported.
func zkconsumer() {
	ctx, stop := cli.SignalContext(context.Background())
	status := cli.Run(ctx, os.Args[1:], cli.Env{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr})
	stop()
	os.Exit(status)
}

// TestScripts gives each script a cluster of its own: $ZK and $BROKERS are its
// addresses, and nothing listens at $CLOSED.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		Setup:               setUpCluster,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"topic":          onCluster(2, createTopic),
			"put":            onCluster(3, put),
			"fill":           onCluster(3, fill),
			"offsets":        onCluster(2, printOffsets),
			"set-offset":     onCluster(4, setOffset),
			"job":            onCluster(2, startJob),
			"expire":         onCluster(3, expire),
			"wait-owners":    onCluster(3, waitOwners),
			"wait-committed": onCluster(2, waitCommitted),
			"znode":          onCluster(2, znode),
		},
	})
}
