package realcluster

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
)

// Series is Count numbered messages for a partition: Value(Partition, First)
// and those after it.
type Series struct {
	Topic     string
	Partition int32
	Codec     Codec
	First     int64
	Count     int
}

// ProduceJVM writes each series in turn with the Java producer of the cluster's
// version, all in one JVM, and returns the acknowledged offsets of each.
func (c *Cluster) ProduceJVM(ctx context.Context, series ...Series) ([][]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*patience) // it may have to compile first
	defer cancel()
	var input strings.Builder
	for _, s := range series {
		fmt.Fprintln(&input, s.Topic, s.Partition, cmp.Or(s.Codec, None), s.First, s.Count)
	}
	client := c.Version
	if client == Kafka081 { // the Java producer came with 0.8.2, and works with older brokers
		client = Kafka08
	}
	tool := driver(client, "NumberedProducer")
	tool.Args, tool.Stdin, tool.JVM = []string{c.Bootstrap()}, strings.NewReader(input.String()), c.opts.JVM
	result, err := tool.Run(ctx)
	if err != nil {
		return nil, err
	}
	if result.ExitCode != 0 {
		return nil, fmt.Errorf("the JVM producer failed:\n%s", lastLines(result.Stderr))
	}
	var all [][]int64
	for line := range strings.Lines(result.Stdout) {
		var offsets []int64
		for field := range strings.FieldsSeq(line) {
			offset, err := strconv.ParseInt(field, 10, 64)
			if err != nil {
				return nil, fmt.Errorf("the JVM producer's output: %w", err)
			}
			offsets = append(offsets, offset)
		}
		all = append(all, offsets)
	}
	return all, nil
}

// EveryCodec returns series that give each partition of an empty topic count
// messages in each codec of v, numbered so that each value names its offset.
func EveryCodec(v Version, topic string, partitions, count int) []Series {
	var series []Series
	for i, codec := range v.Codecs() {
		for p := range int32(partitions) {
			series = append(series, Series{Topic: topic, Partition: p, Codec: codec, First: int64(i * count), Count: count})
		}
	}
	return series
}
