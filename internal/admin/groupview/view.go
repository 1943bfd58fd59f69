// Package groupview reads where a consumer group stands: its offsets in both
// stores, its owners under either membership, and the ends of its logs. It
// creates nothing, and what it cannot read it names beside the rest.
package groupview

import (
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// Store names a place where offsets are kept.
type Store string

// The two stores, and the nodes of Storm's spout, which are only ever read.
const (
	ZooKeeper Store = "zookeeper"
	Kafka     Store = "kafka"
	Storm     Store = "storm"
)

// Row is one partition. A nil number is not known.
type Row struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Offset is the one that counts: see Group.Storage.
	Offset *int64 `json:"offset"`
	Store  Store  `json:"store,omitempty"`
	// OtherOffset is the other store's, if that differs.
	OtherOffset *int64 `json:"other_offset,omitempty"`
	// Damaged says that ZooKeeper has an offset node that cannot be read.
	Damaged bool   `json:"damaged,omitempty"`
	LogEnd  *int64 `json:"log_end"`
	// Lag counts the messages that are left to read. It is negative if the offset
	// is past the end of the log.
	Lag *int64 `json:"lag"`
	// Lost counts the messages that retention has deleted unread.
	Lost     int64 `json:"lost,omitempty"`
	LogStart int64 `json:"log_start,omitempty"`
	// PastEnd says that the brokers will refuse the offset as too large.
	PastEnd bool `json:"past_end,omitempty"`
	// Owner is a thread id, or a member id under the coordinator.
	Owner string `json:"owner,omitempty"`
	// Member is the id of the owner's member.
	Member string `json:"member,omitempty"`
}

// TopicPartition names the row's partition.
func (r Row) TopicPartition() kafka.TopicPartition {
	return kafka.TopicPartition{Topic: r.Topic, Partition: r.Partition}
}

// Member is one live consumer.
type Member struct {
	ID string `json:"id"`
	// Subscription lists topics, or one regular expression.
	Subscription []string `json:"subscription"`
	// Partitions is how many it owns.
	Partitions int `json:"partitions"`
	// Host and ClientID are known only under the coordinator.
	Host     string `json:"host,omitempty"`
	ClientID string `json:"client_id,omitempty"`
}

// View is a group at about one moment.
type View struct {
	Group string `json:"group"`
	// State is the coordinator's, for a group that has members there.
	State string `json:"state,omitempty"`
	// Rows is in order of topic and partition.
	Rows    []Row    `json:"partitions"`
	Members []Member `json:"members"`
	// TotalLag sums the lags that are known and positive.
	TotalLag int64 `json:"total_lag"`
	// Problems name what could not be read. Notes are no failure.
	Problems []string `json:"problems"`
	Notes    []string `json:"notes"`
	// Source is what the view was made from.
	Source *Group `json:"-"`
}

func (v *View) problem(err error) {
	if err != nil {
		v.Problems = append(v.Problems, strings.Split(err.Error(), "\n")...)
	}
}

// Over returns the rows that are more than limit behind, lost messages included.
// A partition without an offset counts all that its log holds. One whose offset
// is past the end always counts, since nobody can tell how far behind it is.
func (v *View) Over(limit int64) []Row {
	var over []Row
	for _, r := range v.Rows {
		if r.PastEnd || r.Lag != nil && *r.Lag+r.Lost > limit || r.Offset == nil && r.LogEnd != nil && *r.LogEnd-r.LogStart > limit {
			over = append(over, r)
		}
	}
	return over
}
