package kafkamember

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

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
	Topics             []string
	Partitions         []kafka.TopicPartition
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
	described := &sarama.GroupDescription{State: Dead}
	known, err := cluster.MayKnowGroup(ctx, groupID)
	if known {
		err = cluster.OnCoordinator(ctx, groupID, func(conn *broker.Conn) error {
			version, err := conn.Pick(kmsg.DescribeGroups, 2)
			if err != nil {
				return err
			}
			resp, err := conn.DescribeGroups(&sarama.DescribeGroupsRequest{Version: version, Groups: []string{groupID}})
			if err != nil {
				return err
			}
			if len(resp.Groups) != 1 {
				return errors.New("the coordinator left the group out of its answer")
			}
			described = resp.Groups[0]
			return broker.CodeError(described.Err)
		})
	}
	switch {
	case errors.Is(err, broker.ErrUnsupported), errors.Is(err, sarama.ErrGroupIDNotFound):
		return Description{State: Dead}, nil
	case err != nil:
		return Description{}, fmt.Errorf("describe group %q: %w", groupID, err)
	}
	return digest(groupID, described)
}

func digest(groupID string, g *sarama.GroupDescription) (Description, error) {
	d := Description{State: g.State, Strategy: g.Protocol}
	var errs []error
	for _, id := range slices.Sorted(maps.Keys(g.Members)) {
		raw := g.Members[id]
		member := MemberDescription{ID: id, ClientID: raw.ClientId, Host: raw.ClientHost}
		if g.ProtocolType == protocolType {
			topics, n, subErr := decodeSubscription(raw.MemberMetadata)
			partitions, _, assignErr := decodeAssignment(raw.MemberAssignment)
			if err := errors.Join(subErr, assignErr); err != nil {
				errs = append(errs, fmt.Errorf("member %s of group %q: %w", id, groupID, err))
			}
			member.Topics, member.Partitions, member.Ours, member.UserData = topics, partitions, n.ours(), n.UserData
			member.Baseline = n.Baseline
		}
		d.Members = append(d.Members, member)
	}
	return d, broker.Summary(errs)
}
