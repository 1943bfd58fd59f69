//go:build unix

package release

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

// Every command of a guide runs in bash as it stands, in the page's order, with
// the addresses of in-process clusters. Only docker's are left to make test-compose.
func TestCommandsInTheGuides(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds the command")
	}
	t.Parallel()
	bin := rig.Build(t, root, "./cmd/zkconsumer")
	rig.Together(t, bin, map[string]func(*testing.T, string){
		"fleet":     followFleetGuide,
		"migration": followMigrationGuide,
		"mirror":    followMirrorGuide,
		"runner":    followRunnerGuide,
	})
}

func followRunnerGuide(t *testing.T, bin string) {
	cluster := withOrders(t, "1.1")
	sh := newShell(t, bin, "python3")
	sh.write("worker.py", blockWith(t, "docs/runner.md", "sys.stdin"))
	sh.write("consumer.properties", oldProperties(cluster))
	sh.follow("docs/runner.md", step{has: "zkconsumer run", serves: true, prints: `(?m)^third$`, then: func(stop func()) {
		stop()
		cluster.WaitCommitted("billing", "orders")
	}})
}

func followMigrationGuide(t *testing.T, bin string) {
	const page = "docs/migration.md"
	cluster := withOrders(t, "1.1")
	sh := newShell(t, bin)
	sh.addresses = map[string]string{"zk1:2181": cluster.ZooKeeperAddr(), "kafka1:9092": cluster.BrokerAddrs()[0], "kafka2:9092": cluster.BrokerAddrs()[1]}
	sh.write("old.properties", oldProperties(cluster))
	sh.write("new.properties", sh.localize(blockWith(t, page, "bootstrap.servers=")))
	stopMember := sh.serve("zkconsumer consume --consumer.config old.properties --topic orders", "third")
	sh.follow(page,
		step{has: "migrate status", prints: `Next: +zkconsumer migrate switch`},
		step{has: "--dry-run", prints: "Nothing stands in the way"},
		step{has: "migrate switch", prints: `under Kafka's coordinator \(members: 1, partitions: 1\)`},
		step{has: "migrate rollback", prints: "is in ZooKeeper", then: func(func()) { stopMember() }},
		step{has: "copy-offsets", prints: `billing +orders +0 +kafka .* 3 `},
	)
	cluster.Produce("orders", 0, "fourth")
	sh.run("zkconsumer consume --consumer.config new.properties --topic orders --max-messages 1", `(?m)^fourth$`)
}

func followFleetGuide(t *testing.T, bin string) {
	cluster := withOrders(t, "0.8.2")
	cluster.SetOffset("billing", "orders", 0, 3) // with a lag, each inventory would take five seconds
	cluster.SetOffset("console-consumer-4711", "orders", 0, 3)
	sh := newShell(t, bin)
	sh.addresses = map[string]string{"zk1:2181": cluster.ZooKeeperAddr(), ":9308": "127.0.0.1:0"}
	wantOffset := func(want int64) func(func()) {
		return func(func()) {
			if got := cluster.Offsets("billing", "orders")[0]; got != want {
				t.Errorf("the offset is %d, want %d", got, want)
			}
		}
	}
	sh.follow("docs/fleet.md",
		step{has: "--verdict", prints: "0 of 2 groups"},
		step{has: "--kind"},
		step{has: "inventory", prints: `(?s)billing +offsets only .*console-consumer-4711 +console .* abandoned`},
		step{has: "exporter", serves: true, prints: "Serving /metrics"},
		step{has: "--execute", then: wantOffset(0)},
		step{has: "--reset-offsets", prints: "planned", then: wantOffset(3)},
		step{has: "offsets import", then: wantOffset(3)},
		step{has: "--delete", prints: "1 (has|have) shown life"},
	)
}

func followMirrorGuide(t *testing.T, bin string) {
	newTarget := func() *connectortest.Cluster {
		target := connectortest.New(t, connectortest.KafkaVersion("3.9"))
		target.CreateTopic("orders", 1) // no request can create it here
		return target
	}
	rehearsal, source, target := connectortest.New(t, connectortest.KafkaVersion("0.8.2")), withOrders(t, "0.8.2"), newTarget()
	source.SetOffset("billing", "orders", 0, 2)
	source.TruncateBefore("orders", 0, 1) // so that the offsets differ between the clusters
	sh := newShell(t, bin)
	sh.addresses = map[string]string{
		"127.0.0.1:2181": rehearsal.ZooKeeperAddr(), "127.0.0.1:9094": newTarget().BrokerAddrs()[0],
		"old:2181": source.ZooKeeperAddr(), "new:9092": target.BrokerAddrs()[0],
	}
	sh.write("old.properties", sh.localize("group.id=mirrormaker\nzookeeper.connect=old:2181"))
	sh.write("new.properties", sh.localize("metadata.broker.list=new:9092"))
	sh.write("old.csv", "orders,0,3\n")
	sh.follow("docs/mirror.md",
		step{has: "--max-messages 60", prints: `(?s)^41\n.*\n100\n`},
		step{has: "mirror verify", prints: "No difference"},
		step{has: "mirror --zookeeper", serves: true, prints: "Mirroring as", then: func(func()) {
			target.WaitFor("the copies", func() bool { return len(target.Messages("orders")) == 2 })
		}},
		step{has: "mirror --consumer.config", serves: true, prints: "group 'mirrormaker'"},
		step{has: "--wait", prints: `billing +orders +0 +2 +1 +moved`},
	)
	sh.run("cat new.csv", `^orders,0,2\n$`)
}

