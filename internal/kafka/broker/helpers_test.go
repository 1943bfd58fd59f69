package broker_test

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
	"github.com/zkconsumer/zkconsumer/internal/fake/memnet"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// inBubble runs a test in virtual time, on three fake brokers with the topic "a".
func inBubble(t *testing.T, era fakekafka.Era, partitions int, test func(*testing.T, world)) {
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New()
		zk, err := fakezk.StartOn(network.Listen)
		check(t, err)
		t.Cleanup(zk.Close)
		fake, err := fakekafka.StartWith(zk, fakekafka.Options{Brokers: 3, Era: era, Listen: network.Listen})
		check(t, err)
		t.Cleanup(fake.Close)
		check(t, fake.CreateTopic("a", partitions))
		test(t, world{fake, t, network})
	})
}

type world struct {
	*fakekafka.Cluster
	t       *testing.T
	network *memnet.Network
}

// connect starts from the given brokers, or else from all.
func (w world) connect(opts broker.Options, addrs ...string) *broker.Cluster {
	if opts.Dial = w.network.Dial; addrs == nil {
		addrs = w.Addrs()
	}
	return connect(w.t, opts, addrs...)
}

// hold makes a broker leave requests of one kind unanswered, and tells of each.
func (w world) hold(key kmsg.Key, id int32, arrived func()) {
	w.Intercept(func(ctx context.Context, req fakekafka.Request) (kmsg.Response, error) {
		if req.Broker == id && req.Body.Key() == key.Int16() {
			arrived()
			<-ctx.Done()
		}
		return nil, ctx.Err()
	})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, opts broker.Options, addrs ...string) *broker.Cluster {
	c := broker.NewCluster(opts, broker.Seeds(addrs...))
	t.Cleanup(c.Close)
	return c
}

func partitionsOf(topic string, n int32) (parts []kafka.TopicPartition) {
	for p := range n {
		parts = append(parts, kafka.TopicPartition{Topic: topic, Partition: p})
	}
	return parts
}

// serve runs handle for each connection to a new loopback address.
func serve(t *testing.T, handle func(net.Conn)) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var workers sync.WaitGroup
	workers.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			workers.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(t.Context(), func() { conn.Close() })()
				handle(conn)
			})
		}
	})
	t.Cleanup(func() {
		listener.Close()
		workers.Wait()
	})
	return listener.Addr().String()
}

func silent(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

func readFrame(conn net.Conn) ([]byte, error) {
	var size uint32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(conn, frame)
	return frame, err
}

func writeFrame(conn net.Conn, frame []byte) {
	_, _ = conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
}

// answerOne reads a request and writes what answer gives. It reports false if
// that is nil or the client has gone.
func answerOne(conn net.Conn, answer func(kmsg.Key) kmsg.Response) bool {
	frame, err := readFrame(conn)
	if err != nil {
		return false
	}
	resp := answer(kmsg.Key(binary.BigEndian.Uint16(frame)))
	if resp == nil {
		return false
	}
	resp.SetVersion(int16(binary.BigEndian.Uint16(frame[2:])))
	writeFrame(conn, resp.AppendTo(frame[4:8:8]))
	return true
}

// scripted is a broker that hangs up where answer gives nil.
func scripted(t *testing.T, answer func(kmsg.Key) kmsg.Response) string {
	return serve(t, func(conn net.Conn) {
		for open := true; open; {
			open = answerOne(conn, answer)
		}
	})
}
