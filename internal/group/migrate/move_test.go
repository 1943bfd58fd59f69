package migrate_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
	"github.com/zkconsumer/zkconsumer/internal/fake/memnet"
	"github.com/zkconsumer/zkconsumer/internal/group/migrate"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/stream"
)

const id = znodes.Group("g")

var first = kafka.TopicPartition{Topic: "t"}

// world has real connectors and commands, and servers in memory, in virtual time.
type world struct {
	*testing.T
	network *memnet.Network
	zk      *fakezk.Server
	kafka   *fakekafka.Cluster

	mu  sync.Mutex
	got []string
}

func inWorld(t *testing.T, play func(*world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, network: memnet.New()}
		var err error
		w.zk, err = fakezk.StartOn(w.network.Listen)
		w.must(err)
		t.Cleanup(w.zk.Close)
		w.kafka, err = fakekafka.StartWith(w.zk, fakekafka.Options{Brokers: 1, Era: fakekafka.Kafka11, Listen: w.network.Listen})
		w.must(err)
		t.Cleanup(w.kafka.Close)
		w.must(w.kafka.CreateTopic(first.Topic, 2))
		play(w)
	})
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

type member struct {
	*connector.ZookeeperConsumerConnector
	link *fakezk.Link
	stop func()
}

// start runs a member with auto.offset.reset=largest, which skips if an offset is lost.
func (w *world) start(properties ...string) member {
	w.Helper()
	link, err := w.zk.NewLink()
	w.must(err)
	cfg := connector.NewConfig(link.Addr(), string(id))
	cfg.Dial = w.network.Dial
	for _, property := range append(properties, "auto.commit.interval.ms=500") {
		key, value, _ := strings.Cut(property, "=")
		w.must(cfg.Set(key, value))
	}
	c, err := connector.Create(w.Context(), cfg)
	w.must(err)
	streams, err := c.CreateMessageStreams(w.Context(), map[string]int{first.Topic: 1})
	w.must(err)
	var reader sync.WaitGroup
	reader.Go(func() { w.read(streams[first.Topic][0]) })
	stop := sync.OnceFunc(func() {
		link.Restore()
		if err := c.Shutdown(context.Background()); err != nil {
			w.Error(err)
		}
		reader.Wait()
	})
	w.Cleanup(stop)
	return member{c, link, stop}
}

func (w *world) read(s *stream.KafkaStream) {
	for m, err := range s.Messages(context.Background()) {
		if err != nil {
			w.Error(err)
			return
		}
		w.mu.Lock()
		w.got = append(w.got, string(m.Value))
		w.mu.Unlock()
	}
}

func (w *world) produce(values ...string) {
	for _, value := range values {
		_, err := w.kafka.Append(first, records.Record{Value: []byte(value)})
		w.must(err)
	}
}

// expect lets the group settle, and compares what it has read since the last call.
func (w *world) expect(values ...string) {
	w.Helper()
	time.Sleep(20 * time.Second)
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Equal(w.got, values) {
		w.Fatalf("the group read %q, want %q", w.got, values)
	}
	w.got = nil
}

func (w *world) flows() {
	w.Helper()
	w.produce("next")
	w.expect("next")
}

// command returns the group as a new run of the command sees it, from a host of its own.
func (w *world) command(latency time.Duration) migrate.Group {
	host := w.network.Host()
	for _, addr := range append(w.kafka.Addrs(), w.zk.Addr()) {
		host.To(addr).SetLatency(latency)
	}
	session, err := zksession.Dial(w.Context(), zksession.Options{Connect: w.zk.Addr(), SessionTimeout: time.Minute, Dial: host.Dial})
	w.must(err)
	w.Cleanup(session.Close)
	brokers := broker.NewCluster(broker.Options{Dial: host.Dial}, broker.Seeds(w.kafka.Addrs()...))
	w.Cleanup(brokers.Close)
	return migrate.Group{ID: id, ZK: session, Brokers: brokers}
}

func (w *world) tryMove(g migrate.Group, to znodes.Phase, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(w.Context(), timeout)
	defer cancel()
	_, err := g.Move(ctx, to, func(znodes.Phase) {})
	return err
}

func (w *world) move(to znodes.Phase) {
	w.Helper()
	w.must(w.tryMove(w.command(0), to, time.Minute))
}

func (w *world) refuses(to znodes.Phase, reason string) {
	w.Helper()
	g := w.command(0)
	for _, err := range []error{g.Check(w.Context(), to), w.tryMove(g, to, time.Minute)} {
		if !errors.Is(err, migrate.ErrRefused) || !strings.Contains(err.Error(), reason) {
			w.Errorf("got %v, want a refusal with %q", err, reason)
		}
	}
	w.flows()
}

