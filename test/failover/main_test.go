package failover

import (
	"maps"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/fake/faultproxy"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// patientBroker keeps a broker registered through ZooKeeper's faults.
var patientBroker = map[string]string{"zookeeper.session.timeout.ms": "60000"}

// TestFaults takes each cluster through its faults in turn.
func TestFaults(t *testing.T) {
	rig.Together(t, realcluster.Kafka08, map[string]func(*testing.T, realcluster.Version){
		"one server": func(t *testing.T, v realcluster.Version) {
			server := realcluster.NewZooKeeper(t, realcluster.ZooKeeperOptions{})
			brokerLink := faultproxy.New(t, server.Connect())
			properties := map[string]string{"zookeeper.connect": brokerLink.Addr()}
			maps.Copy(properties, patientBroker)
			c := realcluster.New(t, realcluster.Options{Version: v, Ensemble: server, Proxied: true, Properties: properties})
			t.Run("lost registration reply", func(t *testing.T) { testLostRegistrationReply(t, c) })
			t.Run("silent broker", func(t *testing.T) { testShutdownWithASilentBroker(t, c) })
			t.Run("restart", func(t *testing.T) { testRestart(t, c, brokerLink) })
			t.Run("restart with empty data", func(t *testing.T) { testRestartEmpty(t, c) })
		},
		"ensemble": func(t *testing.T, v realcluster.Version) {
			// With this limit a follower serves reads for a minute after losing its leader.
			ensemble := realcluster.ZooKeeperOptions{Servers: 3, Config: map[string]string{"syncLimit": "120"}}
			c := realcluster.New(t, realcluster.Options{Version: v, ZooKeeper: ensemble, Properties: patientBroker})
			t.Run("follower cut off", func(t *testing.T) { testFollowerCutOff(t, c, 0) })
			t.Run("follower cut off after a stall", func(t *testing.T) { testFollowerCutOff(t, c, 3300*time.Millisecond) })
			t.Run("leader killed", func(t *testing.T) { testLeaderKilled(t, c) })
		},
		"granted timeout": func(t *testing.T, _ realcluster.Version) {
			testGrantedTimeoutCounts(t, realcluster.NewZooKeeper(t, realcluster.ZooKeeperOptions{Config: map[string]string{"maxSessionTimeout": "3000"}}))
		},
		"replicated brokers": func(t *testing.T, v realcluster.Version) {
			testBrokersFail(t, realcluster.New(t, realcluster.Options{Version: v, Brokers: 2}))
		},
	})
}
