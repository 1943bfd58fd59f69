package realcluster

import (
	"slices"

	"github.com/IBM/sarama"
)

// Version is a Kafka release that has a pom in deploy/.
type Version string

// The Kafka releases. Kafka41 runs in KRaft mode, the others with ZooKeeper.
const (
	Kafka081  Version = "0.8.1.1"
	Kafka08   Version = "0.8.2.1"
	Kafka09   Version = "0.9.0.1"
	Kafka0100 Version = "0.10.0.1"
	Kafka010  Version = "0.10.2.2"
	Kafka11   Version = "1.1.1"
	Kafka28   Version = "2.8.2"
	Kafka39   Version = "3.9.1"
	Kafka41   Version = "4.1.1"
)

// ZooKeeperVersion is a ZooKeeper release that has a pom in deploy/.
type ZooKeeperVersion string

// The ZooKeeper releases.
const (
	ZooKeeper33 ZooKeeperVersion = "3.3.4" // has no multi request
	ZooKeeper34 ZooKeeperVersion = "3.4.6"
	ZooKeeper39 ZooKeeperVersion = "3.9.4" // the only one with TLS
)

// ZooKeeperVersions lists the releases, oldest first.
func ZooKeeperVersions() []ZooKeeperVersion {
	return []ZooKeeperVersion{ZooKeeper33, ZooKeeper34, ZooKeeper39}
}

func (v ZooKeeperVersion) pom() string { return "zookeeper-" + string(v) }

// Versions lists the releases, oldest first.
func Versions() []Version {
	return []Version{Kafka081, Kafka08, Kafka09, Kafka0100, Kafka010, Kafka11, Kafka28, Kafka39, Kafka41}
}

// AtLeast reports whether v is other or a later release.
func (v Version) AtLeast(other Version) bool {
	return slices.Index(Versions(), v) >= slices.Index(Versions(), other)
}

// Sarama is the protocol version with which sarama should speak to v.
func (v Version) Sarama() sarama.KafkaVersion {
	switch v {
	case Kafka081, Kafka08: // sarama knows nothing older, and the requests are the same
		return sarama.V0_8_2_1
	case Kafka09:
		return sarama.V0_9_0_1
	case Kafka0100:
		return sarama.V0_10_0_1
	case Kafka010:
		return sarama.V0_10_2_1
	case Kafka11:
		return sarama.V1_1_1_0
	case Kafka28:
		return sarama.V2_8_2_0
	default:
		return sarama.V3_9_0_0
	}
}

// Codec is a compression codec, by its name in Kafka's compression.type.
type Codec string

// The codecs. The empty Codec means None.
const (
	None   Codec = "none"
	Gzip   Codec = "gzip"
	Snappy Codec = "snappy"
	LZ4    Codec = "lz4"
	Zstd   Codec = "zstd"
)

// Codecs lists the codecs that v has.
func (v Version) Codecs() []Codec {
	switch {
	case v.AtLeast(Kafka28):
		return []Codec{None, Gzip, Snappy, LZ4, Zstd}
	case v.AtLeast(Kafka08):
		return []Codec{None, Gzip, Snappy, LZ4}
	default:
		return []Codec{None, Gzip, Snappy}
	}
}

func (v Version) pom() string { return "kafka-" + string(v) }
