package broker_test

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

func TestMetadataCreatesNoTopic(t *testing.T) {
	inBubble(t, fakekafka.Kafka11, 3, func(t *testing.T, w world) {
		w.Intercept(func(_ context.Context, r fakekafka.Request) (kmsg.Response, error) {
			if req, ok := r.Body.(*kmsg.MetadataRequest); ok && len(req.Topics) > 0 &&
				(req.Version < 4 || req.AllowAutoTopicCreation || *req.Topics[0].Topic == broker.OffsetsTopic) {
				t.Errorf("Metadata v%d names topics, which would create them", req.Version)
			}
			return nil, nil
		})
		for _, version := range []string{"0.9", "0.10.0", "0.10.2", ""} {
			c := w.connect(broker.Options{Version: version})
			leaders, err := c.Leaders(t.Context(), []string{"a", "missing"})
			if err != nil || !slices.Equal(kafka.Sorted(leaders), partitionsOf("a", 3)) {
				t.Errorf("%q: leaders %v, %v", version, leaders, err)
			}
			for tp, node := range leaders {
				if id, _ := w.Leader(tp); node.ID != id || node.Addr != w.Addrs()[id-1] {
					t.Errorf("%q: %s is not led by %v", version, tp, node)
				}
			}
			if known, err := c.MayKnowGroup(t.Context(), "g"); known || err != nil {
				t.Errorf("%q: a new cluster may know a group: %v, %v", version, known, err)
			}
			if topics, err := c.Topics(t.Context()); err != nil || !slices.Equal(topics, []string{"a"}) {
				t.Errorf("%q: topics %v, %v", version, topics, err)
			}
		}
	})
}

func TestMetadataComesFromALiveBroker(t *testing.T) {
	for _, era := range fakekafka.Eras() {
		for _, fromZooKeeper := range []bool{true, false} {
			inBubble(t, era, 3, func(t *testing.T, w world) {
				var deposed atomic.Bool
				c := broker.NewCluster(broker.Options{Dial: w.network.Dial, SeedsAreLive: fromZooKeeper}, func(context.Context) ([]string, error) {
					if fromZooKeeper && deposed.Load() {
						return w.Addrs()[1:], nil
					}
					return w.Addrs()[:1], nil
				})
				defer c.Close()
				ledByFirst := func() (n int) {
					leaders, err := c.Leaders(t.Context(), []string{"a"})
					check(t, err)
					for _, node := range leaders {
						if node.ID == 1 {
							n++
						}
					}
					return n
				}
				if ledByFirst() == 0 {
					t.Fatal("the first broker leads nothing")
				}
				check(t, w.DeposeBroker(1))
				deposed.Store(true)
				time.Sleep(3 * time.Second)
				for range 5 {
					if ledByFirst() > 0 {
						t.Fatalf("%v, from ZooKeeper %t: a deposed broker is believed", era, fromZooKeeper)
					}
					time.Sleep(time.Second)
				}
			})
		}
	}
}

func TestSilentSeedHoldsNothingUp(t *testing.T) {
	inBubble(t, fakekafka.Kafka11, 1, func(t *testing.T, w world) {
		w.network.To(w.Addrs()[0]).BlackHole()
		start := time.Now()
		_, err := w.connect(broker.Options{Timeout: time.Hour}).Topics(t.Context())
		if took := time.Since(start); err != nil || took > time.Second {
			t.Errorf("got %v after %v", err, took)
		}
	})
}

func TestKnownBrokersServeWhileSeedsHang(t *testing.T) {
	inBubble(t, fakekafka.Kafka11, 1, func(t *testing.T, w world) {
		var calls atomic.Int32
		c := broker.NewCluster(broker.Options{Dial: w.network.Dial, SeedsAreLive: true}, func(ctx context.Context) ([]string, error) {
			if calls.Add(1) == 1 {
				return w.Addrs()[:1], nil
			}
			<-ctx.Done()
			return nil, ctx.Err()
		})
		defer c.Close()
		for _, fault := range []func(){func() {}, w.network.To(w.Addrs()[0]).BlackHole} {
			fault()
			_, err := c.Topics(t.Context())
			check(t, err)
		}
	})
}

