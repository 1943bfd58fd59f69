package migrate

import (
	"errors"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

func TestRollbackRefusesAnUnknownGroup(t *testing.T) {
	s := newScene(t)
	if err := s.Check(s.ctx, znodes.InZooKeeper); !errors.Is(err, znodes.ErrNoGroup) {
		t.Errorf("the dry run gave %v", err)
	}
	if _, err := s.Move(s.ctx, znodes.InZooKeeper, func(znodes.Phase) {}); !errors.Is(err, znodes.ErrNoGroup) || s.ctx.Err() != nil {
		t.Errorf("the rollback gave %v", err)
	}
}
