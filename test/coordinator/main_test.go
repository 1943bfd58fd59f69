package coordinator

import (
	"context"
	"os"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/scenario"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(realcluster.Wrap(m), goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

var (
	allVersions = os.Getenv("ZKCONSUMER_ALL_VERSIONS") != ""

	ensemble = realcluster.ShareZooKeeper(realcluster.ZooKeeperOptions{})
	// modernHost runs Kafka's present Java consumer.
	modernHost = realcluster.ShareFunc(func(ctx context.Context) (*realcluster.Host, error) {
		return realcluster.StartHost(ctx, realcluster.HostOptions{Version: realcluster.Kafka41})
	})
)

// rig is one running cluster, and a client of it.
type rig struct {
	ctx     context.Context
	real    *realcluster.Cluster
	cluster *broker.Cluster
}

func newRig(t *testing.T, servers *realcluster.Cluster) rig {
	cluster := broker.NewCluster(broker.Options{}, broker.Seeds(servers.Addrs()...))
	t.Cleanup(cluster.Close)
	ctx, cancel := context.WithTimeout(t.Context(), 12*time.Minute)
	t.Cleanup(cancel)
	return rig{ctx, servers, cluster}
}

func newModernRig(t *testing.T, opts realcluster.Options) rig {
	realcluster.Require(t)
	servers, err := realcluster.StartForCoordinator(t.Context(), opts)
	check(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(servers.LogTails())
		}
		servers.Close()
	})
	return newRig(t, servers)
}

func (r rig) inZooKeeper() scenario.Servers { return scenario.Servers{Cluster: r.real} }

func (r rig) inKafka() scenario.Servers {
	return scenario.Servers{Cluster: r.real, KafkaMembership: true}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type tests map[string]func(*testing.T)

// together runs tests that mostly wait; t.Parallel would run only one per core.
func together(t *testing.T, all tests) {
	var running sync.WaitGroup
	for name, test := range all {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}

func TestKafka(t *testing.T) {
	releases := tests{"0.8.2.1": testOldest, "3.9.1": testLastWithZooKeeper, "4.1.1": testNewest}
	for _, version := range []realcluster.Version{realcluster.Kafka09, realcluster.Kafka0100} {
		releases[string(version)] = func(t *testing.T) { testFirstCoordinators(t, version) }
	}
	if allVersions {
		for _, version := range []realcluster.Version{realcluster.Kafka010, realcluster.Kafka11} {
			releases[string(version)] = func(t *testing.T) { testFirstCoordinators(t, version) }
		}
	}
	together(t, releases)
}

func oldRig(t *testing.T, version realcluster.Version) rig {
	return newRig(t, realcluster.New(t, realcluster.Options{
		Version: version, Chroot: "/" + realcluster.Name(t),
		Properties: map[string]string{"auto.create.topics.enable": "true"},
	}))
}

// client must come first, while nothing else creates topics.
func (r rig) client(t *testing.T) {
	t.Run("looking creates nothing", r.lookingCreatesNothing)
	t.Run("log offsets", r.logOffsets)
	t.Run("group offsets", r.groupOffsets)
	t.Run("landmarks", r.landmarks)
	if r.real.Version != realcluster.Kafka08 {
		t.Run("sync checks the generation", r.syncChecksTheGeneration)
	}
	t.Run("resuming across stores", r.resumeAcrossStores)
}

func testOldest(t *testing.T) {
	r := oldRig(t, realcluster.Kafka08)
	r.client(t)
	together(t, tests{
		"mixed group":           r.mixedGroup,
		"dual takes the higher": r.dualTakesTheHigher,
	})
	t.Run("failed commit", r.failedCommitIsReported)
}

func testLastWithZooKeeper(t *testing.T) {
	keys := newKeys(t)
	opts := keys.secure(realcluster.Options{Version: realcluster.Kafka39, Ensemble: ensemble.Get(t), Chroot: "/" + realcluster.Name(t)})
	// Each check also drops new groups, between the two requests of their first join.
	opts.Properties["offsets.retention.check.interval.ms"] = "5000"
	r := newModernRig(t, opts)
	r.client(t)
	together(t, tests{
		"ZooKeeper":              func(t *testing.T) { scenario.PlayMembers(t, r.inZooKeeper()) },
		"coordinator":            func(t *testing.T) { scenario.PlayMembers(t, r.inKafka()) },
		"ZooKeeper transactions": func(t *testing.T) { r.transactions(t, "zookeeper.connect="+r.real.Connect()) },
		"expired offset":         r.expiredOffsetHasVanished,
		"idle offsets survive":   r.idleOffsetsSurvive,
		"security":               func(t *testing.T) { r.security(t, keys) },
		"Java consumer":          r.shareWithJava,
	})
	t.Run("strategies", r.shareStrategies)
	if allVersions { // 0.8.2.1 and 4.1.1 always play these, and each restart of a broker takes long
		t.Run("ZooKeeper brokers", func(t *testing.T) { scenario.PlayBrokers(t, r.inZooKeeper()) })
		t.Run("coordinator brokers", func(t *testing.T) { scenario.PlayBrokers(t, r.inKafka()) })
		t.Run("coordinator killed", r.coordinatorKilled)
	}
}

func testNewest(t *testing.T) {
	r := newModernRig(t, realcluster.Options{Version: realcluster.Kafka41})
	r.client(t)
	together(t, tests{
		"coordinator":   func(t *testing.T) { scenario.PlayMembers(t, r.inKafka()) },
		"transactions":  func(t *testing.T) { r.transactions(t, "bootstrap.servers="+r.real.Bootstrap()) },
		"poll":          r.subscribeAndPoll,
		"commands":      r.commands,
		"Java consumer": r.shareWithJava,
		"new protocol":  r.joinNewProtocol,
	})
	if allVersions {
		t.Run("strategies", r.shareStrategies)
	}
	t.Run("coordinator brokers", func(t *testing.T) { scenario.PlayBrokers(t, r.inKafka()) })
	t.Run("coordinator killed", r.coordinatorKilled)
	if allVersions {
		t.Run("long names", r.longNames)
	}
}
