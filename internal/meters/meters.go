// Package meters keeps one connector's metrics in a go-metrics registry, under
// the names that the JVM consumer uses, and writes them to CSV files on request.
//
// Nothing here is called per message: meters are marked per chunk or response,
// and gauges compute their values when they are read. All methods are safe for
// concurrent use, do nothing on a nil *Set, and never call a probe while they
// hold a lock, so they may be called under a lock that a probe takes.
package meters

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	metrics "github.com/rcrowley/go-metrics"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/problem"
)

// Options configure a Set.
type Options struct {
	// Registry may be nil, and may be shared with other Sets.
	Registry          metrics.Registry
	ClientID, GroupID string
	// CSVDir turns the CSV reporter on. CSVInterval must then be positive.
	CSVDir      string
	CSVInterval time.Duration
	// Problems is counted by kind, and hears when the CSV files cannot be written.
	Problems *problem.Board
}

// Set is one connector's metrics.
type Set struct {
	registry metrics.Registry
	group    string
	identity []Tag // the tags that all names begin with
	csv      *csvReporter

	kafkaCommits, zkCommits, refused, expiries metrics.Meter
	rebalances                                 metrics.Timer
	told                                       map[problem.Kind]metrics.Meter
	allTopics                                  topicMeters
	allFetches                                 fetchMeters

	mu         sync.Mutex // guards all below
	closed     bool
	registered map[string]registration
	topics     map[string]topicMeters
	brokers    map[string]*brokerMeters
	partitions map[kafka.TopicPartition]func() Progress
}

type registration struct {
	name   Name
	metric any // as go-metrics has it
}

// Open registers the metrics. With neither a registry nor a CSV directory it
// returns nil, and go-metrics never starts its goroutine.
func Open(opts Options) (*Set, error) {
	if opts.Registry == nil && opts.CSVDir == "" {
		return nil, nil
	}
	if opts.CSVDir != "" {
		if err := os.MkdirAll(opts.CSVDir, 0o750); err != nil {
			return nil, fmt.Errorf("kafka.csv.metrics.dir: %w", err)
		}
	}
	s := &Set{
		registry:   opts.Registry,
		group:      opts.GroupID,
		registered: map[string]registration{},
		topics:     map[string]topicMeters{},
		brokers:    map[string]*brokerMeters{},
		partitions: map[kafka.TopicPartition]func() Progress{},
	}
	if s.registry == nil {
		s.registry = metrics.NewRegistry()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.claimIdentity(opts.ClientID)
	s.kafkaCommits = register(s, metrics.NewMeter(), KafkaCommits)
	s.zkCommits = register(s, metrics.NewMeter(), ZooKeeperCommits)
	s.expiries = register(s, metrics.NewMeter(), SessionExpiries)
	s.rebalances = register(s, newTimer(), Rebalances)
	s.allTopics = s.newTopicMeters()
	s.allFetches = s.newFetchMeters()
	s.gauge(func() int64 { return s.owned("") }, OwnedPartitions, Tag{TagGroup, s.group})
	s.gauge(s.maxLag, MaxLag)
	register(s, metrics.NewFunctionalGaugeFloat64(s.minFetchRate), MinFetchRate)
	s.measureProblems(opts.Problems)
	if opts.CSVDir != "" {
		s.csv = startCSV(s.snapshot, opts)
	}
	return s, nil
}

// claimIdentity finds tags that no other Set in the registry has. Whoever has
// registered RefusedCommits under some tags owns all names with them.
func (s *Set) claimIdentity(clientID string) {
	s.refused = metrics.NewMeter()
	for n := 1; ; n++ {
		s.identity = []Tag{{TagClient, clientID}}
		if n > 1 {
			s.identity = append(s.identity, Tag{TagConnector, strconv.Itoa(n)})
		}
		name := s.name(RefusedCommits)
		// A registry that refuses everything must not keep us here.
		if s.registry.Register(name.String(), s.refused) == nil || n == maxSharers {
			s.registered[name.String()] = registration{name, s.refused}
			return
		}
	}
}

const maxSharers = 1 << 16

func (s *Set) name(m Metric, tags ...Tag) Name { return Name{m, slices.Concat(s.identity, tags)} }

// register replaces any metric of the same name. The caller holds s.mu.
func register[M any](s *Set, metric M, m Metric, tags ...Tag) M {
	name := s.name(m, tags...)
	key := name.String()
	s.unregister(key)
	// If the application has taken the name, its metric stays and ours is unseen.
	if s.registry.Register(key, metric) != nil {
		stop(metric)
		return metric
	}
	s.registered[key] = registration{name, metric}
	return metric
}

func (s *Set) gauge(read func() int64, m Metric, tags ...Tag) {
	register(s, metrics.NewFunctionalGauge(read), m, tags...)
}

func (s *Set) unregister(key string) {
	if r, ok := s.registered[key]; ok {
		s.registry.Unregister(key)
		stop(r.metric)
		delete(s.registered, key)
	}
}

func stop(metric any) {
	if m, ok := metric.(metrics.Stoppable); ok {
		m.Stop()
	}
}

// change runs f under the lock, unless s is nil or closed.
func (s *Set) change(f func()) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		f()
	}
}

func (s *Set) snapshot() (all []registration) {
	s.change(func() {
		for _, r := range s.registered {
			all = append(all, r)
		}
	})
	return all
}

// Close writes the last CSV rows, which calls the probes, and unregisters
// everything. It may be called twice.
func (s *Set) Close() {
	if s == nil {
		return
	}
	if s.csv != nil {
		s.csv.close()
	}
	s.change(func() {
		s.closed = true
		claim := s.name(RefusedCommits).String()
		for key := range s.registered {
			if key != claim {
				s.unregister(key)
			}
		}
		s.unregister(claim)
		clear(s.partitions)
	})
}
