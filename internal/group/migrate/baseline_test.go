package migrate

import (
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// The group has no offsets in ZooKeeper, and its member has restarted since the
// topic grew.
func TestBaselineDatesFromTheFirstClaim(t *testing.T) {
	s := newScene(t)
	old, grown := kafka.TopicPartition{Topic: "t"}, kafka.TopicPartition{Topic: "t", Partition: 1}
	for _, path := range []string{znodes.PartitionStatePath(old), s.ID.Epoch(old), znodes.PartitionStatePath(grown)} {
		s.must(s.server.Put(path, nil))
	}
	s.must(s.server.Put(znodes.TopicPath("t"), znodes.EncodeTopic(znodes.Topic{0: {1}, 1: {1}}))) // growth rewrites it
	sub := group.Subscription{Pattern: group.Static, Streams: map[string]int{"t": 1}}
	s.must(s.server.Put(s.ID.Member("g_a"), znodes.EncodeRegistration(sub, time.Now())))
	z, err := s.readZooKeeperGroup(s.ctx)
	s.must(err)
	if baseline, err := s.zooKeeperBaseline(s.ctx, z); err != nil || baseline["t"] != 1 {
		t.Errorf("got %v, %v; want 1 partition", baseline, err)
	}
}
