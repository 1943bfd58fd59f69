package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"zkconsumer": main})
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
