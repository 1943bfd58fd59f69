package realcluster

import (
	"slices"

	"github.com/IBM/sarama"
)

// Version is a Kafka release that has a pom in deploy/.
type Version string

// The Kafka releases. Kafka41 runs in KRaft mode, the others with ZooKeeper.
const (
	Kafka08  Version = "0.8.2.1"
	Kafka010 Version = "0.10.2.2"
	Kafka11  Version = "1.1.1"
	Kafka39  Version = "3.9.1"
	Kafka41  Version = "4.1.1"
)

const zooKeeperPom = "zookeeper-3.9.4"

// Versions lists the releases, oldest first.
func Versions() []Version { return []Version{Kafka08, Kafka010, Kafka11, Kafka39, Kafka41} }

// AtLeast reports whether v is other or a later release.
func (v Version) AtLeast(other Version) bool {
	return slices.Index(Versions(), v) >= slices.Index(Versions(), other)
}

// Sarama is the protocol version with which sarama should speak to v.
func (v Version) Sarama() sarama.KafkaVersion {
	switch v {
	case Kafka08:
		return sarama.V0_8_2_1
	case Kafka010:
		return sarama.V0_10_2_1
	case Kafka11:
		return sarama.V1_1_1_0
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
	if v.AtLeast(Kafka39) {
		return []Codec{None, Gzip, Snappy, LZ4, Zstd}
	}
	return []Codec{None, Gzip, Snappy, LZ4}
}

func (v Version) pom() string { return "kafka-" + string(v) }
