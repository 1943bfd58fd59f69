package migrate

import (
	"context"
	"fmt"

	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Unseal lets a stopped group be started under the coordinator after a rollback,
// which seals even partitions that have no offset. No offset changes.
func (g Group) Unseal(ctx context.Context) error {
	m, err := znodes.ReadMarker(ctx, g.ZK, g.ID)
	if err != nil || !m.Exists {
		return err
	}
	s, _, err := g.readStores(ctx, m.Baseline)
	if err != nil {
		return err
	}
	writes := entries{}
	for tp, entry := range s.kafka {
		if entry.Metadata == kafkaoffsets.Seal {
			writes[tp] = kafkaoffsets.Entry{Offset: entry.Offset}
		}
	}
	if err := g.writeKafka(ctx, m, writes); err != nil {
		return fmt.Errorf("remove the seal of the rollback: %w", err)
	}
	return nil
}
