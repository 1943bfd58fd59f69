package migrate

import (
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

func TestStrayNodeAmongTheOwnersHoldsUpNoSwitch(t *testing.T) {
	s := newScene(t)
	s.must(s.server.Put(s.ID.TopicOwners("t")+"/notes", nil))
	s.must(s.write(s.ctx, znodes.StoredMarker{}, znodes.Marker{Phase: znodes.LeavingZooKeeper, Storage: znodes.ZooKeeperStorage}))
	m, err := znodes.ReadMarker(s.ctx, s.ZK, s.ID)
	s.must(err)
	if waiting, err := s.advance(s.ctx, m); waiting != "" || err != nil {
		t.Errorf("held up by %q, %v", waiting, err)
	}
}