func withOrders(t *testing.T, version string) *connectortest.Cluster {
	cluster := connectortest.New(t, connectortest.KafkaVersion(version))
	cluster.CreateTopic("orders", 1)
	cluster.Produce("orders", 0, "first", "second", "third")
	return cluster
}

func oldProperties(cluster *connectortest.Cluster) string {
	return "group.id=billing\nauto.offset.reset=smallest\nzookeeper.connect=" + cluster.ZooKeeperAddr()
}

// A step says what to expect of the commands that contain a text. The first step
// that fits a command counts. A command that none fits only has to succeed.
type step struct {
	has    string
	prints string            // a regular expression
	serves bool              // the command runs until it is stopped
	then   func(stop func()) // called once it has printed that; stop is for one that serves
}

// shell runs commands in a directory of its own.
type shell struct {
	*testing.T
	bin, dir  string
	addresses map[string]string // the test's, by the page's
}

func newShell(t *testing.T, bin string, needs ...string) *shell {
	for _, name := range append(needs, "bash") {
		if _, err := exec.LookPath(name); err != nil {
			t.Skip(err)
		}
	}
	return &shell{T: t, bin: bin, dir: t.TempDir()}
}

func (sh *shell) write(name, text string) { writeFile(sh.T, filepath.Join(sh.dir, name), text) }

// localize replaces every address, so that no command reaches a server that is not the test's.
func (sh *shell) localize(text string) string {
	return regexp.MustCompile(`[\w.-]*:\d{4,5}\b`).ReplaceAllStringFunc(text, func(address string) string {
		if sh.addresses[address] == "" {
			sh.Fatalf("the test has no server for %s", address)
		}
		return sh.addresses[address]
	})
}

func commands(t *testing.T, page string) (found []string) {
	for _, b := range blocks(t, page, "sh", "console") {
		for line := range strings.Lines(strings.ReplaceAll(b.text, "\\\n", "")) {
			line, prompted := strings.CutPrefix(strings.TrimSpace(line), "$ ")
			if line != "" && (prompted || b.language == "sh") && !strings.HasPrefix(line, "docker ") {
				found = append(found, line)
			}
		}
	}
	return found
}

func (sh *shell) follow(page string, steps ...step) {
	variables, used := "", map[string]bool{}
	for _, command := range commands(sh.T, page) {
		if regexp.MustCompile(`^\w+=".*"$`).MatchString(command) {
			variables += sh.localize(command) + "\n"
			continue
		}
		var s step
		if i := slices.IndexFunc(steps, func(s step) bool { return strings.Contains(command, s.has) }); i >= 0 {
			s = steps[i]
		}
		used[s.has] = true
		var stop func()
		if s.serves {
			stop = sh.serve(sh.localize(command), s.prints)
		} else {
			sh.run(variables+sh.localize(command), s.prints)
		}
		if s.then != nil {
			s.then(stop)
		}
	}
	for _, s := range steps {
		if !used[s.has] {
			sh.Errorf("%s has no command with %q", page, s.has)
		}
	}
}

func (sh *shell) bash(ctx context.Context, script string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.WaitDelay = sh.dir, time.Second
	cmd.Env = append(os.Environ(), "PATH="+sh.bin+":"+os.Getenv("PATH"))
	return cmd
}

func (sh *shell) run(script, prints string) {
	if out, err := sh.bash(rig.Context(sh.T), script).CombinedOutput(); err != nil || !regexp.MustCompile(prints).Match(out) {
		sh.Fatalf("%s: %v; want success and %#q, got:\n%s", script, err, prints, out)
	}
}

// serve starts a command and waits for its output. It must end well when stop is
// called, as it is at the end of the test.
func (sh *shell) serve(command, prints string) (stop func()) {
	log := must(os.CreateTemp(sh.dir, "output"))(sh.T)
	printed := func() []byte { return bytes.TrimSpace(must(os.ReadFile(log.Name()))(sh.T)) }
	ctx, cancel := context.WithCancel(sh.Context())
	cmd := sh.bash(ctx, "exec "+command)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, rig.Patience
	rig.Check(sh.T, errors.Join(cmd.Start(), log.Close()))
	stop = func() {
		if cmd.ProcessState == nil {
			cancel()
			_ = cmd.Wait() // the state tells how it ended
			if !cmd.ProcessState.Success() {
				sh.Errorf("%s: %v\n%s", command, cmd.ProcessState, printed())
			}
		}
	}
	sh.Cleanup(stop)
	rig.Await(sh.T, func() error {
		return rig.Unless(regexp.MustCompile(prints).Match(printed()), "%s has not printed %#q:\n%s", command, prints, printed())
	})
	return stop
}
