package command

import (
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

// script is one script's cluster. It is the cluster's connectortest.TB.
type script struct {
	*testscript.TestScript // nil before the first command
	env                    *testscript.Env
	cluster                *connectortest.Cluster
}

type scriptKey struct{}

func (s *script) Helper()          {}
func (s *script) Cleanup(f func()) { s.env.Defer(f) }

func (s *script) Fatal(args ...any) {
	if s.TestScript == nil {
		s.env.T().Fatal(args...)
	}
	s.Fatalf("%s", fmt.Sprint(args...))
}

func (s *script) number(text string) int {
	n, err := strconv.Atoi(text)
	s.Check(err)
	return n
}

func setUpCluster(env *testscript.Env) error {
	s := &script{env: env}
	var opts []connectortest.Option
	// A script that needs other brokers than 1.1 has a file that names them.
	if version, err := os.ReadFile(filepath.Join(env.WorkDir, "kafka-version")); err == nil {
		opts = append(opts, connectortest.KafkaVersion(strings.TrimSpace(string(version))))
	}
	s.cluster = connectortest.New(s, opts...)
	env.Values[scriptKey{}] = s
	env.Setenv("ZK", s.cluster.ZooKeeperAddr())
	env.Setenv("BROKERS", strings.Join(s.cluster.BrokerAddrs(), ","))
	env.Setenv("ESC", "\x1b")
	env.Setenv("GORACE", "atexit_sleep_ms=0") // or each run of the command idles for a second

	// The local port of a connection refuses others, and cannot go to another test.
	conn, err := net.Dial("tcp", s.cluster.BrokerAddrs()[0])
	if err != nil {
		return err
	}
	env.Defer(func() { conn.Close() })
	env.Setenv("CLOSED", conn.LocalAddr().String())
	return nil
}

func onCluster(minArgs int, run func(*script, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < minArgs {
			ts.Fatalf("this command takes %d arguments or more, and no !", minArgs)
		}
		s := ts.Value(scriptKey{}).(*script)
		s.TestScript = ts
		run(s, args)
	}
}

// topic NAME PARTITIONS
func createTopic(s *script, args []string) { s.cluster.CreateTopic(args[0], s.number(args[1])) }

// put TOPIC PARTITION VALUE...
func put(s *script, args []string) { s.cluster.Produce(args[0], int32(s.number(args[1])), args[2:]...) }

// fill TOPIC PARTITION COUNT appends values that are PARTITION-OFFSET.
func fill(s *script, args []string) {
	partition := int32(s.number(args[1]))
	end := s.cluster.EndOffsets(args[0])[partition]
	values := make([]string, s.number(args[2]))
	for i := range values {
		values[i] = fmt.Sprintf("%d-%d", partition, end+int64(i))
	}
	s.cluster.Produce(args[0], partition, values...)
}

// offsets GROUP TOPIC prints a line PARTITION=OFFSET for each stored offset.
func printOffsets(s *script, args []string) {
	out, offsets := s.Stdout(), s.cluster.Offsets(args[0], args[1])
	for _, p := range slices.Sorted(maps.Keys(offsets)) {
		fmt.Fprintf(out, "%d=%d\n", p, offsets[p])
	}
}

// set-offset GROUP TOPIC PARTITION OFFSET
func setOffset(s *script, args []string) {
	s.cluster.SetOffset(args[0], args[1], int32(s.number(args[2])), int64(s.number(args[3])))
}

// job GROUP TOPIC keeps writing an offset of partition 0 without being a member.
func startJob(s *script, args []string) {
	s.cluster.SetOffset(args[0], args[1], 0, 0)
	ctx, stop := context.WithCancel(context.Background())
	session, err := zksession.Dial(ctx, zksession.Options{Connect: s.cluster.ZooKeeperAddr(), SessionTimeout: time.Minute})
	s.Check(err)
	s.env.Defer(func() {
		stop()
		session.Close()
	})
	go func() {
		for retry.Sleep(ctx, 100*time.Millisecond) {
			_, _ = session.Set(ctx, "/consumers/"+args[0]+"/offsets/"+args[1]+"/0", []byte("0"), zksession.AnyVersion) // the script may delete it
		}
	}()
}

// expire TOPIC PARTITION OFFSET deletes the messages before an offset.
func expire(s *script, args []string) {
	s.cluster.TruncateBefore(args[0], int32(s.number(args[1])), int64(s.number(args[2])))
}

// wait-owners GROUP TOPIC MEMBERS
func waitOwners(s *script, args []string) { s.cluster.WaitOwners(args[0], args[1], s.number(args[2])) }

// wait-committed GROUP TOPIC
func waitCommitted(s *script, args []string) { s.cluster.WaitCommitted(args[0], args[1]) }

// znode get PATH | znode tree PATH | znode put PATH DATA | znode delete PATH
func znode(s *script, args []string) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	session, err := zksession.Dial(ctx, zksession.Options{Connect: s.cluster.ZooKeeperAddr(), SessionTimeout: time.Minute})
	s.Check(err)
	defer session.Close()
	switch out, path := s.Stdout(), args[1]; args[0] {
	case "get":
		data, _, err := session.Get(ctx, path)
		s.Check(err)
		fmt.Fprintf(out, "%s\n", data)
	case "tree":
		paths, err := session.Tree(ctx, path)
		s.Check(err)
		for _, path := range slices.Sorted(slices.Values(paths)) {
			fmt.Fprintln(out, path)
		}
	case "put":
		s.Check(session.EnsurePath(ctx, path))
		_, err := session.Set(ctx, path, []byte(strings.Join(args[2:], " ")), zksession.AnyVersion)
		s.Check(err)
	case "delete":
		s.Check(session.DeleteTree(ctx, path))
	default:
		s.Fatalf("unknown znode command %q", args[0])
	}
}
