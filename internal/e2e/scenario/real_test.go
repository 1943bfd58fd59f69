package scenario

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/faultproxy"
	"github.com/zkconsumer/zkconsumer/internal/realcluster"
)

// servers is two real brokers. Only broker 1 is ever stopped, for under KRaft
// broker 0 is the controller.
type servers struct {
	version realcluster.Version
	// brokerProperties override the brokers' own.
	brokerProperties map[string]string
	// kafkaMembership runs the members with group.membership=kafka.
	kafkaMembership bool

	*realcluster.Cluster
}

func (s servers) start(t *testing.T) cluster {
	s.Cluster = realcluster.New(t, realcluster.Options{Version: s.version, Brokers: 2, Properties: s.brokerProperties})
	return s
}

func (s servers) createTopic(t *testing.T, topic string, partitions int) {
	must(t, s.CreateTopic(t.Context(), realcluster.Topic{Name: topic, Partitions: partitions, Replication: 2}))
}

func (s servers) growTopic(t *testing.T, topic string, partitions int) {
	must(t, s.GrowTopic(t.Context(), topic, partitions))
}

// segmentAge is when a log of createLog starts a new segment.
const segmentAge = time.Millisecond

func (s servers) produce(t *testing.T, topic string, partition int32, count int) {
	time.Sleep(3 * segmentAge)
	s.Fill(t, topic, partition, count)
}

func (s servers) stopLeader(t *testing.T, topic string) func() {
	must(t, s.WaitInSync(t.Context(), topic))
	leaders, err := s.Leaders(t.Context(), topic)
	must(t, err)
	must(t, leaders[1].Stop(t.Context()))
	return func() { must(t, leaders[1].Start(t.Context())) }
}

func (s servers) createLog(t *testing.T, topic string) {
	config := map[string]string{"segment.ms": strconv.FormatInt(segmentAge.Milliseconds(), 10)}
	must(t, s.CreateTopic(t.Context(), realcluster.Topic{Name: topic, Partitions: 2, Config: config}))
}

// truncate deletes segments from a stopped broker. Retention would do the same
// to the front of the log, but not in a broker's first 30 s.
func (s servers) truncate(t *testing.T, topic string, first, end int64) {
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

func (s servers) config(t *testing.T, group string) (*connector.Config, link) {
	if s.kafkaMembership {
		cfg := connector.NewConfig("", group)
		must(t, cfg.Set("group.membership", "kafka"))
		must(t, cfg.Set("bootstrap.servers", s.Bootstrap()))
		return cfg, nil
	}
	proxy := faultproxy.New(t, s.Connect())
	return connector.NewConfig(proxy.Addr(), group), proxiedLink{proxy, s.Znodes(), group}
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
	eventually(t, "the session to expire", func() bool {
		ids, err := l.znodes.IDs(l.group)
		return err == nil && !slices.Contains(ids, memberID)
	})
}
