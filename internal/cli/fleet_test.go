package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/internal/admin/exporter"
	"github.com/zkconsumer/zkconsumer/internal/admin/fleet"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

// virtual is a cluster in virtual time, with a topic t of one partition.
type virtual struct {
	*connectortest.Cluster
	t *testing.T
}

func inVirtualTime(t *testing.T, version string, test func(*testing.T, virtual)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c := connectortest.New(t, connectortest.InMemory(), connectortest.Brokers(1), connectortest.KafkaVersion(version))
		c.CreateTopic("t", 1)
		test(t, virtual{c, t})
	})
}

func (c virtual) run(line string) (status int, stdout, stderr string) {
	var out, errs strings.Builder
	status = Run(c.t.Context(), append(strings.Fields(line), "--zookeeper", c.ZooKeeperAddr()), Env{Stdout: &out, Stderr: &errs, Dial: c.Dial})
	return status, out.String(), errs.String()
}

// every repeats work until the test ends, or stop is called.
func (c virtual) every(pause time.Duration, work func()) (stop func()) {
	ctx, cancel := context.WithCancel(c.t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for retry.Sleep(ctx, pause) {
			work()
		}
	}()
	stop = func() {
		cancel()
		<-done
	}
	c.t.Cleanup(stop)
	return stop
}

func (c virtual) session() *zksession.Session {
	s, err := zksession.Dial(c.t.Context(), zksession.Options{Connect: c.ZooKeeperAddr(), Dial: c.Dial, SessionTimeout: time.Minute})
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(s.Close)
	return s
}

// join registers a member of a group that reads t, until leave is called.
func (c virtual) join(group string) (leave func()) {
	s, ids := c.session(), "/consumers/"+group+"/ids"
	if err := s.EnsurePath(c.t.Context(), ids); err != nil {
		c.t.Fatal(err)
	}
	if err := s.Create(c.t.Context(), ids+"/"+group+"_a", []byte(`{"version":1,"subscription":{"t":1},"pattern":"static"}`), zksession.Ephemeral); err != nil {
		c.t.Fatal(err)
	}
	return s.Close
}

func (c virtual) wantVerdict(flags string, want fleet.Verdict) {
	c.t.Helper()
	status, stdout, stderr := c.run("inventory --json --group g " + flags)
	var got fleet.Status
	if err := json.Unmarshal([]byte(stdout), &got); status != 0 || err != nil || got.Verdict != want {
		c.t.Errorf("want %s, got %s%s", want, stdout, stderr)
	}
}

// The lag of a sound group rises for a minute and then drops. No moment of that is trouble.
func TestASoundGroupKeepsUpBetweenItsCommits(t *testing.T) {
	for _, version := range []string{"0.8.2", "1.1"} {
		inVirtualTime(t, version, func(_ *testing.T, c virtual) {
			c.join("g")
			c.SetOffset("g", "t", 0, 0)
			c.every(time.Second, func() { c.Produce("t", 0, "a", "b") })
			c.every(time.Minute, func() { c.SetOffset("g", "t", 0, c.EndOffsets("t")[0]) })
			for range 30 {
				c.wantVerdict("", fleet.KeepingUp)
			}
		})
	}
}

func TestAnOldOffsetOnAQuietTopicIsNoStall(t *testing.T) {
	inVirtualTime(t, "1.1", func(_ *testing.T, c virtual) {
		c.CreateTopic("dropped", 1)
		c.Produce("dropped", 0, "never read")
		c.SetOffset("g", "dropped", 0, 0)
		c.SetOffset("g", "t", 0, 0)
		c.join("g")
		time.Sleep(time.Hour)
		c.Produce("t", 0, "a")
		c.wantVerdict("", fleet.KeepingUp)
		time.Sleep(6 * time.Minute)
		c.wantVerdict("", fleet.Stalled)
	})
}

func TestASlowGroupWithRareCommitsFallsBehind(t *testing.T) {
	for _, version := range []string{"0.8.2", "1.1"} {
		inVirtualTime(t, version, func(_ *testing.T, c virtual) {
			c.join("g")
			c.every(time.Second, func() { c.Produce("t", 0, "a") })
			c.every(time.Minute, func() { c.SetOffset("g", "t", 0, c.EndOffsets("t")[0]/4) })
			time.Sleep(20*time.Minute + 10*time.Second)
			c.wantVerdict("", fleet.FallingBehind)
		})
	}
}

