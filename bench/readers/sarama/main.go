// Command sarama reads with sarama's consumer: no group, a goroutine a partition.
package main

import (
	"context"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/zkconsumer/bench/internal/job"
)

func main() { job.Main(read) }

func read(ctx context.Context, j job.Job, _ <-chan struct{}) (err error) {
	config := sarama.NewConfig()
	if config.Version, err = sarama.ParseKafkaVersion(j.Version); err != nil {
		return err
	}
	config.ApiVersionsRequest = config.Version.IsAtLeast(sarama.V0_10_0_0)
	config.Net.TLS.Enable, config.Net.TLS.Config = j.Trust != "", j.TLS()
	config.ChannelBufferSize = 4096
	config.Consumer.Fetch.Default, config.Consumer.MaxWaitTime = job.FetchSize, job.FetchWait
	consumer, err := sarama.NewConsumer([]string{j.Broker}, config)
	if err != nil {
		return err
	}
	tally := job.NewTally(j)
	for p := range int32(j.Partitions) {
		// All at once, so that the first fetch does not go out for a few alone.
		go func() {
			partition, err := consumer.ConsumePartition(j.Topic, p, 0)
			job.Check(err)
			for m := range partition.Messages() {
				tally.Handle(m.Partition, m.Offset, m.Value)
			}
		}()
	}
	<-ctx.Done()
	return nil
}
