package topicadmin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// ErrTwoClusters says that brokers do not belong to a ZooKeeper.
var ErrTwoClusters = errors.New("they are two different clusters")

// RequireSameCluster fails with ErrTwoClusters unless the brokers are those that
// register in s. From Kafka 0.10.1 on the cluster id decides; before, the
// address that a broker advertises must be the one in its registration.
func RequireSameCluster(ctx context.Context, s *zksession.Session, c *broker.Cluster) error {
	layout, err := ReadLayout(ctx, c, false)
	if err != nil {
		return err
	}
	data, _, err := s.Get(ctx, "/cluster/id")
	if err != nil && !errors.Is(err, zksession.ErrNoNode) {
		return err
	}
	var stored struct{ ID string }
	if json.Unmarshal(data, &stored) == nil && stored.ID != "" && layout.ClusterID != "" {
		if stored.ID != layout.ClusterID {
			return fmt.Errorf("%w: their ids are %s and %s", ErrTwoClusters, stored.ID, layout.ClusterID)
		}
		return nil
	}
	registered, err := znodes.Brokers(ctx, s)
	if len(registered) == 0 && !errors.Is(err, znodes.ErrNoBrokers) {
		return err
	}
	if len(layout.Brokers) == 0 {
		// Old brokers name none of their number while they have no topic.
		topics, err := znodes.Topics(ctx, s)
		if err == nil && len(topics) > 0 {
			err = fmt.Errorf("%w: only ZooKeeper has topics", ErrTwoClusters)
		}
		return err
	}
	for _, b := range registered {
		for _, e := range b.Endpoints {
			if slices.Contains(layout.Brokers, broker.Node{ID: b.ID, Addr: net.JoinHostPort(e.Host, strconv.Itoa(e.Port))}) {
				return nil
			}
		}
	}
	return fmt.Errorf("%w: broker %d at %s is not registered in that ZooKeeper", ErrTwoClusters, layout.Brokers[0].ID, layout.Brokers[0].Addr)
}
