// Zkconsumer reads Kafka topics as a member of a ZooKeeper consumer group, and
// inspects and repairs such groups. Run it with --help for its commands.
package main

import (
	"context"
	"os"

	"github.com/zkconsumer/zkconsumer/internal/cli"
)

// version is set with -ldflags "-X main.version=...".
var version string

func main() {
	ctx, stop := cli.SignalContext(context.Background())
	status := cli.Run(ctx, os.Args[1:], cli.Env{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Version: version})
	stop()
	os.Exit(status)
}
