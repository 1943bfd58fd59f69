package migrate

import (
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/zkgroup"
)

func TestStrayNodeAmongTheOwnersHoldsUpNoSwitch(t *testing.T) {
	s := newScene(t)
	s.must(s.server.Put(s.ID.TopicOwners("t")+"/notes", nil))
	s.must(s.write(s.ctx, zkgroup.StoredMarker{}, zkgroup.Marker{Phase: zkgroup.LeavingZooKeeper, Storage: zkgroup.ZooKeeperStorage}))
	m, err := zkgroup.ReadMarker(s.ctx, s.ZK, s.ID)
	s.must(err)
	if waiting, err := s.advance(s.ctx, m); waiting != "" || err != nil {
		t.Errorf("held up by %q, %v", waiting, err)
	}
}
