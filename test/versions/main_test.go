package versions

import (
	"maps"
	"slices"
	"testing"

	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

type tests = map[string]func(*testing.T, *realcluster.Cluster)

// withCommon adds the tests that every release gets.
func withCommon(own tests) tests {
	maps.Copy(own, tests{
		"every codec":          testEveryCodec,
		"middle of a batch":    testResumeInsideABatch,
		"version given":        testVersionGiven,
		"oversized message":    testOversizedMessage,
		"compacted log":        testCompactedLog,
		"damaged segment":      testDamagedSegment,
		"topic made once more": testTopicRecreated,
	})
	return own
}

// quickUpkeep makes a broker compact and delete segments without delay.
var quickUpkeep = map[string]string{
	"log.cleaner.enable":              "true",
	"log.cleaner.backoff.ms":          "200",
	"log.retention.check.interval.ms": "200",
	"log.initial.task.delay.ms":       "200", // before 3.8 always 30 s
}

func TestKafka08(t *testing.T) {
	t.Parallel()
	c := realcluster.New(t, realcluster.Options{Version: realcluster.Kafka08, Properties: quickUpkeep})
	t.Run("empty cluster", func(t *testing.T) { testEmptyCluster(t, c) })
	rig.Together(t, c, withCommon(tests{
		"offset checker": testOffsetChecker,
		"JVM consumer":   testRelayWithTheJVMConsumer,
		"examples":       testExamples,
	}))
}

// The later releases share one ZooKeeper server, each under a chroot.
func TestLaterReleasesUnderChroots(t *testing.T) {
	t.Parallel()
	keys := newKeyFile(t)
	ensemble := realcluster.NewZooKeeper(t, realcluster.ZooKeeperOptions{
		Secure: true, Config: map[string]string{"ssl.keyStore.location": keys, "ssl.trustStore.location": keys},
	})
	rig.Check(t, ensemble.Znodes().Put("/kafka", ""))
	_, before, err := ensemble.Znodes().Conn.Exists("/")
	rig.Check(t, err)

	releases := map[string]func(*testing.T, *realcluster.ZooKeeper){}
	for version, own := range map[realcluster.Version]tests{
		realcluster.Kafka010: {"commands": testCommandsUnderAChroot},
		realcluster.Kafka11:  {"secured ZooKeeper": func(t *testing.T, c *realcluster.Cluster) { testSecuredZooKeeper(t, c, keys) }},
		realcluster.Kafka39:  {"retention": testRetention},
	} {
		releases[string(version)] = func(t *testing.T, z *realcluster.ZooKeeper) {
			options := realcluster.Options{Version: version, Ensemble: z, Chroot: "/kafka/" + string(version), Properties: quickUpkeep}
			rig.Together(t, realcluster.New(t, options), withCommon(own))
		}
	}
	rig.Together(t, ensemble, releases)

	// These versions also count what was created and deleted again.
	names, after, err := ensemble.Znodes().Conn.Children("/")
	rig.Check(t, err)
	if after.Cversion != before.Cversion || after.Version != before.Version {
		t.Errorf("something wrote to the root, which holds %v: %+v became %+v", names, before, after)
	}
	names, err = ensemble.Znodes().Children("/kafka")
	rig.Check(t, err)
	if strays := slices.DeleteFunc(names, func(name string) bool { return releases[name] != nil }); len(strays) > 0 {
		t.Errorf("something wrote %v beside the chroots", strays)
	}
}
