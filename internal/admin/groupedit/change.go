// Package groupedit changes a stopped group from outside: it sets offsets and
// deletes them. Each job is planned first, by reading only, and then applied.
//
// Both steps refuse a group that has members. Every ZooKeeper transaction
// repeats that check, so a member that joins in between is not written over.
package groupedit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/offsetnodes"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/zkoffsets"
)

// ErrActive refuses a group that has live members, or whose offsets a job is writing.
var ErrActive = offsetnodes.ErrActive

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

	landmark kafka.Landmark
}

func (c *Change) partition() kafka.TopicPartition {
	return kafka.TopicPartition{Topic: c.Topic, Partition: c.Partition}
}

func setStatus(changes []Change, status Status) {
	for i := range changes {
		changes[i].Status = status
	}
}

// Plan sets offsets of some groups, in every store that holds them.
type Plan struct {
	// Notes say where the result may not be what was meant.
	Notes []string

	src       groupview.Source
	entries   []zkoffsets.Entry // for ZooKeeper, until finish
	zooKeeper *Write            // nil if that store is not in use
	kafka     []Change
	nodes     []nodeChange
}

func (p *Plan) notef(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// stores says where a group's new offsets go. With dual commit the larger of two
// offsets wins, and so it does when the storage is not known. So every store that
// holds any must move, beside the one that the group is known or said to use.
func (p *Plan) stores(g *groupview.Group, said groupview.Store) (inZooKeeper, inKafka bool) {
	storage, marker := g.Storage(), g.ZooKeeper.Marker
	if p.src.ZK == nil || !groupview.FitsZooKeeper(g.ID) || marker.Phase.Switched() {
		return false, true
	}
	inKafka = said == groupview.Kafka || g.Kafka.Exists() || storage == znodes.KafkaStorage || storage == znodes.DualStorage
	inZooKeeper = said == groupview.ZooKeeper || !inKafka || len(g.ZooKeeper.Offsets) > 0 || marker.Exists ||
		storage == znodes.ZooKeeperStorage || storage == znodes.DualStorage
	return inZooKeeper, inKafka
}

func (p *Plan) add(g *groupview.Group, tp kafka.TopicPartition, offset int64, inZooKeeper, inKafka bool) {
	if inZooKeeper {
		p.entries = append(p.entries, zkoffsets.Entry{Group: g.ID, Topic: tp.Topic, Partition: tp.Partition, Offset: offset})
	}
	if inKafka {
		c := Change{Group: g.ID, Topic: tp.Topic, Partition: tp.Partition, Store: groupview.Kafka, New: offset, Status: Planned}
		if old, ok := g.Kafka.Offsets[tp]; ok {
			c.Old = &old
		}
		p.kafka = append(p.kafka, c)
	}
}

func (p *Plan) finish(ctx context.Context) (err error) {
	if len(p.entries) > 0 {
		p.zooKeeper, err = PlanWrite(ctx, p.src.ZK, p.entries)
	}
	return err
}

// Changes lists the changes to ZooKeeper and then those to Kafka.
func (p *Plan) Changes() []Change {
	if p.zooKeeper == nil {
		return append([]Change{}, p.kafka...)
	}
	return slices.Concat(p.zooKeeper.Changes, p.kafka)
}

// Apply writes ZooKeeper and then, unless that fails, Kafka, which has no
// transaction for it. It sets the Status of every change.
func (p *Plan) Apply(ctx context.Context) error {
	setStatus(p.kafka, NotWritten)
	if p.zooKeeper != nil {
		if err := p.zooKeeper.Apply(ctx); err != nil {
			return err
		}
	}
	for rest := p.kafka; len(rest) > 0; {
		n := slices.IndexFunc(rest, func(c Change) bool { return c.Group != rest[0].Group })
		if n < 0 {
			n = len(rest)
		}
		if err := p.writeKafka(ctx, rest[:n]); err != nil {
			return err
		}
		rest = rest[n:]
	}
	return p.writeNodes(ctx)
}

// writeKafka writes the changes of one group. It keeps the seal of a rollback,
// without which a member under the coordinator could read beside those in ZooKeeper.
func (p *Plan) writeKafka(ctx context.Context, changes []Change) error {
	group, partitions := changes[0].Group, make([]kafka.TopicPartition, len(changes))
	for i := range changes {
		partitions[i] = changes[i].partition()
	}
	old, err := kafkaoffsets.Inspect(ctx, p.src.Brokers, group, partitions)
	if err != nil {
		return err
	}
	entries := map[kafka.TopicPartition]kafkaoffsets.Entry{}
	for i, c := range changes {
		entry := kafkaoffsets.Entry{Offset: max(c.New, kafkaoffsets.None), Landmark: c.landmark}
		if old[partitions[i]].Metadata == kafkaoffsets.Seal {
			entry.Metadata = kafkaoffsets.Seal
		}
		entries[partitions[i]] = entry
	}
	failed := kafkaoffsets.Replace(ctx, p.src.Brokers, group, entries, func() error { return nil })
	var first error
	for i := range changes {
		err := failed[partitions[i]]
		_, refused := errors.AsType[kafka.Code](err)
		switch first = cmp.Or(first, err); {
		case err == nil:
			changes[i].Status = Written
		case !errors.Is(err, kafkaoffsets.ErrGroupActive) && !broker.Fatal(err) && (!refused || broker.Transient(err)):
			changes[i].Status = Unknown
		}
	}
	return first
}

// requireStopped fails unless both stores were read, the group has members in
// neither, and no migration is under way.
func requireStopped(g *groupview.Group) error {
	if err := requireNoneInZooKeeper(g); err != nil {
		return err
	}
	if g.Kafka.Err != nil {
		return fmt.Errorf("cannot tell whether the group '%s' has members or offsets in Kafka: %w", g.ID, g.Kafka.Err)
	}
	return requireNoneInKafka(g)
}

func requireNoneInZooKeeper(g *groupview.Group) error {
	z := &g.ZooKeeper
	if z.Err != nil {
		return z.Err
	}
	if phase := z.Marker.Phase; phase.Switching() || phase.RollingBack() {
		return z.Marker.Elsewhere(znodes.Group(g.ID))
	}
	var ids []string
	for _, m := range z.Members {
		ids = append(ids, m.ID)
	}
	return refuseMembers(g.ID, ids)
}

func requireNoneInKafka(g *groupview.Group) error {
	var ids []string
	for _, m := range g.Kafka.Members {
		ids = append(ids, m.ID)
	}
	return refuseMembers(g.ID, ids)
}

func refuseMembers(group string, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	return fmt.Errorf("cannot change the group '%s' because %w: stop %s", group, ErrActive, someOf(ids))
}

func someOf(names []string) string {
	const most = 5
	text := strings.Join(names[:min(len(names), most)], ", ")
	if len(names) > most {
		text += fmt.Sprintf(" and %d more", len(names)-most)
	}
	return text
}

// noteSkipped says how many unread messages a group will never get.
func (p *Plan) noteSkipped(g *groupview.Group, old map[kafka.TopicPartition]groupview.Offset, offsets map[kafka.TopicPartition]int64, bounds map[kafka.TopicPartition]groupview.Bounds) {
	var skipped int64
	var partitions []kafka.TopicPartition
	for _, tp := range kafka.Sorted(offsets) {
		from, had := old[tp]
		if n := min(offsets[tp], bounds[tp].End) - max(from.Value, bounds[tp].Start); had && n > 0 {
			skipped, partitions = skipped+n, append(partitions, tp)
		}
	}
	if skipped > 0 {
		p.notef("the group '%s' moves forward past %d messages that it has not read, in %s", g.ID, skipped, kafka.Brief(partitions))
	}
	if text := g.Disagreement(old); text != "" {
		p.Notes = append(p.Notes, text)
	}
}
