package kafkaoffsets

import (
	"errors"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

// forGood is the retention of offsets that must stay until they are written
// again, as those in ZooKeeper do: sealed ones, and those of a deserted group.
const forGood = 100 * 365 * 24 * time.Hour

// desertionMemory is half the least offsets.retention.minutes.
const desertionMemory = 30 * time.Second

// desertion finds out whether a group has had members under the coordinator. From
// Kafka 2.1 on, the offsets of such a group expire by how long it has had none,
// however recently they were written. They would vanish between the commits of
// members in ZooKeeper, or just after a migration has copied them, unless they are
// given a retention of their own.
type desertion struct {
	mu       sync.Mutex
	deserted bool
	asked    time.Time
}

func (d *desertion) check(conn *broker.Conn, groupID string) (bool, error) {
	d.mu.Lock()
	deserted, fresh := d.deserted, time.Since(d.asked) < desertionMemory
	d.mu.Unlock()
	if fresh {
		return deserted, nil
	}
	info, err := conn.DescribeGroup(groupID)
	if err != nil && !errors.Is(err, broker.ErrUnsupported) && !errors.Is(err, kafka.GroupIDNotFound) {
		return false, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.deserted, d.asked = info.ProtocolType != "", time.Now()
	return d.deserted, nil
}
