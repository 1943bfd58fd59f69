package coordinator

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/cli"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkaoffsets"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/scenario"
)

func writeFile(t *testing.T, lines ...string) string {
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600))
	return path
}

// loadConfig goes through a properties file.
func loadConfig(t *testing.T, lines ...string) *connector.Config {
	cfg, err := connector.LoadConfig(writeFile(t, lines...))
	check(t, err)
	return cfg
}

// zkconsumer runs the command, and returns all that it printed.
func zkconsumer(t *testing.T, status int, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	if got := cli.Run(t.Context(), append(args, "--timeout", "2m"), cli.Env{Stdout: &stdout, Stderr: &stderr}); got != status {
		t.Fatalf("zkconsumer %s: status %d, want %d\n%s%s", strings.Join(args, " "), got, status, &stdout, &stderr)
	}
	return stdout.String() + stderr.String()
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

// inKafkaStore returns what Kafka keeps for a scene's group, by partition.
func (r rig) inKafkaStore(s *scenario.Scene) map[int32]int64 {
	s.Helper()
	stored, err := kafkaoffsets.ReadAll(r.ctx, r.cluster, s.Topic)
	check(s.T, err)
	byPartition := map[int32]int64{}
	for tp, offset := range stored {
		byPartition[tp.Partition] = offset
	}
	return byPartition
}

// expectEachOnce waits until a scene's members and a host's have handled the
// first end messages of each partition, and fails if any came twice.
func expectEachOnce(s *scenario.Scene, host *realcluster.Host, partitions int32, end int64) {
	s.Helper()
	for p := range partitions {
		var got []int64
		scenario.Eventually(s.T, "deliveries", func() bool {
			got = s.Delivered(p)
			for _, m := range host.Messages() {
				if m.Topic == s.Topic && m.Partition == p {
					got = append(got, m.Offset)
				}
			}
			slices.Sort(got)
			return slices.Contains(got, end-1)
		})
		if !slices.Equal(got, scenario.Span(0, end)) {
			s.Fatalf("partition %d delivered %v, want 0 to %d once each", p, got, end-1)
		}
	}
}

func awaitShare(t *testing.T, m *scenario.Member, partitions int) {
	t.Helper()
	scenario.Eventually(t, "our member's share", func() bool {
		status := m.Status()
		return status.State == connector.StateStable && len(status.Partitions) == partitions
	})
}
