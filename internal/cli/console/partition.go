package console

import "github.com/IBM/sarama"

// partitioner places keys as the Java producer does, and deals messages
// without one to the partitions that have a leader.
type partitioner struct{ keyed, keyless sarama.Partitioner }

// NewPartitioner is a sarama.PartitionerConstructor.
func NewPartitioner(topic string) sarama.Partitioner {
	return partitioner{keyed: sarama.NewMurmur2Partitioner(topic), keyless: sarama.NewRoundRobinPartitioner(topic)}
}

func (p partitioner) Partition(m *sarama.ProducerMessage, partitions int32) (int32, error) {
	if m.Key == nil {
		return p.keyless.Partition(m, partitions)
	}
	return p.keyed.Partition(m, partitions)
}

func (partitioner) RequiresConsistency() bool { return true }

func (partitioner) MessageRequiresConsistency(m *sarama.ProducerMessage) bool { return m.Key != nil }
