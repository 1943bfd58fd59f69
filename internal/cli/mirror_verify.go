package cli

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/admin/mirror"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

func newMirrorVerifyCommand() *cobra.Command {
	var (
		f      pairFlags
		topics filterFlags
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Compare mirrored topics on both clusters, message by message",
		Long: `Read all that the source holds, and compare each message with its copy: key, value,
headers, timestamp and order. A message may be on one side only if retention or
compaction has removed it from the other. Mirrors and producers may keep running.

It names the first difference in each partition, and then exits with status 1.`,
		Example: `  zkconsumer mirror verify --zookeeper old:2181 --target-bootstrap-server new:9092 --whitelist 'orders.*'`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			filter, err := topics.filter()
			if err != nil {
				return err
			}
			var results []mirror.Comparison
			if err := f.onPair(cmd.Context(), func(ctx context.Context, pair *mirror.Pair) (err error) {
				var compared atomic.Int64
				defer showCompared(cmd, &compared)()
				results, err = pair.Verify(ctx, filter, &compared)
				return err
			}); err != nil {
				return err
			}
			return reportComparisons(cmd.OutOrStdout(), results, asJSON)
		},
	}
	f.registerPair(cmd)
	topics.registerFilter(cmd)
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func showCompared(cmd *cobra.Command, compared *atomic.Int64) (stop func()) {
	ctx, cancel := context.WithCancel(cmd.Context())
	var shower sync.WaitGroup
	shower.Go(func() {
		for retry.Sleep(ctx, 10*time.Second) {
			notef(cmd, "Compared %d messages so far.", compared.Load())
		}
	})
	return func() {
		cancel()
		shower.Wait()
	}
}

func reportComparisons(w io.Writer, results []mirror.Comparison, asJSON bool) (err error) {
	var total mirror.Comparison
	var differences []string
	for _, r := range results {
		total.Equal, total.OnlySource, total.OnlyTarget = total.Equal+r.Equal, total.OnlySource+r.OnlySource, total.OnlyTarget+r.OnlyTarget
		if r.Difference != "" && r.Partition < 0 {
			differences = append(differences, fmt.Sprintf("%s: %s", r.Topic, r.Difference))
		} else if r.Difference != "" {
			differences = append(differences, fmt.Sprintf("%s-%d: %s", r.Topic, r.Partition, r.Difference))
		}
	}
	switch {
	case asJSON:
		err = printJSON(w, struct {
			Equal      bool                `json:"equal"`
			Partitions []mirror.Comparison `json:"partitions"`
		}{len(differences) == 0, results})
	case len(differences) > 0:
		for _, difference := range differences {
			_, err = fmt.Fprintln(w, safe(difference))
		}
	default:
		_, err = fmt.Fprintf(w, "No difference: %d messages are equal (partitions: %d).\n", total.Equal, len(results))
		if err == nil && total.OnlySource+total.OnlyTarget > 0 {
			_, err = fmt.Fprintf(w, "Retention or compaction has left %d more only on the source, and %d only on the target.\n", total.OnlySource, total.OnlyTarget)
		}
	}
	if err == nil && len(differences) > 0 {
		err = fmt.Errorf("the clusters differ, first in %s", differences[0])
	}
	return err
}
