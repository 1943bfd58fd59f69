// Package groupedit changes a stopped group from outside: it sets offsets and
// deletes nodes. Each job is planned first, by reading only, and then applied.
//
// Both steps refuse a group that has members in ZooKeeper. Every transaction
// repeats that check, so a member that joins in between is not written over.
package groupedit

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// ErrActive refuses a group that has live members.
var ErrActive = errors.New("its consumers are still active")

// Status says what has become of a Change.
type Status string

// The fates of a change.
const (
	Planned    Status = "planned"
	Written    Status = "written"
	NotWritten Status = "not written"
	Unknown    Status = "unknown" // sent, and never answered
)

// Change is a new value for one offset in one store.
type Change struct {
	Group     string          `json:"group"`
	Topic     string          `json:"topic"`
	Partition int32           `json:"partition"`
	Store     groupview.Store `json:"store"`
	// Old is nil if there is no offset, or if it is damaged.
	Old *int64 `json:"old"`
	// Damaged says what is wrong with the old value.
	Damaged string `json:"damaged,omitempty"`
	New     int64  `json:"new"`
	Status  Status `json:"status"`

	exists  bool  // the node
	version int32 // of the node, when Old was read
}

func (c *Change) partition() kafka.TopicPartition {
	return kafka.TopicPartition{Topic: c.Topic, Partition: c.Partition}
}

func (c *Change) path() string { return znodes.Group(c.Group).Offset(c.partition()) }

// requireStopped fails with ErrActive if the group has members. It also refuses
// a switched group, whose members and offsets are elsewhere.
func requireStopped(ctx context.Context, s *zksession.Session, g znodes.Group) error {
	if err := znodes.RequireInZooKeeper(ctx, s, g); err != nil {
		return err
	}
	ids, _, err := s.Children(ctx, g.IDs())
	if err != nil && !errors.Is(err, zksession.ErrNoNode) {
		return err
	}
	return refuseMembers(string(g), ids)
}

func refuseMembers(group string, ids []string) error {
	const most = 5
	if len(ids) == 0 {
		return nil
	}
	names := strings.Join(ids[:min(len(ids), most)], ", ")
	if len(ids) > most {
		names += fmt.Sprintf(" and %d more", len(ids)-most)
	}
	return fmt.Errorf("cannot change the group '%s' because %w: stop %s", group, ErrActive, names)
}

// explain puts the refusal of a guard, or of a node's version, in an operator's words.
func explain(err error, groups ...znodes.Group) error {
	failure, ok := errors.AsType[*zksession.Error](err)
	if !ok {
		return err
	}
	for _, g := range groups {
		if failure.Path == g.IDs() && (errors.Is(err, zksession.ErrNotEmpty) || errors.Is(err, zksession.ErrNodeExists)) {
			return fmt.Errorf("cannot change the group '%s' because %w: one has just joined", g, ErrActive)
		}
	}
	for _, race := range []error{zksession.ErrBadVersion, zksession.ErrNodeExists, zksession.ErrNoNode, zksession.ErrNotEmpty} {
		if errors.Is(err, race) {
			return fmt.Errorf("someone else has just changed %s: %w", failure.Path, failure.Err)
		}
	}
	return err
}