func TestTimeoutBoundsSilenceNotWork(t *testing.T) {
	inBubble(t, fakekafka.Kafka08, 2000, func(t *testing.T, w world) {
		for _, addr := range w.Addrs() {
			w.network.To(addr).SetRate(5000)
		}
		const timeout = 4 * time.Second
		start := time.Now()
		offsets, err := w.connect(broker.Options{Timeout: timeout}).ListOffsets(t.Context(), partitionsOf("a", 2000), kafka.Latest, 0)
		if took := time.Since(start); err != nil || len(offsets) != 2000 || took < 3*timeout {
			t.Errorf("%d offsets after %v, %v", len(offsets), took, err)
		}
	})
}

func TestCallReplacesADeadIdleConnection(t *testing.T) {
	inBubble(t, fakekafka.Kafka11, 1, func(t *testing.T, w world) {
		c, addr := w.connect(broker.Options{}), w.Addrs()[0]
		for range 2 {
			check(t, c.Call(t.Context(), addr, func(conn *broker.Conn) error {
				_, err := broker.Send[*kmsg.MetadataResponse](conn, kmsg.NewPtrMetadataRequest(), 1)
				return err
			}))
			w.network.To(addr).Reset()
			w.network.To(addr).Restore()
		}
	})
}

func TestCloseEndsCalls(t *testing.T) {
	inBubble(t, fakekafka.Kafka11, 1, func(t *testing.T, w world) {
		c := w.connect(broker.Options{Timeout: time.Hour})
		w.hold(kmsg.Metadata, 1, c.Close)
		for range 2 {
			if _, err := c.Topics(t.Context()); !errors.Is(err, broker.ErrClosed) {
				t.Errorf("got %v, want ErrClosed", err)
			}
		}
	})
}

