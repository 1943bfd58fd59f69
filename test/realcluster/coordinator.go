package realcluster

import (
	"context"
	"errors"
	"maps"
)

const offsetsTopic = "__consumer_offsets"

// StartForCoordinator starts two switched brokers, 2.8.2 or later. Broker 1,
// which may be taken down under KRaft too, coordinates every group, and gets
// that job back soon after each return.
func StartForCoordinator(ctx context.Context, opts Options) (*Cluster, error) {
	properties := map[string]string{
		"auto.leader.rebalance.enable":            "true",
		"leader.imbalance.check.interval.seconds": "1",
		"leader.imbalance.per.broker.percentage":  "0",
		"offsets.topic.num.partitions":            "1",
		"replica.fetch.backoff.ms":                "100",
		// A follower adds a new partition to its fetch only after this long.
		"replica.fetch.wait.max.ms": "100",
	}
	maps.Copy(properties, opts.Properties)
	opts.Brokers, opts.Switched, opts.Properties = 2, true, properties
	c, err := Start(ctx, opts)
	if err != nil {
		return nil, err
	}
	topic := Topic{Name: offsetsTopic, Replication: 2, Shift: 1, Config: map[string]string{"cleanup.policy": "compact"}}
	if err := c.CreateTopic(ctx, topic); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// WaitCoordinator waits, on a cluster from StartForCoordinator, until broker 1
// is the coordinator and broker 0 could take over.
func (c *Cluster) WaitCoordinator(ctx context.Context) error {
	err := await(ctx, "broker 1 to lead "+offsetsTopic, func() error {
		partitions, err := c.partitions(offsetsTopic)
		if err == nil && partitions[0].Leader != 1 {
			err = errors.New("broker 0 still does")
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.WaitInSync(ctx, offsetsTopic)
}
