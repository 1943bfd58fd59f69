package scenario

import (
	"sync"
	"testing"

	"github.com/zkconsumer/zkconsumer/connector"
)

// Cluster is all that a scenario knows of the servers.
type Cluster interface {
	// createTopic makes a topic that survives the loss of one broker.
	createTopic(t *testing.T, topic string, partitions int)
	growTopic(t *testing.T, topic string, partitions int)
	// produce appends messages whose values are realcluster.Value of their place.
	produce(t *testing.T, topic string, partition int32, count int)
	// config is for one member.
	config(t *testing.T, group string) (*connector.Config, link)
	// kafkaConfig is for a member that has bootstrap.servers, whatever config gives.
	kafkaConfig(t *testing.T, group string) *connector.Config
	// migrate runs "switch" or "rollback".
	migrate(t *testing.T, group, move string)

	// stopLeader stops the broker that leads partition 1, until restart.
	stopLeader(t *testing.T, topic string) (restart func())
	// createLog makes a topic of two partitions that truncate can be used on.
	createLog(t *testing.T, topic string)
	// truncate leaves partition 1 with the offsets from first up to end. Both
	// are places where a call of produce began or ended.
	truncate(t *testing.T, topic string, first, end int64)
}

// link is one member's way to whatever keeps its group.
type link interface {
	cut()
	restore()
	// expire returns once the server has dropped the member.
	expire(t *testing.T, memberID string)
}

// PlayMembers plays, all at once, the scenarios that leave the brokers alone.
func PlayMembers(t *testing.T, c Cluster) { playTogether(t, c, memberScenarios) }

// PlayMigration plays, all at once, the scenarios that take a group from
// ZooKeeper to the coordinator. They need Kafka 0.9, and one broker will do.
func PlayMigration(t *testing.T, c Cluster) { playTogether(t, c, migrationScenarios) }

func playTogether(t *testing.T, c Cluster, scenarios map[string]func(*Scene)) {
	// These mostly wait, and t.Parallel would run only one per core.
	var together sync.WaitGroup
	for name, play := range scenarios {
		together.Go(func() { t.Run(name, func(t *testing.T) { play(NewScene(t, c)) }) })
	}
	together.Wait()
}

// PlayBrokers plays the scenarios that stop a broker. Nothing else may use the
// cluster meanwhile.
func PlayBrokers(t *testing.T, c Cluster) {
	for name, play := range brokerScenarios {
		t.Run(name, func(t *testing.T) { play(NewScene(t, c)) })
	}
}