// The JVM consumer writes no offset while its topic is quiet, so a group that is
// down for a restart can have very old ones.
func TestAGroupWhoseMembersHaveJustLeftIsNotDead(t *testing.T) {
	inVirtualTime(t, "0.8.2", func(t *testing.T, c virtual) {
		c.SetOffset("g", "t", 0, 0)
		leave := c.join("g")
		time.Sleep(2 * time.Hour)
		c.SetOffset("busy", "t", 0, 0)
		leave()
		c.Produce("t", 0, "a")
		c.wantVerdict("--abandoned-after 1h", fleet.Stalled)
		const line = "groups --delete --match g --older-than 1h --dry-run"
		if _, stdout, stderr := c.run(line); stdout != "" || !strings.Contains(stderr, "1 have shown life") {
			t.Errorf("%s%s", stdout, stderr)
		}
		time.Sleep(2 * time.Hour)
		if _, stdout, stderr := c.run(line); !strings.Contains(stdout, "would delete the group 'g'") {
			t.Errorf("%s%s", stdout, stderr)
		}
	})
}

func TestAJobThatOnlyWritesOffsetsIsRunning(t *testing.T) {
	for _, pause := range []time.Duration{3 * time.Second, 10 * time.Minute} {
		inVirtualTime(t, "0.8.2", func(t *testing.T, c virtual) {
			stop := c.every(pause, func() { c.SetOffset("g", "t", 0, 0) })
			time.Sleep(4*pause + pause/2)
			const line = "offsets reset --group g --topic t --to-latest"
			if status, _, stderr := c.run(line); status != 1 || !strings.Contains(stderr, "Spark") {
				t.Errorf("every %v: %d, %s", pause, status, stderr)
			}
			stop()
			time.Sleep(3 * pause)
			for range 2 { // the first reset is not taken for the job's write
				if status, _, stderr := c.run(line); status != 0 {
					t.Errorf("after a job of every %v: %s", pause, stderr)
				}
			}
		})
	}
}

func TestDeletionFromManyGroupsEndsInOneLineAtAnyDeadline(t *testing.T) {
	inVirtualTime(t, "1.1", func(t *testing.T, c virtual) {
		const groups = 300
		for i := range groups {
			c.SetOffset(fmt.Sprint("g", i), "t", 0, 0)
		}
		time.Sleep(time.Hour)
		slow := func(timeout time.Duration) (int, string, string) {
			var out, errs strings.Builder
			args := []string{"groups", "--delete", "--topic", "t", "--dry-run", "--zookeeper", c.ZooKeeperAddr(), "--timeout", timeout.String()}
			return Run(t.Context(), args, Env{Stdout: &out, Stderr: &errs, Dial: delayed(c.Dial, 100*time.Millisecond)}), out.String(), errs.String()
		}
		// The round trips must not grow with the groups.
		for timeout := 150 * time.Millisecond; timeout < 3*time.Second; timeout += 100 * time.Millisecond {
			status, stdout, stderr := slow(timeout)
			if status == 0 && strings.Count(stdout, "would delete") == groups {
				return
			}
			if stdout != "" || strings.Count(stderr, "\n") != 1 || !strings.HasPrefix(stderr, fmt.Sprintf("zkconsumer: gave up after %v (--timeout): ", timeout)) {
				t.Fatalf("at %v: %s%s", timeout, stdout, stderr)
			}
		}
		t.Error("30 round trips were not enough")
	})
}

// delayed makes each write to a connection arrive late, without holding up the next.
func delayed(dial dialFunc, delay time.Duration) dialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		late := &lateConn{Conn: conn, delay: delay, writes: make(chan func(), 1<<14), closed: make(chan struct{})}
		go func() {
			for {
				select {
				case write := <-late.writes:
					write()
				case <-late.closed:
					return
				}
			}
		}()
		return late, nil
	}
}

type lateConn struct {
	net.Conn
	delay  time.Duration
	writes chan func()
	closed chan struct{}
	once   sync.Once
}

func (c *lateConn) Write(p []byte) (int, error) {
	data, due := bytes.Clone(p), time.Now().Add(c.delay)
	c.writes <- func() {
		select {
		case <-time.After(time.Until(due)):
			_, _ = c.Conn.Write(data)
		case <-c.closed:
		}
	}
	return len(p), nil
}

func (c *lateConn) Close() error {
	c.once.Do(func() { close(c.closed) })
	return c.Conn.Close()
}

