package scenario

import (
	"testing"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/connector/connectortest"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

type double struct {
	*connectortest.Cluster
	kafkaMembership bool
}

func newDouble(t *testing.T, version string, kafkaMembership bool) Cluster {
	return double{connectortest.New(t, connectortest.InMemory(), connectortest.Brokers(2), connectortest.KafkaVersion(version)), kafkaMembership}
}

func (d double) createTopic(_ *testing.T, topic string, n int) { d.CreateTopic(topic, n) }
func (d double) growTopic(_ *testing.T, topic string, n int)   { d.GrowTopic(topic, n) }
func (d double) createLog(_ *testing.T, topic string)          { d.CreateTopic(topic, 2) }

func (d double) produce(_ *testing.T, topic string, partition int32, count int) {
	first := d.EndOffsets(topic)[partition]
	for i := range int64(count) {
		d.Produce(topic, partition, realcluster.Value(partition, first+i))
	}
}

func (d double) stopLeader(_ *testing.T, topic string) func() {
	id := d.Leader(topic, 1)
	d.StopBroker(id)
	return func() { d.StartBroker(id) }
}

func (d double) truncate(_ *testing.T, topic string, first, end int64) {
	d.TruncateBefore(topic, 1, first)
	d.TruncateFrom(topic, 1, end)
}

func (d double) config(_ *testing.T, group string) (*connector.Config, link) {
	config := d.Config
	if d.kafkaMembership {
		config = d.KafkaConfig
	}
	cfg := config(group)
	return cfg, doubleLink{d.Cluster, cfg}
}

func (d double) kafkaConfig(_ *testing.T, group string) *connector.Config {
	return d.KafkaConfig(group)
}

func (d double) migrate(_ *testing.T, group, move string) {
	map[string]func(string){"switch": d.Switch, "rollback": d.Rollback}[move](group)
}

type doubleLink struct {
	cluster *connectortest.Cluster
	cfg     *connector.Config
}

func (l doubleLink) cut()                      { l.cluster.CutLink(l.cfg) }
func (l doubleLink) restore()                  { l.cluster.RestoreLink(l.cfg) }
func (l doubleLink) expire(*testing.T, string) { l.cluster.ExpireSession(l.cfg) }
