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

// The two stores.
const (
	ZooKeeper Store = "zookeeper"
	Kafka     Store = "kafka"
)

// Row is one partition. A nil number is not known.
type Row struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Offset is Kafka's if there is one, and otherwise ZooKeeper's, unless a
	// migration marker says which store counts.
	Offset *int64 `json:"offset"`
	Store  Store  `json:"store,omitempty"`
	// Damaged says that ZooKeeper has an offset node that cannot be read.
	Damaged bool   `json:"damaged,omitempty"`
	LogEnd  *int64 `json:"log_end"`
	// Lag is negative if the offset is past the end of the log.
	Lag *int64 `json:"lag"`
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
}

func (v *View) problem(err error) {
	if err != nil {
		v.Problems = append(v.Problems, strings.Split(err.Error(), "\n")...)
	}
}

// Over returns the rows whose lag is above limit. A partition without an offset
// counts if its log ends above limit, since all of it may be unread.
func (v *View) Over(limit int64) []Row {
	var over []Row
	for _, r := range v.Rows {
		if r.Lag != nil && *r.Lag > limit || r.Offset == nil && r.LogEnd != nil && *r.LogEnd > limit {
			over = append(over, r)
		}
	}
	return over
}
