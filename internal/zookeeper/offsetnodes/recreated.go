package offsetnodes

import (
	"cmp"
	"context"
	"math"

	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// topicsAreNewer says for each offset whether it was reached in an earlier topic of
// the same name.
//
// A member's own record names its topic by the transaction that created it, which
// settles the matter whenever the offset was written. Any other offset is suspect
// if the topic's node was created after the offset was last written. A snapshot
// keeps that order. But a tree that was copied node by node has its nodes in any
// order, and offsets may be imported before their topic is created. So a suspect
// also needs a sign that there was an earlier topic: see history.hadEarlierTopic.
func topicsAreNewer(ctx context.Context, s *zksession.Session, offsets []found) ([]bool, error) {
	index := map[string]int{}
	var paths []string
	for _, f := range offsets {
		if _, ok := index[f.Topic]; !ok {
			index[f.Topic], paths = len(paths), append(paths, znodes.TopicPath(f.Topic))
		}
	}
	topics := s.ExistsAll(ctx, paths)
	newer := make([]bool, len(offsets))
	var suspects []int
	var states []string
	for i, f := range offsets {
		topic, recorded := topics[index[f.Topic]], f.record.topicCreated
		switch {
		case failure(topic) != nil:
			return nil, topic.Err
		case recorded == earlierTopic:
			newer[i] = true
		case topic.Err != nil:
		case recorded != 0 && recorded != topic.Stat.Czxid, recorded == 0 && topic.Stat.Czxid > f.Stat.Mzxid:
			suspects, states = append(suspects, i), append(states, znodes.PartitionStatePath(f.TopicPartition))
		}
	}
	if len(suspects) == 0 {
		return newer, nil
	}
	h, err := readHistory(ctx, s)
	if err != nil {
		return nil, err
	}
	for k, state := range s.GetAll(ctx, states) {
		if err := failure(state); err != nil {
			return nil, err
		}
		f := offsets[suspects[k]]
		created := topics[index[f.Topic]].Stat.Czxid
		newer[suspects[k]] = !wasCopied(state) && (f.record.topicCreated != 0 || h.hadEarlierTopic(f.Stat.Mzxid, created))
	}
	return newer, nil
}

// wasCopied reports whether a partition's state node is older than its stat says.
// The controller starts the leader epoch at 0 and writes the node for each step, so
// only a copy can have an epoch above its version.
func wasCopied(state zksession.Node) bool {
	decoded, err := znodes.DecodePartitionState(state.Data)
	return err == nil && decoded.LeaderEpoch > state.Stat.Version
}

// history is what ZooKeeper remembers of the cluster as a whole.
type history struct {
	topics zksession.Stat // of their parent
	// oldestBroker is the transaction in which the oldest live broker registered.
	oldestBroker int64
}

func readHistory(ctx context.Context, s *zksession.Session) (history, error) {
	h := history{oldestBroker: math.MaxInt64}
	brokers := s.ChildrenAll(ctx, []string{znodes.BrokersPath})[0]
	paths := []string{znodes.TopicsPath}
	for _, id := range brokers.Children {
		paths = append(paths, znodes.BrokersPath+"/"+id)
	}
	nodes := s.ExistsAll(ctx, paths)
	h.topics = nodes[0].Stat
	err := failure(brokers)
	for _, n := range nodes {
		if err = cmp.Or(err, failure(n)); n.Stat.EphemeralOwner != 0 { // a copied registration is persistent
			h.oldestBroker = min(h.oldestBroker, n.Stat.Czxid)
		}
	}
	return h, err
}

// hadEarlierTopic judges an offset that was written before its topic was created.
// Where the signs leave a doubt it says yes, which can repeat messages but not skip any.
func (h history) hadEarlierTopic(written, created int64) bool {
	if h.topics.Czxid < written {
		// The earlier topic would have been a child of the same parent, whose version
		// of children counts deletions as well as creations. A copy only creates.
		return h.topics.Cversion > h.topics.NumChildren
	}
	// All topics are newer than the offset: either the tree was copied, which is done
	// before the brokers are started on it, or Kafka was set up anew beside the old groups.
	return h.oldestBroker < created
}
