package broker_test

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func startFake(t *testing.T, opts ...kfake.Opt) *kfake.Cluster {
	t.Helper()
	fake, err := kfake.NewCluster(opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(fake.Close)
	return fake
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
