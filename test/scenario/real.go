package scenario

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/cli"
	"github.com/zkconsumer/zkconsumer/internal/fake/faultproxy"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

// Servers is a Cluster of real brokers; the suite needs two. Only broker 1 is
// ever stopped, for under KRaft broker 0 is the controller.
type Servers struct {
	*realcluster.Cluster
	// KafkaMembership puts the members under the coordinator. The brokers must be Switched.
	KafkaMembership bool
}

func (s Servers) createTopic(t *testing.T, topic string, partitions int) {
	must(t, s.CreateTopic(t.Context(), realcluster.Topic{Name: topic, Partitions: partitions, Replication: len(s.Brokers)}))
}

func (s Servers) growTopic(t *testing.T, topic string, partitions int) {
	must(t, s.GrowTopic(t.Context(), topic, partitions))
}

// segmentAge is when a log of createLog starts a new segment.
const segmentAge = time.Millisecond

func (s Servers) produce(t *testing.T, topic string, partition int32, count int) {
	time.Sleep(3 * segmentAge)
	s.Fill(t, topic, partition, count)
}

func (s Servers) stopLeader(t *testing.T, topic string) func() {
	must(t, s.WaitInSync(t.Context(), topic))
	leaders, err := s.Leaders(t.Context(), topic)
	must(t, err)
	must(t, leaders[1].Stop(t.Context()))
	return func() { must(t, leaders[1].Start(t.Context())) }
}

func (s Servers) createLog(t *testing.T, topic string) {
	config := map[string]string{"segment.ms": strconv.FormatInt(segmentAge.Milliseconds(), 10)}
	must(t, s.CreateTopic(t.Context(), realcluster.Topic{Name: topic, Partitions: 2, Config: config}))
}

// truncate deletes segments from a stopped broker. Retention would do the same
// to the front of the log, but not in a broker's first 30 s.
func (s Servers) truncate(t *testing.T, topic string, first, end int64) {
	restart := s.stopLeader(t, topic)
	dir := filepath.Join(s.Brokers[1].DataDir(), topic+"-1")
	files, err := os.ReadDir(dir)
	must(t, err)
	for _, file := range files {
		name, _, _ := strings.Cut(file.Name(), ".")
		if base, err := strconv.ParseInt(name, 10, 64); err == nil && (base < first || base >= end) {
			must(t, os.Remove(filepath.Join(dir, file.Name())))
		}
	}
	restart()
}

func (s Servers) config(t *testing.T, group string) (*connector.Config, link) {
	if s.KafkaMembership {
		return s.coordinatorConfig(t, group)
	}
	ensemble := s.ZooKeeper.Connect()
	proxy, chroot := faultproxy.New(t, ensemble), strings.TrimPrefix(s.Connect(), ensemble)
	return connector.NewConfig(proxy.Addr()+chroot, group), proxiedLink{proxy, s.Znodes(), group}
}

func (s Servers) kafkaConfig(t *testing.T, group string) *connector.Config {
	cfg := &connector.Config{}
	must(t, errors.Join(cfg.Set("bootstrap.servers", s.Bootstrap()), cfg.Set("group.id", group), cfg.Set("heartbeat.interval.ms", "200")))
	return cfg
}

func (s Servers) migrate(t *testing.T, group, move string) {
	args := []string{"migrate", move, "--zookeeper", s.Connect(), "--group", group}
	if status := cli.Run(t.Context(), args, cli.Env{Stdout: t.Output(), Stderr: t.Output()}); status != 0 {
		t.Fatalf("migrate %s ended with the status %d", move, status)
	}
}

type proxiedLink struct {
	proxy  *faultproxy.Proxy
	znodes *realcluster.Znodes
	group  string
}

func (l proxiedLink) cut() { l.proxy.BlackHole() }

func (l proxiedLink) restore() {
	l.proxy.Cut()
	l.proxy.Restore()
}

func (l proxiedLink) expire(t *testing.T, memberID string) {
	l.proxy.Cut()
	defer l.proxy.Restore()
	Eventually(t, "the session to expire", func() bool {
		ids, err := l.znodes.IDs(l.group)
		return err == nil && !slices.Contains(ids, memberID)
	})
}
