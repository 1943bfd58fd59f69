package migrate

import (
	"context"
	"fmt"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Kind says what a member runs.
type Kind string

// The kinds of member. The coordinator does not tell them during a rebalance.
const (
	Ours        Kind = "zkconsumer"
	JVM         Kind = "jvm"
	OtherClient Kind = "other"
	UnknownKind Kind = "unknown"
)

// MemberStatus is one live member.
type MemberStatus struct {
	ID string `json:"id"`
	// Membership is znodes.InZooKeeper or znodes.InKafka.
	Membership znodes.Phase `json:"membership"`
	Kind       Kind         `json:"kind"`
	// Follows says that it can follow a switch or rollback.
	Follows bool `json:"follows"`
}

// OffsetStatus counts the partitions that have an offset in each store.
type OffsetStatus struct {
	// InUse is "" if no member and no marker says.
	InUse     znodes.Storage `json:"in_use"`
	ZooKeeper int            `json:"zookeeper"`
	Kafka     int            `json:"kafka"`
	// Differing counts those that the stores do not agree on.
	Differing int `json:"differing"`
}

// Status is where a group stands.
type Status struct {
	Group   znodes.Group   `json:"group"`
	Phase   znodes.Phase   `json:"phase"`
	Members []MemberStatus `json:"members"`
	Offsets OffsetStatus   `json:"offsets"`
	Brokers Support        `json:"brokers"`
	// Problems need an operator. Notes do not.
	Problems []string `json:"problems"`
	Notes    []string `json:"notes"`
	Next     string   `json:"next"`
}

// observation is all that Status is worked out from.
type observation struct {
	marker    znodes.Marker
	zooKeeper []znodes.Member
	kafka     []coordinatorMember
	stores    stores
	damage    error
	support   Support
}

// Status only reads. The next step is spelled with flags, the command's own.
func (g Group) Status(ctx context.Context, flags string) (Status, error) {
	m, err := znodes.ReadMarker(ctx, g.ZK, g.ID)
	if err != nil {
		return Status{}, err
	}
	o := observation{marker: m.Marker}
	if o.zooKeeper, err = znodes.Members(ctx, g.ZK, g.ID); err != nil {
		return Status{}, err
	}
	if o.support, err = g.support(ctx); err != nil {
		return Status{}, err
	}
	if o.kafka, _, err = g.coordinatorMembers(ctx); err != nil {
		return Status{}, err
	}
	if o.stores, o.damage, err = g.readStores(ctx, m.Baseline); err != nil {
		return Status{}, err
	}
	if len(o.kafka)+len(o.stores.kafka) == 0 {
		err = znodes.RequireGroup(ctx, g.ZK, g.ID)
	}
	return o.status(g.ID, flags), err
}

func (o observation) status(id znodes.Group, flags string) Status {
	s := Status{Group: id, Phase: o.marker.Phase, Brokers: o.support, Offsets: o.offsets(), Members: o.members(), Problems: []string{}, Notes: []string{}}
	for _, m := range s.Members {
		switch {
		case m.Kind == JVM && (s.Phase.Switched() || s.Phase == znodes.CopyingToKafka):
			s.Problems = append(s.Problems, fmt.Sprintf("the JVM member %s has registered in ZooKeeper after the switch; stop it", m.ID))
		case m.Membership == znodes.InKafka && !s.Phase.Switched() && (len(o.zooKeeper) > 0 || s.Phase != znodes.InZooKeeper):
			s.Problems = append(s.Problems, fmt.Sprintf("%s is under the coordinator, although the group is not; stop it, or give it zookeeper.connect", m.ID))
		case m.Membership == znodes.InKafka && s.Phase == znodes.CopyingToZooKeeper:
			s.Problems = append(s.Problems, fmt.Sprintf("%s has joined the coordinator and holds up the rollback; stop it, or give it a way to ZooKeeper", m.ID))
		}
	}
	if o.damage != nil {
		s.Problems = append(s.Problems, o.damage.Error())
	}
	if o.marker.Reason != "" {
		s.Notes = append(s.Notes, o.marker.Reason)
	}
	if expired := o.expired(); len(expired) > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("Kafka has dropped the offsets of %s, as it does after offsets.retention.minutes or when a topic is deleted", kafka.Brief(expired)))
	}
	s.Next = o.next(s, func(command string) string { return "zkconsumer migrate " + command + " " + flags })
	return s
}

