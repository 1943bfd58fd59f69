package mixed

import (
	"context"
	"flag"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for the JVM's retries. The command line overrides this.
	if err := flag.Set("test.parallel", "32"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(realcluster.Wrap(m))
}

// site is a broker, and a JVM that hosts consumers of the same release.
type site struct {
	*realcluster.Cluster
	host   *realcluster.Host
	groups sync.Map // *group, by name
}

func shareSite(opts realcluster.Options) *realcluster.Shared[*site] {
	opts.Properties = map[string]string{"auto.create.topics.enable": "false"}
	return realcluster.ShareFunc(func(ctx context.Context) (s *site, err error) {
		s = &site{}
		if s.Cluster, err = realcluster.Start(ctx, opts); err != nil {
			return nil, err
		}
		if s.host, err = realcluster.StartHost(ctx, realcluster.HostOptions{Version: opts.Version, JVM: opts.JVM, OnMessage: s.route}); err != nil {
			s.Cluster.Close()
			return nil, err
		}
		return s, nil
	})
}

func (s *site) route(m realcluster.Message) {
	name, member := splitID(m.Member)
	if g, ok := s.groups.Load(name); ok {
		g.(*group).record(delivery{member: member, partition: m.Partition, offset: m.Offset, value: m.Value, at: m.Time})
	}
}

func (s *site) LogTails() string { return s.host.LogTails() }

func (s *site) Close() {
	s.host.Close()
	s.Cluster.Close()
}

// release is a JVM consumer, with the dialect that matches it.
type release struct {
	version realcluster.Version
	dialect string
	site    *realcluster.Shared[*site]
}

var (
	kafka08 = release{realcluster.Kafka08, "0.8", shareSite(realcluster.Options{Version: realcluster.Kafka08})}
	kafka11 = release{realcluster.Kafka11, "1.0", shareSite(realcluster.Options{Version: realcluster.Kafka11})}
)

// eachRelease runs f for both JVM consumers, in parallel with all else.
func eachRelease(t *testing.T, f func(*testing.T, release)) {
	t.Parallel()
	for _, r := range []release{kafka08, kafka11} {
		t.Run(string(r.version), func(t *testing.T) {
			t.Parallel()
			f(t, r)
		})
	}
}

// eachRule runs f for both JVM consumers and both strategies.
func eachRule(t *testing.T, f func(*testing.T, release, properties)) {
	eachRelease(t, func(t *testing.T, r release) {
		for _, strategy := range []string{"range", "roundrobin"} {
			t.Run(strategy, func(t *testing.T) {
				t.Parallel()
				f(t, r, properties{"partition.assignment.strategy": strategy, "partition.assignment.dialect": r.dialect})
			})
		}
	})
}

// await polls check until it returns nil, and otherwise fails with its last error.
func await(tb testing.TB, check func() error) {
	tb.Helper()
	deadline := time.Now().Add(2 * time.Minute)
	for pause := 50 * time.Millisecond; ; pause = min(pause*3/2, time.Second) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			tb.Fatal(err)
		}
		time.Sleep(pause)
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
