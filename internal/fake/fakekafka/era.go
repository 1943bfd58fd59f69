package fakekafka

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Era is the release of Kafka that the brokers pass for.
type Era int

const (
	// Kafka11 is 1.1. It has record batches and a coordinator, and its consumers
	// cannot ask about leader epochs.
	Kafka11 Era = iota
	// Kafka08 is 0.8.2. It has message format 0, hangs up on ApiVersions, and
	// stores offsets for groups but has no members.
	Kafka08
	// Kafka39 is 3.9 on ZooKeeper. It has leader epochs, topic ids, static
	// members and reading from the nearest replica.
	Kafka39
)

// Eras lists them, the oldest first.
func Eras() []Era { return []Era{Kafka08, Kafka11, Kafka39} }

// String returns the release's number.
func (e Era) String() string { return eras[e].name }

type traits struct {
	name string
	// magic is the message format of the logs.
	magic int8
	// maxSession is the default of group.max.session.timeout.ms.
	maxSession time.Duration
	// versions has the highest version of each request. Those of 3.9 stop short
	// of the forms that ask about many groups at once.
	versions map[kmsg.Key]int16
}

var eras = map[Era]traits{
	Kafka08: {name: "0.8.2", versions: map[kmsg.Key]int16{
		kmsg.Produce: 0, kmsg.Fetch: 0, kmsg.ListOffsets: 0, kmsg.Metadata: 0,
		kmsg.OffsetCommit: 1, kmsg.OffsetFetch: 1, kmsg.FindCoordinator: 0,
	}},
	Kafka11: {name: "1.1", magic: 2, maxSession: 5 * time.Minute, versions: map[kmsg.Key]int16{
		kmsg.Produce: 5, kmsg.Fetch: 7, kmsg.ListOffsets: 2, kmsg.Metadata: 5, kmsg.ApiVersions: 1,
		kmsg.OffsetCommit: 3, kmsg.OffsetFetch: 3, kmsg.FindCoordinator: 1,
		kmsg.JoinGroup: 2, kmsg.SyncGroup: 1, kmsg.Heartbeat: 1, kmsg.LeaveGroup: 1,
		kmsg.DescribeGroups: 1, kmsg.ListGroups: 1, kmsg.DeleteGroups: 0,
		kmsg.CreateTopics: 2, kmsg.DeleteTopics: 1, kmsg.CreatePartitions: 0, kmsg.DescribeConfigs: 1,
	}},
	Kafka39: {name: "3.9", magic: 2, maxSession: 30 * time.Minute, versions: map[kmsg.Key]int16{
		kmsg.Produce: 9, kmsg.Fetch: 13, kmsg.ListOffsets: 6, kmsg.Metadata: 11, kmsg.ApiVersions: 3,
		kmsg.OffsetCommit: 8, kmsg.OffsetFetch: 7, kmsg.FindCoordinator: 3, kmsg.OffsetForLeaderEpoch: 4,
		kmsg.JoinGroup: 9, kmsg.SyncGroup: 5, kmsg.Heartbeat: 4, kmsg.LeaveGroup: 5,
		kmsg.DescribeGroups: 5, kmsg.ListGroups: 4, kmsg.DeleteGroups: 2, kmsg.OffsetDelete: 0,
		kmsg.CreateTopics: 7, kmsg.DeleteTopics: 5, kmsg.CreatePartitions: 3, kmsg.DescribeConfigs: 4,
	}},
}

// apiVersions answers a version that it does not know in version 0, with the
// versions of ApiVersions that it does know.
func (t traits) apiVersions(version int16) kmsg.Response {
	resp := kmsg.NewPtrApiVersionsResponse()
	keys := []kmsg.Key{kmsg.ApiVersions}
	if version > t.versions[kmsg.ApiVersions] {
		resp.ErrorCode = kerr.UnsupportedVersion.Code
	} else {
		resp.Version, keys = version, slices.Sorted(maps.Keys(t.versions))
	}
	for _, key := range keys {
		resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: t.versions[key]})
	}
	return resp
}