func TestLeftoversThatNobodyReadsBehindArePassedOver(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start()
		for _, path := range []string{id.TopicOwners("retired") + "/0", id.TopicOwners("t") + "/notes", id.TopicOwners("t") + "/7", id.TopicOffsets("t") + "/notes"} {
			w.must(w.zk.Put(path, []byte("g_oldhost-1-0")))
		}
		w.move(znodes.InKafka)
		w.flows()
		w.must(w.zk.Put(id.Copier(), nil))
		w.must(w.zk.Delete(id.TopicOwners("t") + "/7"))
		w.move(znodes.InZooKeeper)
		w.flows()
	})
}

func TestWhatWouldStopTheGroupIsRefusedBeforehand(t *testing.T) {
	const registration = `{"version":1,"subscription":{"%s":1},"pattern":"static","zkconsumer":{"version":1,"features":["migrate","storage=zookeeper"]}}`
	inWorld(t, func(w *world) {
		w.start()
		w.must(w.zk.Put(id.Member("g_copy"), fmt.Appendf(nil, registration, "other")))
		w.refuses(znodes.InKafka, "g_copy belongs to no session")
		w.must(w.zk.Delete(id.Member("g_copy")))

		other := w.start("partition.assignment.strategy=cooperative-sticky")
		w.refuses(znodes.InKafka, "no partition.assignment.strategy in common")
		other.stop()

		stranger := w.command(0).ZK
		w.must(w.zk.Put(id.TopicOwners("other"), nil))
		w.must(stranger.Create(w.Context(), id.TopicOwners("other")+"/0", []byte("job-0"), zksession.Ephemeral))
		w.refuses(znodes.InKafka, `"job-0" owns other`)
		stranger.Close()

		w.move(znodes.InKafka)
		w.must(w.zk.Put(id.Owner(first), []byte("g_copy-0")))
		w.refuses(znodes.InZooKeeper, id.Owner(first)+" belongs to no session")
		w.must(w.zk.Put(id.Member("g_copy"), fmt.Appendf(nil, registration, "t")))
		w.refuses(znodes.InZooKeeper, "g_copy belongs to no session")
	})
}

func TestSwitchedGroupCanBeCooperative(t *testing.T) {
	inWorld(t, func(w *world) {
		const strategy = "partition.assignment.strategy=cooperative-sticky"
		w.start(strategy)
		w.move(znodes.InKafka)
		w.start(strategy)
		w.flows()
		if _, generation := w.kafka.Group(string(id)); generation.Protocol != "cooperative-sticky" {
			w.Errorf("the group is %+v", generation)
		}
		w.move(znodes.InZooKeeper)
		w.flows()
	})
}

func TestSwitchDuringARollbacksCopyWaitsForTheMembers(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.start("zookeeper.session.timeout.ms=30000")
		w.move(znodes.InKafka)
		copier := w.command(0).ZK
		w.must(copier.Create(w.Context(), id.Copier(), nil, zksession.Ephemeral))
		if err := w.tryMove(w.command(0), znodes.InZooKeeper, 15*time.Second); err == nil || !strings.Contains(err.Error(), "copying-to-zookeeper") {
			w.Fatalf("the rollback gave %v", err)
		}
		if problems := a.Status().Problems; len(problems) != 1 || !strings.Contains(problems[0].Err.Error(), "still waiting for another process") {
			w.Errorf("the member lists %v", problems)
		}
		a.link.Cut()
		time.AfterFunc(4*time.Second, a.link.Restore)
		copier.Close()
		w.move(znodes.InKafka)
		w.flows()
		if problems := a.Status().Problems; len(problems) > 0 {
			w.Errorf("the member still lists %v", problems)
		}
	})
}

// The link is slow, so most of these deadlines fall inside some request.
func TestCommandSaysTheSameWhereverItsDeadlineFalls(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.start()
		w.move(znodes.InKafka)
		a.link.Cut()
		w.flows()
		if problems := a.Status().Problems; a.Healthy() != nil || len(problems) == 0 || !strings.Contains(problems[0].Err.Error(), "delivery goes on") {
			w.Errorf("without ZooKeeper the member lists %v, and its health is %v", problems, a.Healthy())
		}
		g := w.command(20 * time.Millisecond)
		for timeout := 3 * time.Second; timeout < 4*time.Second; timeout += 13 * time.Millisecond {
			const want = "the group is in the phase leaving-kafka; run the command again to finish: context deadline exceeded\nwaiting for "
			if err := w.tryMove(g, znodes.InZooKeeper, timeout); err == nil || !strings.HasPrefix(err.Error(), want) {
				w.Fatalf("after %v: %v", timeout, err)
			}
		}
	})
}

