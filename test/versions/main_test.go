package versions

import (
	"slices"
	"testing"

	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

type tests = map[string]func(*testing.T, *realcluster.Cluster)

// byRelease holds the tests of each release, which run side by side on its one broker.
var byRelease = map[realcluster.Version]tests{}

// on adds a test to some releases. Call it from init.
func on(name string, test func(*testing.T, *realcluster.Cluster), releases ...realcluster.Version) {
	for _, v := range releases {
		if byRelease[v] == nil {
			byRelease[v] = tests{}
		}
		byRelease[v][name] = test
	}
}

// withZooKeeper lists the releases that run here; test/coordinator has the rest.
var withZooKeeper = slices.DeleteFunc(realcluster.Versions(), func(v realcluster.Version) bool { return v.AtLeast(realcluster.Kafka41) })

func init() {
	on("every codec", testEveryCodec, withZooKeeper...)
	on("middle of a batch", testResumeInsideABatch, withZooKeeper...)
	on("version given", testVersionGiven, withZooKeeper...)
	on("oversized message", testOversizedMessage, withZooKeeper...)
	on("damaged segment", testDamagedSegment, withZooKeeper...)
	// 0.8.1.1 cannot delete a topic.
	on("topic made once more", testTopicRecreated, withZooKeeper[1:]...)
	on("compacted log", testCompactedLog, withZooKeeper[1:]...)

	on("offset checker", testOffsetChecker, realcluster.Kafka08)
	on("JVM consumer", testRelayWithTheJVMConsumer, realcluster.Kafka081, realcluster.Kafka08, realcluster.Kafka09, realcluster.Kafka0100)
	on("examples", testExamples, realcluster.Kafka08)
	on("commands", testCommandsUnderAChroot, realcluster.Kafka081, realcluster.Kafka09, realcluster.Kafka010)
	on("migration", testMigration, withZooKeeper[2:]...)
	on("offsets after a rollback", testRolledBackOffsetsDoNotExpire, realcluster.Kafka28)
	on("retention", testRetention, realcluster.Kafka39)
}

// quickUpkeep makes a broker compact, delete and expire as soon as it can.
var quickUpkeep = map[string]string{
	"log.cleaner.enable":              "true",
	"log.cleaner.backoff.ms":          "200",
	"log.retention.check.interval.ms": "200",
	"log.initial.task.delay.ms":       "200", // before 3.8 always 30 s

	"group.initial.rebalance.delay.ms":    "0",
	"offsets.retention.minutes":           "1",
	"offsets.retention.check.interval.ms": "5000",
}

// brokersAtOnce keeps starting JVMs from starving each other of their sessions.
const brokersAtOnce = 4

// Kafka 0.8.2.1 has a ZooKeeper of its own. The others share the ZooKeeper of
// their time, each under a chroot.
func TestReleases(t *testing.T) {
	realcluster.Require(t)
	keys := newKeyFile(t)
	old := newChrootedEnsemble(t, realcluster.ZooKeeperOptions{Version: realcluster.ZooKeeper34})
	secure := newChrootedEnsemble(t, realcluster.ZooKeeperOptions{
		Secure: true, Config: map[string]string{"ssl.keyStore.location": keys, "ssl.trustStore.location": keys},
	})
	on("secured ZooKeeper", func(t *testing.T, c *realcluster.Cluster) { testSecuredZooKeeper(t, c, keys) }, realcluster.Kafka28)

	slots := make(chan struct{}, brokersAtOnce)
	releases := map[string]func(*testing.T, struct{}){}
	for v, own := range byRelease {
		releases[string(v)] = func(t *testing.T, _ struct{}) {
			if v != realcluster.Kafka28 { // which starts at once, since it idles for a minute until offsets expire
				slots <- struct{}{}
				t.Cleanup(func() { <-slots })
			}
			options := realcluster.Options{Version: v, Properties: quickUpkeep}
			switch {
			case v.AtLeast(realcluster.Kafka28):
				options.Ensemble, options.Chroot = secure.Get(t).ZooKeeper, chroots+"/"+string(v)
			case v != realcluster.Kafka08:
				options.Ensemble, options.Chroot = old.Get(t).ZooKeeper, chroots+"/"+string(v)
			}
			c := realcluster.New(t, options)
			if !v.AtLeast(realcluster.Kafka0100) {
				t.Run("empty cluster", func(t *testing.T) { testEmptyCluster(t, c) })
			}
			rig.Together(t, c, own)
		}
	}
	rig.Together(t, struct{}{}, releases)
}
