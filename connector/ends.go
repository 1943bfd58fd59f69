package connector

import (
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

// endsInterval is how stale the lag of a partition that is not fetched may get.
const endsInterval = 3 * time.Second

// watchEnds looks up the log ends that no fetch brings: those of partitions that
// are paused, held up or in a full stream. Their lag is the one that matters most.
func (c *ZookeeperConsumerConnector) watchEnds() {
	isolation := broker.IsolationFor(c.settings.ReadCommitted)
	ticker := time.NewTicker(endsInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-c.running.Done():
			return
		}
		var unfetched []*holding
		for _, h := range c.holdings.live() {
			if !h.Fetching() {
				unfetched = append(unfetched, h)
			}
		}
		if len(unfetched) == 0 {
			continue
		}
		ctx, cancel := c.step()
		ends, err := c.backend.cluster.ListOffsets(ctx, partitionsOf(unfetched), Latest, isolation)
		cancel()
		if err != nil {
			c.log.Debug("the lag of some partitions is out of date", "error", err)
		}
		for _, h := range unfetched {
			if end, ok := ends[h.Claim().TopicPartition]; ok {
				h.SetEnd(end)
			}
		}
	}
}