func TestGroupsWaitsForACoordinatorThatIsLoading(t *testing.T) {
	inBubble(t, fakekafka.Kafka11, 1, func(t *testing.T, w world) {
		w.Inject(fakekafka.Fault{Keys: []kmsg.Key{kmsg.ListGroups}, Err: kerr.CoordinatorLoadInProgress, Count: 3})
		if _, err := w.connect(broker.Options{Timeout: time.Minute}).Groups(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

func TestCoordinatorLookup(t *testing.T) {
	inBubble(t, fakekafka.Kafka11, 1, func(t *testing.T, w world) {
		c := w.connect(broker.Options{Timeout: time.Hour})
		lookup := []kmsg.Key{kmsg.FindCoordinator}
		w.Inject(fakekafka.Fault{Keys: lookup, Err: kerr.CoordinatorNotAvailable, Count: 4})
		w.Inject(fakekafka.Fault{Keys: lookup, Err: kerr.CoordinatorLoadInProgress, Count: 8})
		node, err := c.Coordinator(t.Context(), broker.Group, "x")
		if want, _ := w.Coordinator(); err != nil || node.ID != want {
			t.Errorf("got %v, %v; want %d", node, err, want)
		}
		for kind, denial := range map[broker.Kind]*kerr.Error{
			broker.Group: kerr.GroupAuthorizationFailed, broker.Transaction: kerr.TransactionalIDAuthorizationFailed,
		} {
			denied := w.Inject(fakekafka.Fault{Keys: lookup, Err: denial})
			if _, err := c.Coordinator(t.Context(), kind, "x"); !errors.Is(err, broker.ErrAuthorization) || !broker.Fatal(err) {
				t.Errorf("%s: got %v, want ErrAuthorization", kind, err)
			}
			denied.Remove()
		}
		old := w.connect(broker.Options{Version: "0.10.2"})
		if _, err := old.Coordinator(t.Context(), broker.Transaction, "x"); !errors.Is(err, broker.ErrUnsupported) {
			t.Errorf("got %v, want ErrUnsupported", err)
		}
	})
}

func TestHeldRequestEndsWhenTheCoordinatorMoves(t *testing.T) {
	inBubble(t, fakekafka.Kafka11, 1, func(t *testing.T, w world) {
		c := w.connect(broker.Options{})
		old, err := c.Coordinator(t.Context(), broker.Group, "g")
		check(t, err)
		w.hold(kmsg.Heartbeat, old.ID, func() { _ = w.MoveCoordinator(0) })
		err = c.TryCoordinator(t.Context(), "g", time.Hour, func(conn *broker.Conn) error {
			_, err := broker.Send[*kmsg.HeartbeatResponse](conn, &kmsg.HeartbeatRequest{Group: "g"}, 0)
			return err
		})
		if !errors.Is(err, kafka.NotCoordinator) {
			t.Errorf("got %v, want the move", err)
		}
	})
}

func TestPingWaitsForABroker(t *testing.T) {
	t.Parallel()
	var b changing
	b.hangUps.Store(9) // three attempts
	addr := scripted(t, b.answer)
	c := connect(t, broker.Options{}, addr)
	if err := c.Ping(testContext(t), 0); err == nil || !strings.Contains(err.Error(), addr) {
		t.Errorf("got %v, want an error that names the broker", err)
	}
	check(t, c.Ping(testContext(t), time.Hour))
}

func TestBrokerThatFailedIsAskedAgainWhileAnotherIsSilent(t *testing.T) {
	inBubble(t, fakekafka.Kafka11, 1, func(t *testing.T, w world) {
		w.network.To(w.Addrs()[0]).BlackHole()
		w.Inject(fakekafka.Fault{Keys: []kmsg.Key{kmsg.FindCoordinator}, Err: kerr.CoordinatorNotAvailable, Count: 1})
		_, err := w.connect(broker.Options{Timeout: time.Hour}, w.Addrs()[:2]...).Coordinator(testContext(t), broker.Group, "g")
		check(t, err)
	})
}

// forgettable is a connection that a firewall may forget: it then swallows what is written.
type forgettable struct {
	net.Conn
	forgotten *atomic.Bool
}

func (c forgettable) Write(p []byte) (int, error) {
	if c.forgotten.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestDeadConnectionsDelayOnlyOneCheckOfADeposedBroker(t *testing.T) {
	inBubble(t, fakekafka.Kafka11, 2, func(t *testing.T, w world) {
		var deposed atomic.Bool
		successor := w.Addrs()[1]
		dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := w.network.Dial(ctx, network, addr)
			if err == nil && addr == successor && !deposed.Load() {
				conn = forgettable{conn, &deposed}
			}
			return conn, err
		}
		c := broker.NewCluster(broker.Options{Dial: dial, SeedsAreLive: true}, func(context.Context) ([]string, error) {
			if deposed.Load() {
				return []string{successor}, nil
			}
			return w.Addrs()[:1], nil
		})
		defer c.Close()
		// A call inside a call needs a second connection.
		check(t, c.Call(t.Context(), successor, func(*broker.Conn) error {
			return c.Call(t.Context(), successor, func(*broker.Conn) error { return nil })
		}))
		believed := func() bool {
			leaders, err := c.Leaders(t.Context(), []string{"a"})
			check(t, err)
			return slices.ContainsFunc(slices.Collect(maps.Values(leaders)), func(n broker.Node) bool { return n.ID == 1 })
		}
		if !believed() {
			t.Fatal("the first broker leads nothing")
		}
		check(t, w.DeposeBroker(1))
		deposed.Store(true)
		time.Sleep(6 * time.Second)
		believed()
		time.Sleep(6 * time.Second)
		if believed() {
			t.Error("the second check has failed too")
		}
	})
}
