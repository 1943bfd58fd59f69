package mixed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/stream"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

const partitions = 12

type properties map[string]string

func (p properties) with(more properties) properties {
	all := properties{}
	maps.Copy(all, p)
	maps.Copy(all, more)
	return all
}

// kind is whose consumer a member runs.
type kind string

const (
	jvm  kind = "JVM"
	ours kind = "ours"
)

// member describes a member of either kind.
type member struct {
	kind kind
	name string // its consumer.id
	// topics is the group's topic if neither it nor whitelist is set.
	topics     []string
	whitelist  string
	streams    int // 0 means 1
	properties properties
	// handle, for one of ours, runs before a message counts as delivered.
	handle func(stream.Message)
}

type delivery struct {
	member    string
	partition int32
	offset    int64
	value     string
	at        time.Time
}

// group is a consumer group whose members all start from the same properties.
type group struct {
	*site
	tb          testing.TB
	name, topic string
	properties  properties

	mu         sync.Mutex
	live       map[string]running
	deliveries []delivery
	reports    []string // what our members told OnError
}

type running struct {
	member
	stop func() error
}

func (s *site) newGroup(tb testing.TB, topic string, more properties) *group {
	g := &group{site: s, tb: tb, name: realcluster.Name(tb), topic: topic, live: map[string]running{}}
	g.properties = properties{
		"zookeeper.connect": s.Connect(), "group.id": g.name, "auto.offset.reset": "smallest",
		"auto.commit.interval.ms": "1000", "zookeeper.session.timeout.ms": "60000",
		"fetch.wait.max.ms": "1000", // dozens of members are idle
	}.with(more)
	s.groups.Store(g.name, g)
	tb.Cleanup(func() {
		if tb.Failed() && len(g.reported()) > 0 {
			tb.Logf("our members reported:\n%s", strings.Join(g.reported(), "\n"))
		}
		g.stop(slices.Collect(maps.Keys(g.live))...)
		s.groups.Delete(g.name)
	})
	return g
}

// id is a member's consumer id, and also its name in the JVM.
func (g *group) id(name string) string { return g.name + "_" + name }

func splitID(id string) (group, rest string) {
	group, rest, _ = strings.Cut(id, "_")
	return group, rest
}

// start starts a member. A JVM member that gives up its first rebalance throws,
// and is started again, as its supervisor would.
func (g *group) start(m member) {
	g.tb.Helper()
	await(g.tb, func() error {
		_, err := g.release(m)
		if err != nil && !strings.Contains(err.Error(), "ConsumerRebalanceFailedException") {
			g.tb.Fatal(err)
		}
		return err
	})
}

// release starts members of one kind from a barrier, and returns when that opened.
func (g *group) release(members ...member) (time.Time, error) {
	for i := range members {
		m := &members[i]
		m.properties = g.properties.with(m.properties).with(properties{"consumer.id": m.name})
		if m.streams = cmp.Or(m.streams, 1); m.topics == nil && m.whitelist == "" {
			m.topics = []string{g.topic}
		}
	}
	if members[0].kind == jvm {
		return g.releaseJVM(members)
	}
	barrier, errs := make(chan struct{}), make([]error, len(members))
	var starting sync.WaitGroup
	for i, m := range members {
		starting.Go(func() {
			<-barrier
			errs[i] = g.startOurs(m)
		})
	}
	opened := time.Now()
	close(barrier)
	starting.Wait()
	return opened, errors.Join(errs...)
}

func (g *group) releaseJVM(members []member) (time.Time, error) {
	var hosted []realcluster.Member
	for _, m := range members {
		hosted = append(hosted, realcluster.Member{Name: g.id(m.name), Properties: m.properties, Topics: m.topics, Whitelist: m.whitelist, Streams: m.streams})
	}
	opened, err := g.host.Release(g.tb.Context(), hosted...)
	for _, m := range members {
		stop := func() error { return g.host.Shutdown(context.Background(), g.id(m.name)) }
		if err == nil {
			g.add(m, stop)
		} else {
			_ = stop() // fails for those that did not start
		}
	}
	return opened, err
}

func (g *group) startOurs(m member) error {
	cfg := connector.NewConfig(g.Connect(), g.name)
	for key, value := range m.properties {
		if err := cfg.Set(key, value); err != nil {
			return err
		}
	}
	cfg.OnError = func(err error) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.reports = append(g.reports, err.Error())
	}
	c, err := connector.Create(g.tb.Context(), cfg)
	if err != nil {
		return err
	}
	streams, err := subscribe(g.tb.Context(), c, m)
	var readers sync.WaitGroup
	for _, s := range streams {
		readers.Go(func() { g.read(m, s) })
	}
	g.add(m, func() error {
		defer readers.Wait()
		return c.Shutdown(context.Background())
	})
	return err
}