func TestExporterOutlastsOutages(t *testing.T) {
	inVirtualTime(t, "1.1", func(t *testing.T, c virtual) {
		c.Produce("t", 0, "a", "b", "c")
		c.SetOffset("g", "t", 0, 1)
		link := c.Config("g")
		address, _ := link.Get("zookeeper.connect")
		var log strings.Builder
		cmd, f := new(cobra.Command), exporterFlags{interval: 15 * time.Second}
		f.registerFleet(cmd)
		f.zookeeper = address
		ctx, stop := context.WithCancel(context.WithValue(t.Context(), dialerKey{}, link.Dial))
		cmd.SetContext(ctx)
		cmd.SetErr(&log)
		watcher, _ := f.watcher()
		figures, done := exporter.New(f.interval), make(chan error)
		expect := func(when string, health int, lines ...string) {
			t.Helper()
			time.Sleep(2 * time.Minute)
			page, probe, start := httptest.NewRecorder(), httptest.NewRecorder(), time.Now()
			exporterPages(figures).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
			exporterPages(figures).ServeHTTP(probe, httptest.NewRequest(http.MethodGet, "/healthz", nil))
			if probe.Code != health || time.Since(start) > 0 {
				t.Errorf("%s: /healthz answers %d after %v: %s", when, probe.Code, time.Since(start), probe.Body)
			}
			for _, line := range lines {
				if !strings.Contains(page.Body.String(), "\n"+line+"\n") {
					t.Errorf("%s: %s is missing from\n%s", when, line, page.Body)
				}
			}
		}
		const lag, stale, fresh = `kafka_consumergroup_lag{consumergroup="g",partition="0",topic="t"} `, "zkconsumer_exporter_stale 1", "zkconsumer_exporter_stale 0"

		c.CutLink(link)
		go func() { done <- f.keepReading(cmd, watcher, figures) }()
		expect("started in an outage", http.StatusServiceUnavailable, stale)
		c.RestoreLink(link)
		expect("after it", http.StatusOK, fresh, lag+"2")
		c.StopBroker(1)
		c.SetOffset("g", "t", 0, 2)
		expect("without the broker", http.StatusServiceUnavailable, stale, lag+"2")
		c.StartBroker(1)
		expect("with it", http.StatusOK, fresh, lag+"1")
		c.CutLink(link)
		expect("in silence", http.StatusServiceUnavailable, stale, lag+"1")
		c.RestoreLink(link)
		expect("at the end", http.StatusOK, fresh, `zkconsumer_group_verdict{consumergroup="g",verdict="stalled"} 1`)
		stop()
		if err := <-done; err != nil || !strings.Contains(log.String(), "the figures are old") {
			t.Errorf("%v, after\n%s", err, &log)
		}
	})
}

func TestASlowReadingMakesNoGroupLookOlder(t *testing.T) {
	inVirtualTime(t, "1.1", func(t *testing.T, c virtual) {
		c.every(time.Second, func() { c.SetOffset("g", "t", 0, 0) })
		time.Sleep(time.Minute)
		var out strings.Builder
		args := []string{"inventory", "--zookeeper", c.ZooKeeperAddr(), "--abandoned-after", "2s"}
		if Run(t.Context(), args, Env{Stdout: &out, Stderr: &out, Dial: delayed(c.Dial, time.Second)}) != 0 || !strings.Contains(out.String(), "1 keeping up") {
			t.Error(out.String())
		}
	})
}

func TestAdviceFollowsACopyOfTheOffsets(t *testing.T) {
	inVirtualTime(t, "1.1", func(t *testing.T, c virtual) {
		want := func(line, part string) {
			t.Helper()
			if status, stdout, stderr := c.run(line + " --group g"); status != 0 || !strings.Contains(stdout, part) {
				t.Errorf("%s: want %q, got %s%s", line, part, stdout, stderr)
			}
		}
		const copyThem = "migrate copy-offsets --to kafka"
		c.Produce("t", 0, "a", "b")
		c.CreateTopic("gone", 1)
		c.SetOffset("g", "gone", 0, 0)
		c.DeleteTopic("gone")
		c.SetOffset("g", "t", 0, 1)
		time.Sleep(time.Hour)
		want("inventory", copyThem)
		want("migrate status", "1 in ZooKeeper, 0 in Kafka; 1 only in ZooKeeper;")
		want(copyThem, "")
		want("inventory", "start it with bootstrap.servers")
		want("migrate status", "the stores agree")

		// After a rollback the stores agree too, but Kafka's offsets are sealed.
		member, err := connector.Create(t.Context(), c.Config("g"))
		if err == nil {
			defer member.Abort()
			_, err = member.CreateMessageStreams(t.Context(), map[string]int{"t": 1})
		}
		if err != nil {
			t.Fatal(err)
		}
		c.Switch("g")
		c.Rollback("g")
		member.Abort()
		time.Sleep(time.Hour)
		want("inventory", copyThem)
		want(copyThem, "")
		want("inventory", "start it with bootstrap.servers")
	})
}
