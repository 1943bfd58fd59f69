package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/fetchermgr"
	"github.com/zkconsumer/zkconsumer/internal/cli/console"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/stream"
)

// stretch is a part of one partition's log.
type stretch struct {
	tp          stream.TopicPartition
	from, until int64
}

func (f *consumeFlags) checkAlone(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	if others := givenFlags(cmd, "group", "whitelist", "include", "blacklist", "delete-consumer-offsets", "metrics-addr", "csv-reporter-enabled"); len(others) > 0 {
		return fmt.Errorf("--partition, --offset and --last read without a group, so they cannot go with --%s; to move a group, use zkconsumer offsets reset", others[0])
	}
	switch {
	case f.topic == "":
		return errors.New("--partition, --offset and --last need --topic")
	case given("offset") && !given("partition"):
		return errors.New("--offset needs --partition")
	case countTrue(given("offset"), given("last"), f.fromBeginning) > 1:
		return errors.New("give only one of --offset, --last and --from-beginning")
	case f.last < 0:
		return errors.New("--last must not be negative")
	}
	return znodes.CheckTopic(f.topic)
}

// runAlone prints from a place that the flags name. It joins no group and commits nothing.
func (f *consumeFlags) runAlone(cmd *cobra.Command, printer console.Printer, m *member) error {
	cfg := new(connector.Config)
	if err := errors.Join(f.checkAlone(cmd), m.configure(cfg)); err != nil {
		return err
	}
	if m.prefix == "" {
		notef(cmd, "zkconsumer: note: the group '%s' is neither joined nor moved", m.settings.GroupID)
	}
	defer surviveClosedPipe()()
	var client *fetchermgr.Client
	var stretches []stretch
	err := f.within(cmd.Context(), func(ctx context.Context) (err error) {
		if client, err = fetchermgr.Open(ctx, cfg); err == nil {
			stretches, err = f.stretches(ctx, client)
		}
		return err
	})
	if client != nil {
		defer client.Close()
	}
	if err != nil {
		return err
	}
	count, err := printer.RunAlone(cmd.Context(), func(ctx context.Context) iter.Seq2[stream.Message, error] {
		return func(yield func(stream.Message, error) bool) {
			for _, s := range stretches {
				for m, err := range client.Read(ctx, s.tp, s.from, s.until) {
					if !yield(m, err) {
						return
					}
				}
			}
		}
	}, m.settings.ConsumerTimeout, cfg.OnError)
	return f.finish(cmd, count, err)
}

func (f *consumeFlags) stretches(ctx context.Context, client *fetchermgr.Client) ([]stretch, error) {
	partitions, err := client.Partitions(ctx, f.topic)
	if err != nil {
		return nil, err
	}
	if f.cmd.Flags().Changed("partition") {
		i := slices.IndexFunc(partitions, func(tp stream.TopicPartition) bool { return strconv.Itoa(int(tp.Partition)) == f.partition })
		if i < 0 {
			return nil, fmt.Errorf("the topic '%s' has no partition %q; its partitions are 0 to %d", f.topic, f.partition, len(partitions)-1)
		}
		partitions = partitions[i : i+1]
	}
	stretches := make([]stretch, len(partitions))
	for i, tp := range partitions {
		whole := stretch{tp: tp}
		if whole.from, whole.until, err = client.Bounds(ctx, tp); err != nil {
			return nil, err
		}
		if stretches[i] = whole; f.cmd.Flags().Changed("last") {
			stretches[i].from, err = startOfLast(ctx, client, whole, int64(f.last))
		} else {
			stretches[i].until = fetchermgr.NoEnd
			stretches[i].from, err = f.start(ctx, client, whole)
		}
		if err != nil {
			return nil, err
		}
	}
	return stretches, nil
}

// start returns the offset that --offset stands for.
func (f *consumeFlags) start(ctx context.Context, client *fetchermgr.Client, log stretch) (int64, error) {
	n, notNumber := strconv.ParseInt(f.offset, 10, 64)
	switch word := strings.ToLower(cmp.Or(f.offset, "latest")); {
	case word == "earliest", f.fromBeginning:
		return log.from, nil
	case word == "latest":
		return log.until, nil
	case notNumber != nil:
		at, err := parseTime(f.cmd, "--offset", f.offset)
		if err != nil {
			return 0, fmt.Errorf("--offset must be earliest, latest, a number or a time such as 2024-05-01T09:30:00Z, not %q", f.offset)
		}
		return client.OffsetAt(ctx, log.tp, at)
	case n < 0:
		return startOfLast(ctx, client, log, -max(n, -log.until))
	case n < log.from || n > log.until:
		return 0, fmt.Errorf("--offset %d is outside %v, which runs from %d to %d", n, log.tp, log.from, log.until)
	}
	return n, nil
}

// startOfLast returns the offset of the nth message from the end. Compaction and
// transaction markers leave gaps, so it counts the messages in stretches that double.
func startOfLast(ctx context.Context, client *fetchermgr.Client, log stretch, n int64) (int64, error) {
	for step := n; n > 0 && log.until-log.from > n; step *= 2 {
		from := max(log.until-step, log.from)
		var offsets []int64
		for m, err := range client.Read(ctx, log.tp, from, log.until) {
			if err != nil {
				return 0, err
			}
			retry.Progress(ctx)
			offsets = append(offsets, m.Offset)
		}
		if extra := int64(len(offsets)) - n; extra >= 0 {
			return offsets[extra], nil
		}
		n, log.until = n-int64(len(offsets)), from
	}
	if n == 0 {
		return log.until, nil
	}
	return log.from, nil
}