func subscribe(ctx context.Context, c *connector.ZookeeperConsumerConnector, m member) ([]*stream.KafkaStream, error) {
	if m.whitelist != "" {
		return c.CreateMessageStreamsByFilter(ctx, stream.Whitelist(m.whitelist), m.streams)
	}
	counts := map[string]int{}
	for _, topic := range m.topics {
		counts[topic] = m.streams
	}
	streams, err := c.CreateMessageStreams(ctx, counts)
	return slices.Concat(slices.Collect(maps.Values(streams))...), err
}

func (g *group) read(m member, s *stream.KafkaStream) {
	for message, err := range s.Messages(context.Background()) {
		if err != nil {
			g.tb.Errorf("member %s: %v", m.name, err)
			continue
		}
		if m.handle != nil {
			m.handle(message)
		}
		g.record(delivery{member: m.name, partition: message.Partition, offset: message.Offset, value: string(message.Value), at: time.Now()})
	}
}

func (g *group) add(m member, stop func() error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.live[m.name] = running{m, stop}
}

// stop shuts members down cleanly, all at once.
func (g *group) stop(names ...string) {
	var stopping sync.WaitGroup
	for _, name := range names {
		m := g.live[name]
		delete(g.live, name)
		stopping.Go(func() {
			if err := m.stop(); err != nil {
				g.tb.Errorf("shut down %s: %v", name, err)
			}
		})
	}
	stopping.Wait()
}

func (g *group) record(d delivery) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.deliveries = append(g.deliveries, d)
}

// delivered returns the deliveries so far, which must not be changed.
func (g *group) delivered() []delivery {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.deliveries
}

func (g *group) reported() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.reports
}

// awaitReport waits until one of our members has reported an error with all the phrases.
func (g *group) awaitReport(phrases ...string) {
	g.tb.Helper()
	await(g.tb, func() error {
		for _, report := range g.reported() {
			if !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(report, phrase) }) {
				return nil
			}
		}
		return fmt.Errorf("no report has %q", phrases)
	})
}

// owners maps partitions to their threads, such as "a-0".
type owners map[int32]string

func (o owners) member(partition int32) string {
	name, _, _ := strings.Cut(o[partition], "-")
	return name
}

func (g *group) owners(topic string) owners {
	g.tb.Helper()
	threads, err := g.Znodes().Owners(g.name, topic)
	must(g.tb, err)
	for p, thread := range threads {
		_, threads[p] = splitID(thread)
	}
	return threads
}

// balanced returns the owners, or an error unless all partitions are spread
// evenly over the threads of the live members.
func (g *group) balanced() (owners, error) {
	found, shares := g.owners(g.topic), map[string]int{}
	for _, thread := range found {
		shares[thread]++
	}
	var sizes []int
	total := 0
	for _, m := range g.live {
		for n := range m.streams {
			size := shares[fmt.Sprintf("%s-%d", m.name, n)]
			sizes, total = append(sizes, size), total+size
		}
	}
	if total != partitions || slices.Max(sizes)-slices.Min(sizes) > 1 {
		return nil, fmt.Errorf("the owners are %v, and the members %v", found, slices.Sorted(maps.Keys(g.live)))
	}
	return found, nil
}

// settle waits until the group is balanced. JVM members that have given up
// with none of ours there to wake them get the nudge that an operator would give.
func (g *group) settle() (found owners) {
	g.tb.Helper()
	alone := !slices.ContainsFunc(slices.Collect(maps.Values(g.live)), func(m running) bool { return m.kind == ours })
	since := time.Now()
	await(g.tb, func() (err error) {
		if found, err = g.balanced(); err != nil && alone && time.Since(since) > 10*time.Second {
			g.tb.Logf("the JVM members have not settled among themselves: %v", err)
			g.nudge()
			since = time.Now()
		}
		return err
	})
	return found
}

func (g *group) nudge() {
	path := "/brokers/topics/" + g.topic
	data, err := g.Znodes().Get(path)
	must(g.tb, err)
	must(g.tb, g.Znodes().Put(path, data))
}

// awaitFlow waits until each owner has delivered a message that is not yet in
// the log, and returns where the log ended.
func (g *group) awaitFlow(o owners) map[int32]int64 {
	g.tb.Helper()
	seen := len(g.delivered())
	ends, err := g.EndOffsets(g.tb.Context(), g.topic)
	must(g.tb, err)
	idle := maps.Clone(o)
	await(g.tb, func() error {
		for _, d := range g.delivered()[seen:] {
			seen++
			if d.offset >= ends[d.partition] && d.member == o.member(d.partition) {
				delete(idle, d.partition)
			}
		}
		if len(idle) > 0 {
			return fmt.Errorf("nothing comes from %v", idle)
		}
		return nil
	})
	return ends
}