// expired lists the partitions of a switched group whose offsets Kafka no longer has.
func (o observation) expired() []kafka.TopicPartition {
	if o.marker.Phase != znodes.InKafka {
		return nil
	}
	return o.stores.expired()
}

func (o observation) members() []MemberStatus {
	members := []MemberStatus{}
	for _, m := range o.zooKeeper {
		kind := JVM
		if m.Err != nil {
			kind = UnknownKind
		} else if m.Ours {
			kind = Ours
		}
		members = append(members, MemberStatus{m.ID, znodes.InZooKeeper, kind, storageOf(m) != ""})
	}
	for _, m := range o.kafka {
		members = append(members, MemberStatus{m.id, znodes.InKafka, m.kind, m.follows})
	}
	return members
}

func (o observation) offsets() OffsetStatus {
	evidence := Evidence{Marker: o.marker, Declared: DeclaredBy(o.zooKeeper), OnlyUnderCoordinator: len(o.zooKeeper) == 0 && len(o.kafka) > 0}
	s := OffsetStatus{InUse: evidence.InUse()}
	for _, tp := range o.stores.partitions {
		inZooKeeper, inKafka := o.stores.zooKeeper.get(tp).Offset, o.stores.kafka.get(tp).Offset
		if inZooKeeper != none {
			s.ZooKeeper++
		}
		if inKafka != none {
			s.Kafka++
		}
		if inZooKeeper != inKafka {
			s.Differing++
		}
	}
	return s
}

func (o observation) next(s Status, command func(string) string) string {
	var obstacle string
	if len(o.zooKeeper) > 0 {
		obstacle = switchObstacle(o.zooKeeper, storageOf(o.zooKeeper[0]))
	}
	sealed := len(o.stores.sealed) > 0
	following := len(s.Members) == 0
	for _, m := range s.Members {
		following = following || m.Follows || m.Kind == UnknownKind
	}
	switch {
	case len(s.Problems) > 0:
		return "mend this first: " + s.Problems[0]
	case s.Phase.Switching():
		return "finish the switch: " + command("switch")
	case s.Phase.RollingBack():
		return "finish the rollback: " + command("rollback")
	case len(s.Members) == 0 && len(o.expired()) > 0:
		return "start the members with zookeeper.connect, so that they read from the beginning, or first go back to the offsets of the switch: " + command("rollback")
	case s.Phase == znodes.InKafka && following:
		return "in each member's file, replace zookeeper.connect by bootstrap.servers, and restart them one at a time"
	case len(o.zooKeeper) == 0 && len(o.kafka) > 0, s.Phase == znodes.InKafka:
		return "nothing: no member needs ZooKeeper"
	case obstacle != "":
		return "replace members one at a time, until all run zkconsumer with the same offset storage: " + obstacle
	case !o.support.Coordinator:
		return "upgrade every broker to Kafka 0.9 or later"
	case len(o.zooKeeper) > 0:
		return command("switch")
	case s.Offsets.ZooKeeper > 0 && (s.Offsets.Differing > 0 || sealed) && s.Offsets.InUse != znodes.KafkaStorage:
		return "start the members and switch or, to move the stopped group: " + command("copy-offsets --to kafka")
	case sealed:
		return "start the members with zookeeper.connect, then: " + command("switch")
	}
	return "start the members: with zookeeper.connect to switch later, or with bootstrap.servers to use the offsets in Kafka"
}
