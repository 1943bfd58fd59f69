// Command franz reads with franz-go: no group, one polling goroutine.
package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/zkconsumer/zkconsumer/bench/internal/job"
)

func main() { job.Main(read) }

func read(ctx context.Context, j job.Job, _ <-chan struct{}) error {
	starts := map[int32]kgo.Offset{}
	for p := range int32(j.Partitions) {
		starts[p] = kgo.NewOffset().AtStart()
	}
	options := []kgo.Opt{
		kgo.SeedBrokers(j.Broker), kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{j.Topic: starts}),
		kgo.FetchMaxPartitionBytes(job.FetchSize),
	}
	if config := j.TLS(); config != nil {
		options = append(options, kgo.DialTLSConfig(config))
	}
	if j.Version == "0.8.2.1" {
		options = append(options, kgo.MaxVersions(kversion.V0_8_2()))
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return err
	}
	tally := job.NewTally(j)
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			for _, r := range p.Records {
				tally.Handle(r.Partition, r.Offset, r.Value)
			}
		})
	}
}
