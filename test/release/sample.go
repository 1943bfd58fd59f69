package release

// SampleName is the name of both the group and the topic in a Sample.
const SampleName = "billing"

// Sample is what a release has left in both stores, for a topic of six partitions
// of which only the first has messages. Package migration records them.
type Sample struct {
	Name string `json:"name"`
	// Next is the offset at which the group must resume the first partition.
	Next int64 `json:"next"`
	// Nodes has the group's persistent nodes in ZooKeeper, by path.
	Nodes   map[string]string `json:"zookeeper"`
	Commits []Commit          `json:"kafka"`
}

// Commit is one offset in Kafka.
type Commit struct {
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Metadata  string `json:"metadata"`
}
