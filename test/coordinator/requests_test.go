package coordinator

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/scenario"
)

// syncChecksTheGeneration shows what the revival of a lapsed lease rests on: asking
// for the assignment again changes nothing, and is refused to anyone out of date.
// It ends with the member's withdrawal, which must free even a static place.
func (r rig) syncChecksTheGeneration(t *testing.T) {
	topic := r.real.NewTopic(t, 1)
	opts := kafkamember.Options{GroupID: topic}
	if r.real.Version.AtLeast(realcluster.Kafka28) {
		opts.InstanceID = "static"
	}
	member := kafkamember.New(r.cluster, opts, group.Events{Wake: func() {}})
	defer func() { check(t, member.Close(r.ctx)) }()
	check(t, member.Join(r.ctx, group.Subscription{Pattern: group.Static, Streams: map[string]int{topic: 1}}))
	id := member.Identity()
	if assignment, err := r.cluster.SyncGroup(r.ctx, id, nil, 0); err != nil || !bytes.Contains(assignment, []byte(topic)) {
		t.Errorf("asking again gave %q, %v", assignment, err)
	}
	check(t, r.cluster.Heartbeat(r.ctx, id))
	earlier := id
	earlier.Generation--
	if _, err := r.cluster.SyncGroup(r.ctx, earlier, nil, 0); !errors.Is(err, kafka.IllegalGeneration) {
		t.Errorf("an earlier generation got %v", err)
	}
	check(t, member.Withdraw(r.ctx))
	if _, err := r.cluster.SyncGroup(r.ctx, id, nil, 0); !errors.Is(err, kafka.UnknownMemberID) {
		t.Errorf("a member that has left got %v", err)
	}
}

// commitMarked stores a position with a landmark, in the group named after its topic.
func (r rig) commitMarked(t *testing.T) (group.Store, kafka.TopicPartition) {
	tp, lease := kafka.TopicPartition{Topic: r.real.NewTopic(t, 1)}, group.NewLease()
	lease.Renew(time.Now().Add(time.Hour))
	store := kafkaoffsets.NewOutsideStore(r.cluster, kafkaoffsets.Options{GroupID: tp.Topic, Retries: 100, Backoff: heartbeat}, nil)
	at := kafka.Position{Offset: 8, Landmark: kafka.Landmark{HasEntry: true, Offset: 7, Checksum: 99, HasEpoch: true, LeaderEpoch: 3}}
	for _, err := range store.Commit(r.ctx, map[*group.Claim]kafka.Position{group.NewClaim(lease, tp, 0): at}) {
		t.Fatal(err)
	}
	if got := store.Read(r.ctx, []kafka.TopicPartition{tp})[tp]; got.Position != at {
		t.Errorf("read %+v, want %+v", got, at)
	}
	return store, tp
}

func (r rig) landmarks(t *testing.T) {
	_, tp := r.commitMarked(t)
	check(t, r.cluster.OnCoordinator(r.ctx, tp.Topic, func(conn *broker.Conn) error {
		stored, err := conn.GroupOffsets(tp.Topic, []kafka.TopicPartition{tp}, false)
		if err == nil && r.real.Version.AtLeast(realcluster.Kafka28) && stored[tp].LeaderEpoch != 3 {
			t.Errorf("other clients see %+v", stored[tp])
		}
		return err
	}))
}

func (r rig) expiredOffsetHasVanished(t *testing.T) {
	store, tp := r.commitMarked(t)
	check(t, r.cluster.OnCoordinator(r.ctx, tp.Topic, func(conn *broker.Conn) error {
		_, err := conn.CommitGroupOffsets(broker.Outsider(tp.Topic), map[kafka.TopicPartition]broker.GroupOffset{tp: {Offset: 8}}, time.Millisecond)
		return err
	}))
	scenario.Eventually(t, "the offset to vanish", func() bool { return store.Read(r.ctx, []kafka.TopicPartition{tp})[tp].Vanished })
}
