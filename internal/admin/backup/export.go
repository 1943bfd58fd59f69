package backup

import (
	"cmp"
	"context"
	"fmt"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Export saves the named groups, or else all. It takes the offsets that count or,
// if only is set, those in that store. Its notes are no failure.
func Export(ctx context.Context, src groupview.Source, ids []string, only groupview.Store) (b *Backup, notes []string, err error) {
	b, named := &Backup{Offsets: []Offset{}, Problems: []string{}}, len(ids) > 0
	var groups []*groupview.Group
	var incomplete error
	switch {
	case !named && only == groupview.ZooKeeper:
		if ids, err = znodes.Groups(ctx, src.ZK); err != nil {
			return nil, nil, err
		}
		fallthrough
	case named:
		groups, err = src.ReadStore(ctx, only, ids...)
	default:
		if groups, incomplete = src.ReadAll(ctx, only == "", true, nil); groups == nil {
			err = incomplete
		}
	}
	if err != nil {
		return nil, nil, err
	}
	for _, g := range groups {
		if g.Storage() != znodes.ZooKeeperStorage || only == groupview.Kafka {
			incomplete = cmp.Or(incomplete, g.Kafka.Err)
		}
		// The marker of a group that has left this store says where it has gone.
		gone := g.ZooKeeper.Err
		if marker := g.ZooKeeper.Marker; only == groupview.ZooKeeper && marker.Phase.Switched() {
			gone = marker.Elsewhere(znodes.Group(g.ID))
		}
		if !named && gone != nil && (g.Moved() || g.ZooKeeper.Err == nil) {
			notes = append(notes, "left out: "+gone.Error())
			continue
		} else if b.problem(gone); gone != nil {
			continue
		}
		before := len(b.Offsets) + len(b.Nodes) + len(b.Problems)
		b.Add(g, only)
		if named && before == len(b.Offsets)+len(b.Nodes)+len(b.Problems) && g.Kafka.Err == nil {
			b.problem(cmp.Or(g.Require(), fmt.Errorf("the group '%s' has no offsets in %s", g.ID, cmp.Or(only, "either store"))))
		}
		if text := g.Disagreement(g.Offsets()); text != "" {
			notes = append(notes, text)
		}
	}
	if incomplete != nil {
		b.problem(fmt.Errorf("the offsets kept in Kafka cannot all be read, so those from ZooKeeper may be out of date "+
			"(--store zookeeper exports them without asking): %w", incomplete))
	}
	return b, notes, nil
}
