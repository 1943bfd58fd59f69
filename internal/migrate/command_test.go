package migrate

import (
	"errors"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/zkgroup"
)

func TestRollbackRefusesAnUnknownGroup(t *testing.T) {
	s := newScene(t)
	if err := s.Check(s.ctx, zkgroup.InZooKeeper); !errors.Is(err, zkgroup.ErrNoGroup) {
		t.Errorf("the dry run gave %v", err)
	}
	if _, err := s.Move(s.ctx, zkgroup.InZooKeeper, func(zkgroup.Phase) {}); !errors.Is(err, zkgroup.ErrNoGroup) || s.ctx.Err() != nil {
		t.Errorf("the rollback gave %v", err)
	}
}
