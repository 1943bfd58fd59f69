package offsetnodes

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

// record is the content of a landmark node, which a member writes in the same
// transaction as the offset. It is one line of words:
//
//	VERSION OFFSET TREE TOPIC LANDMARK
//
// It is short because every commit writes it for every partition.
type record struct {
	offset int64
	// tree tells this tree of nodes from a copy of it.
	tree string
	// topicCreated is the transaction that created the topic in which the offset
	// was reached. It may be zero, for not known, or earlierTopic.
	topicCreated int64
	landmark     kafka.Landmark
}

const (
	recordVersion = "1"
	// earlierTopic marks an offset that was already known to be of an earlier topic
	// of the same name when it was written again.
	earlierTopic = -1
)

// treeOf names a tree by the birth of the parent of the group's epoch nodes. A
// snapshot keeps that, and a copy that is made node by node does not.
func treeOf(epochRoot zksession.Stat) string {
	return strconv.FormatInt(epochRoot.Czxid, 36) + "." + strconv.FormatInt(epochRoot.Ctime, 36)
}

func (r record) encode() []byte {
	return fmt.Appendf(nil, "%s %d %s %d %s", recordVersion, r.offset, r.tree, r.topicCreated, r.landmark.Encode())
}

// decodeRecord reports false for a node that is damaged or of another version.
func decodeRecord(data []byte) (record, bool) {
	words := strings.Split(string(data), " ")
	if len(words) < 5 || words[0] != recordVersion {
		return record{}, false
	}
	offset, badOffset := strconv.ParseInt(words[1], 10, 64)
	created, badTopic := strconv.ParseInt(words[3], 10, 64)
	return record{offset, words[2], created, kafka.DecodeLandmark(words[4])}, badOffset == nil && badTopic == nil
}

// recordFor returns what a landmark node says of an offset node, which is nothing
// if someone else has written the offset since.
func recordFor(offset Node, landmark zksession.Node, tree string) record {
	r, ok := decodeRecord(landmark.Data)
	switch {
	case !ok || r.offset != offset.Offset:
		return record{}
	case r.tree == tree && landmark.Stat.Mzxid == offset.Stat.Mzxid:
		return r
	case r.tree != tree && landmark.Stat.Version == offset.Stat.Version:
		// A copy has written both nodes alike, but under other transaction ids.
		r.topicCreated = min(r.topicCreated, 0)
		return r
	}
	return record{}
}
