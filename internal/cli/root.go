// Package cli is the zkconsumer command: its flags, and what it prints.
//
// A command reads and writes only through its cobra.Command (InOrStdin,
// OutOrStdout, ErrOrStderr) and ends when cmd.Context() does. To fail, it
// returns an error, which Run prints once.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// Env is what the process gives to the command.
type Env struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Version is what --version prints. If empty, the build information decides.
	Version string
	// Dial, if set, opens every connection to a server.
	Dial dialFunc
}

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

type dialerKey struct{}

// dialerOf returns Env.Dial.
func dialerOf(cmd *cobra.Command) dialFunc {
	dial, _ := cmd.Context().Value(dialerKey{}).(dialFunc)
	return dial
}

// exitStatus is the error of a command that has already said what is wrong.
type exitStatus int //nolint:errname // it is a status first

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// Run runs one command line, without the program's name, and returns the exit
// status.
func Run(ctx context.Context, args []string, env Env) int {
	stderr := &lockedWriter{w: env.Stderr}
	root := newRootCommand(cmp.Or(env.Version, buildVersion()))
	root.SetArgs(append([]string{}, args...)) // cobra reads os.Args for nil
	root.SetIn(env.Stdin)
	root.SetOut(env.Stdout)
	root.SetErr(stderr)

	err := root.ExecuteContext(context.WithValue(ctx, dialerKey{}, env.Dial))
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = fmt.Errorf("interrupted: %w", err)
	}
	_, _ = fmt.Fprintln(stderr, "zkconsumer:", safeLines(strings.TrimSpace(err.Error())))
	return 1
}

func newRootCommand(version string) *cobra.Command {
	root := &cobra.Command{
		Use:   "zkconsumer",
		Short: "Consume Kafka as a ZooKeeper group, and look after such groups",
		Example: `  zkconsumer topics --zookeeper zk1:2181 --create --topic orders --partitions 4
  echo hello | zkconsumer produce --zookeeper zk1:2181 --topic orders
  zkconsumer consume --zookeeper zk1:2181 --topic orders --from-beginning`,
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("zkconsumer {{.Version}}\n")
	root.SetFlagErrorFunc(explainFlagError)
	root.AddCommand(
		// One command a line, by name.
		newCheckConfigCommand(),
		newConsumeCommand(),
		newDemoCommand(),
		newExporterCommand(),
		newGroupsCommand(),
		newInventoryCommand(),
		newLagCommand(),
		newMigrateCommand(),
		newMirrorCommand(),
		newOffsetsCommand(),
		newPerfCommand(),
		newProduceCommand(),
		newRunCommand(),
		newTopicsCommand(),
		newVerifyCommand(),
	)
	for _, cmd := range root.Commands() {
		cmd.Version = version // each of Kafka's tools takes --version
	}
	refuseRepeats(root, "zookeeper", "zkconnect", "zookeeper.connect", "bootstrap-server", "broker-list",
		"group", "topic", "whitelist", "include", "blacklist", "input-file", "output-file", "from-file", "match", "backup-file", "store", "to-datetime",
		"command-config", "consumer.config", "producer.config")
	return root
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
