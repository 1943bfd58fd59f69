package znodes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"regexp"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

// maxPartitions keeps a topic's node below ZooKeeper's size limit.
const maxPartitions = 50000

// ErrTopicExists refuses to create a topic a second time.
var ErrTopicExists = errors.New("the topic already exists")

var legalTopic = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// CheckTopic refuses a name that brokers do not accept for a topic.
func CheckTopic(name string) error {
	if !legalTopic.MatchString(name) || name == "." || name == ".." {
		return fmt.Errorf("%.300q is not a topic name: use 1 to 249 of a-z A-Z 0-9 . _ - (but not . or .. alone)", name)
	}
	return nil
}

// NewTopic describes a topic to create.
type NewTopic struct {
	Name                          string
	Partitions, ReplicationFactor int
	Config                        map[string]string
}

// Check refuses what no cluster would accept.
func (t NewTopic) Check() error {
	switch {
	case t.Partitions < 1 || t.Partitions > maxPartitions:
		return fmt.Errorf("the number of partitions must be from 1 to %d, not %d", maxPartitions, t.Partitions)
	case t.ReplicationFactor < 1 || t.ReplicationFactor > 1<<15-1:
		return fmt.Errorf("the replication factor must be from 1 to the number of brokers, not %d", t.ReplicationFactor)
	}
	return CheckTopic(t.Name)
}

// CreateTopic writes the nodes from which the controller creates a topic, with
// replicas spread evenly over the live brokers, whatever their racks. It does
// not wait for leaders, and nothing checks Config.
func CreateTopic(ctx context.Context, s *zksession.Session, t NewTopic) error {
	if err := t.Check(); err != nil {
		return err
	}
	brokers, err := Brokers(ctx, s)
	if err != nil {
		return err
	}
	if t.ReplicationFactor > len(brokers) {
		return fmt.Errorf("the replication factor %d is larger than the number of live brokers, %d", t.ReplicationFactor, len(brokers))
	}
	existing, err := Topics(ctx, s)
	if err != nil {
		return err
	}
	for _, other := range existing {
		if other != t.Name && strings.ReplaceAll(other, ".", "_") == strings.ReplaceAll(t.Name, ".", "_") {
			return fmt.Errorf("topic %q collides with %q: brokers treat . and _ alike in the names of metrics", t.Name, other)
		}
	}
	configOp, err := writeConfig(ctx, s, t)
	if err != nil {
		return err
	}
	// One multi, so that the settings of a topic that exists are never touched.
	replicas := spread(brokers, t, rand.IntN(len(brokers)))
	_, err = s.Multi(ctx, zksession.CreateOp(TopicPath(t.Name), EncodeTopic(replicas), zksession.Persistent), configOp)
	if errors.Is(err, zksession.ErrNodeExists) {
		err = ErrTopicExists
	}
	if err != nil {
		return fmt.Errorf("create topic %q: %w", t.Name, err)
	}
	return nil
}

// writeConfig returns the operation that stores the topic's settings, over any
// that a deleted topic of the same name has left.
func writeConfig(ctx context.Context, s *zksession.Session, t NewTopic) (zksession.Op, error) {
	if t.Config == nil {
		t.Config = map[string]string{}
	}
	config, encodeErr := json.Marshal(t.Config)
	data := fmt.Appendf(nil, `{"version":1,"config":%s}`, config)
	node := TopicConfigPath(t.Name)
	if err := cmp.Or(encodeErr, s.EnsurePath(ctx, TopicsPath, path.Dir(node))); err != nil {
		return zksession.Op{}, err
	}
	stale, _, err := s.Exists(ctx, node)
	if stale {
		return zksession.SetOp(node, data, zksession.AnyVersion), err
	}
	return zksession.CreateOp(node, data, zksession.Persistent), err
}

func spread(brokers []Broker, t NewTopic, start int) Topic {
	replicas := make(Topic, t.Partitions)
	for p := range t.Partitions {
		for r := range t.ReplicationFactor {
			replicas[int32(p)] = append(replicas[int32(p)], brokers[(start+p+r)%len(brokers)].ID)
		}
	}
	return replicas
}
