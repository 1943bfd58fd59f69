package cli

import (
	"errors"
	"io"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/zkconsumer/zkconsumer/internal/cli/demo"
)

func newDemoCommand() *cobra.Command {
	var zookeeper string
	var serve bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch a group rebalance and survive a crash; needs no servers",
		Long: `Starts ZooKeeper and brokers in this process, produces, adds members to a group
and crashes one, showing who owns what and the lag. It ends by counting the
messages produced, handled, lost and repeated, and fails if any was lost.

With --zookeeper it does the same on a real cluster, in a new topic and group
named zkconsumer-demo-*, which it leaves there.`,
		Example: `  zkconsumer demo
  zkconsumer demo --zookeeper zk1:2181
  zkconsumer demo --serve`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			out := cmd.OutOrStdout()
			switch onReal := cmd.Flags().Changed("zookeeper"); {
			case serve && onReal:
				return errors.New("--serve starts a cluster of its own, so it cannot be used with --zookeeper")
			case serve:
				return demo.Serve(cmd.Context(), out, invocation(os.Args[0]))
			case onReal && zookeeper == "":
				return errors.New("--zookeeper is empty: give host:port, or leave the flag out")
			}
			return demo.Run(cmd.Context(), demo.Options{
				ZooKeeper: zookeeper, Out: out, Live: redraws(out), Step: 2 * time.Second,
				Warn: func(err error) { warn(cmd, err) },
			})
		},
	}
	cmd.Flags().StringVar(&zookeeper, "zookeeper", "", "use the real cluster at `host:port,...[/chroot]`")
	cmd.Flags().BoolVar(&serve, "serve", false, "only keep an in-process cluster up, and print commands to try on it")
	return cmd
}

// redraws reports whether out is a terminal that can move its cursor, and is
// tall enough for the demo's table.
func redraws(out io.Writer) bool {
	const tableRows = 11
	file, ok := out.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" || runtime.GOOS == "windows" && os.Getenv("WT_SESSION") == "" {
		return false
	}
	_, rows, err := term.GetSize(int(file.Fd()))
	return err == nil && (rows == 0 || rows > tableRows)
}

// invocation returns what the user types to run the program at path again.
func invocation(path string) string {
	switch {
	case strings.Contains(path, "go-build"):
		return "go run ./cmd/zkconsumer"
	case strings.Contains(path, " "):
		return `"` + path + `"`
	}
	return path
}