func TestExpiredOffsetsAreNotANewGroup(t *testing.T) {
	kafkaOnly := []string{"offsets.storage=kafka", "dual.commit.enabled=false"}
	for name, c := range map[string]struct {
		properties []string
		rollBack   bool
		want       []string
	}{
		"switched":                      {nil, false, []string{"old", "next", "backlog"}},
		"rolled back":                   {nil, true, []string{"next", "backlog"}},
		"rolled back, offsets in Kafka": {kafkaOnly, true, []string{"old", "next", "backlog"}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				a := w.start(c.properties...)
				w.produce("old")
				w.expect("old")
				w.move(znodes.InKafka)
				w.flows()
				a.stop()
				w.kafka.ExpireOffsets(string(id))
				w.produce("backlog")
				status, err := w.command(0).Status(w.Context(), "")
				if w.must(err); len(status.Notes) != 1 || !strings.Contains(status.Next, "start the members with zookeeper.connect") {
					w.Errorf("the status is %+v", status)
				}
				if c.rollBack {
					w.move(znodes.InZooKeeper)
				}
				w.start(c.properties...)
				w.expect(c.want...)
			})
		})
	}
}

// The log is cut and refilled while the group is down, just after a move.
func TestLandmarksSurviveAMove(t *testing.T) {
	for _, phase := range []znodes.Phase{znodes.LeavingZooKeeper, znodes.LeavingKafka} {
		t.Run(string(phase), func(t *testing.T) {
			inWorld(t, func(w *world) {
				a, to := w.start(), znodes.InKafka
				if phase.RollingBack() {
					w.move(znodes.InKafka)
					to = znodes.InZooKeeper
				}
				w.produce("a", "b")
				w.expect("a", "b")
				a.stop()
				w.must(w.zk.Put(id.Marker(), znodes.EncodeMarker(znodes.Marker{Phase: phase, Storage: znodes.ZooKeeperStorage})))
				w.move(to)
				w.must(w.kafka.TruncateFrom(first, 0))
				w.produce("c", "d", "e")
				w.start()
				w.expect("c", "d", "e")
			})
		})
	}
}

func TestSealedOffsetsStillHaveLandmarks(t *testing.T) {
	inWorld(t, func(w *world) {
		kafkaOnly := []string{"offsets.storage=kafka", "dual.commit.enabled=false"}
		a := w.start(kafkaOnly...)
		w.move(znodes.InKafka)
		w.move(znodes.InZooKeeper)
		w.produce("a", "b")
		w.expect("a", "b")
		a.stop()
		w.must(w.kafka.TruncateFrom(first, 0))
		w.produce("c", "d", "e")
		w.start(kafkaOnly...)
		w.expect("c", "d", "e")
	})
}

func TestOffsetOfAnEarlierTopicIsNotCarriedIntoKafka(t *testing.T) {
	inWorld(t, func(w *world) {
		w.must(w.zk.Put(id.Offset(first), []byte("2")))
		w.must(w.kafka.RecreateTopic(first.Topic, 2))
		w.produce("a", "b", "c")
		w.must(w.zk.Put(id.Marker(), znodes.EncodeMarker(znodes.Marker{Phase: znodes.LeavingZooKeeper, Storage: znodes.ZooKeeperStorage})))
		w.move(znodes.InKafka)
		w.start()
		w.expect("a", "b", "c")
	})
}

// Each answer comes in time, but all of them together take longer than any timeout.
func TestSlowBrokersDoNotHoldUpALargeCopy(t *testing.T) {
	inWorld(t, func(w *world) {
		const partitions = 6000
		w.must(w.kafka.CreateTopic("wide", partitions))
		for p := range int32(partitions) {
			w.must(w.zk.Put(id.Offset(kafka.TopicPartition{Topic: "wide", Partition: p}), []byte("0")))
		}
		w.must(w.zk.Put(id.Marker(), znodes.EncodeMarker(znodes.Marker{Phase: znodes.LeavingZooKeeper, Storage: znodes.ZooKeeperStorage})))
		w.network.To(w.kafka.Addrs()[0]).SetLatency(time.Second)
		w.start()
		time.Sleep(2 * time.Minute)
		w.network.To(w.kafka.Addrs()[0]).SetLatency(0)
		if marker, _ := w.zk.Get(id.Marker()); !strings.Contains(string(marker), `"phase":"kafka"`) || len(w.kafka.Offsets(string(id))) < partitions {
			w.Errorf("the marker is %s, and Kafka has %d offsets", marker, len(w.kafka.Offsets(string(id))))
		}
	})
}
