package kafkamember

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

// The states of a group that tools act on; the others are stages of a rebalance.
const (
	Stable = "Stable"
	Empty  = "Empty"
	// Dead is also the state of a group that the brokers have never heard of.
	Dead = "Dead"
)

// Description is the coordinator's account of a group.
type Description struct {
	State string
	// Strategy is the assignor in use.
	Strategy string
	// Members is in order of id.
	Members []MemberDescription
}

// MemberDescription is one member. Brokers give the fields from Topics on only
// while the group is Stable.
type MemberDescription struct {
	ID, ClientID, Host string
	// InstanceID is set for a static member.
	InstanceID string
	Topics     []string
	Partitions []kafka.TopicPartition
	// Ours says that the member is a zkconsumer, and UserData is then its
	// Options.UserData.
	Ours     bool
	UserData []byte
	// Baseline is, for one of ours, how many partitions each topic had when the
	// group began to read it.
	Baseline map[string]int32
}

// List returns, in order, the groups that have consumers or offsets in Kafka.
// Groups returned beside an error are good. Brokers before 0.9 cannot list
// groups, and give broker.ErrUnsupported.
func List(ctx context.Context, cluster *broker.Cluster) ([]string, error) {
	groups, err := cluster.Groups(ctx)
	maps.DeleteFunc(groups, func(_, kind string) bool { return kind != "" && kind != protocolType })
	return slices.Sorted(maps.Keys(groups)), err
}

// Describe asks about a group without making the brokers create their offsets
// topic. Before 0.9 no group has members there, so every group is Dead.
func Describe(ctx context.Context, cluster *broker.Cluster, groupID string) (Description, error) {
	described := broker.GroupInfo{State: Dead}
	known, err := cluster.MayKnowGroup(ctx, groupID)
	if known {
		described, err = cluster.DescribeGroup(ctx, groupID)
	}
	switch {
	case errors.Is(err, broker.ErrUnsupported), errors.Is(err, kafka.GroupIDNotFound):
		return Description{State: Dead}, nil
	case err != nil:
		return Description{}, fmt.Errorf("describe group %q: %w", groupID, err)
	}
	return digest(groupID, described)
}

func digest(groupID string, g broker.GroupInfo) (Description, error) {
	d := Description{State: g.State, Strategy: g.Protocol}
	var errs []error
	slices.SortFunc(g.Members, func(a, b broker.MemberInfo) int { return strings.Compare(a.ID, b.ID) })
	for _, raw := range g.Members {
		member := MemberDescription{ID: raw.ID, ClientID: raw.ClientID, Host: raw.Host, InstanceID: raw.InstanceID}
		if g.ProtocolType == protocolType {
			s, subErr := decodeSubscription(g.Protocol, raw.Metadata)
			partitions, _, assignErr := decodeAssignment(raw.Assignment, nil)
			if err := errors.Join(subErr, assignErr); err != nil {
				errs = append(errs, fmt.Errorf("member %s of group %q: %w", raw.ID, groupID, err))
			}
			member.Topics, member.Partitions = s.topics, partitions
			member.Ours, member.UserData, member.Baseline = s.note.ours(), s.note.UserData, s.note.Baseline
		}
		d.Members = append(d.Members, member)
	}
	return d, broker.Summary(errs)
}
