package broker_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

// changing is a broker whose release a test can change. A release is told by
// its highest Fetch version: 0 is 0.8, 1 is 0.9.
type changing struct {
	fetch   atomic.Int32
	probes  atomic.Int32 // Metadata requests
	harm    atomic.Int32 // requests that it could not parse before 0.10
	hangUps atomic.Int32 // requests still to hang up on
}

// inVersion is an answer in one format, whatever version was asked for.
type inVersion struct{ kmsg.Response }

func (inVersion) SetVersion(int16) {}

func (b *changing) answer(key kmsg.Key) kmsg.Response {
	fetch := int16(b.fetch.Load())
	resp := key.Response()
	if key == kmsg.Metadata {
		b.probes.Add(1)
	}
	switch {
	case b.hangUps.Add(-1) >= 0, key == kmsg.Produce:
		return nil
	case key == kmsg.ApiVersions && fetch > 1:
		return &kmsg.ApiVersionsResponse{ApiKeys: []kmsg.ApiVersionsResponseApiKey{{ApiKey: kmsg.Fetch.Int16(), MaxVersion: fetch}}}
	case fetch > 1:
		return resp
	case key > kmsg.ListGroups:
		b.harm.Add(1)
		return nil
	case key == kmsg.Fetch:
		resp.SetVersion(fetch)
	}
	return inVersion{resp}
}

func dialFetch(t *testing.T, c *broker.Cluster, addr string) (net.Conn, int16) {
	t.Helper()
	conn, versions, err := c.Dial(testContext(t), addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	version, _ := versions.Max(kmsg.Fetch.Int16())
	return conn, version
}

func TestDetectsEachGeneration(t *testing.T) {
	t.Parallel()
	for _, want := range []int16{0, 1, 11} {
		var b changing
		b.fetch.Store(int32(want))
		addr := scripted(t, b.answer)
		if _, got := dialFetch(t, connect(t, broker.Options{}), addr); got != want {
			t.Errorf("Fetch version %d, want %d", got, want)
		}
		if b.harm.Load() > 0 {
			t.Errorf("the broker with Fetch version %d got a request that it cannot parse", want)
		}
	}
}

func TestModernBrokerThatHangsUpIsNotTakenForOld(t *testing.T) {
	t.Parallel()
	for hangUps := range int32(3) {
		var b changing
		b.fetch.Store(11)
		b.hangUps.Store(hangUps)
		if _, got := dialFetch(t, connect(t, broker.Options{}), scripted(t, b.answer)); got != 11 {
			t.Errorf("after %d hang-ups: Fetch version %d, want 11", hangUps, got)
		}
	}
}

func TestOldBrokerIsRememberedUntilItsConnectionBreaks(t *testing.T) {
	t.Parallel()
	var b changing
	addr := scripted(t, b.answer)
	c := connect(t, broker.Options{})
	dialFetch(t, c, addr)
	asked := b.probes.Load()
	conn, _ := dialFetch(t, c, addr)
	if b.probes.Load() != asked {
		t.Fatal("a known old broker was probed again")
	}

	b.fetch.Store(11)
	writeFrame(conn, make([]byte, 10)) // a Produce request, on which it hangs up
	if _, err := readFrame(conn); err == nil {
		t.Fatal("the connection is still open")
	}
	if _, got := dialFetch(t, c, addr); got != 11 {
		t.Errorf("after the upgrade: Fetch version %d, want 11", got)
	}
}

func TestOldBrokerThatHangsUpIsNotAskedForItsVersions(t *testing.T) {
	t.Parallel()
	var b changing
	b.fetch.Store(1)
	addr := scripted(t, b.answer)
	c := connect(t, broker.Options{}, addr)
	dialFetch(t, c, addr)
	for hangUps := range int32(6) {
		b.hangUps.Store(hangUps)
		if err := c.Ping(testContext(t), time.Minute); err != nil || b.harm.Load() > 0 {
			t.Fatalf("after %d hang-ups: %v, and %d requests that it cannot parse", hangUps, err, b.harm.Load())
		}
	}
}

func TestOldBrokerGetsNoNameThatOverflows(t *testing.T) {
	t.Parallel()
	var b changing
	b.fetch.Store(1)
	addr := scripted(t, b.answer)
	for _, size := range []int{1<<15 - 1, 1 << 15, 1<<16 + 1} {
		name := strings.Repeat("g", size)
		_, asGroup := connect(t, broker.Options{}, addr).Coordinator(testContext(t), broker.Group, name)
		asClient := connect(t, broker.Options{ClientID: name}, addr).Ping(testContext(t), 0)
		if want := size >= 1<<15; broker.Fatal(asGroup) != want || broker.Fatal(asClient) != want {
			t.Errorf("%d bytes: got %.80v and %.80v", size, asGroup, asClient)
		}
	}
}

func TestVersionOverride(t *testing.T) {
	t.Parallel()
	var b changing
	b.fetch.Store(13)
	addr := scripted(t, b.answer)
	for version, want := range map[string]int16{"0.8.2.1": 0, "0.9": 1, "0.10.0.1": 2, "0.10.2": 3, "1.1.1": 7, "2.4": 11} {
		if _, got := dialFetch(t, connect(t, broker.Options{Version: version}), addr); got != want {
			t.Errorf("%s: Fetch version %d, want %d", version, got, want)
		}
	}
	b.fetch.Store(1)
	if _, got := dialFetch(t, connect(t, broker.Options{Version: "3.9"}), addr); got != 1 {
		t.Errorf("a 0.9 broker that was called 3.9 would get Fetch version %d", got)
	}
	for _, version := range []string{"0.7.2", "3", "3.x", "-1.0", "1.2.3.4.5"} {
		_, _, err := connect(t, broker.Options{Version: version}).Dial(testContext(t), addr)
		if !broker.Fatal(err) || !strings.Contains(err.Error(), version) {
			t.Errorf("%s: got %v, want a fatal error that names it", version, err)
		}
	}
}

func TestEmptyOldClusterHasNoTopics(t *testing.T) {
	t.Parallel()
	var b changing
	addr := scripted(t, b.answer)
	c := connect(t, broker.Options{}, addr)
	if topics, err := c.Topics(testContext(t)); err != nil || len(topics) > 0 {
		t.Errorf("got %v, %v; want nothing", topics, err)
	}
	config, addrs, err := c.SaramaConfig(testContext(t))
	if err != nil || config.Version.String() != "0.8.2.0" || len(addrs) != 1 {
		t.Errorf("SaramaConfig gave %v, %v", addrs, err)
	}
}

func TestServerThatIsNotKafka(t *testing.T) {
	t.Parallel()
	for want, handle := range map[string]func(net.Conn){
		"not in Kafka's protocol": func(conn net.Conn) {
			_, _ = conn.Write([]byte("HTTP/1.1 400 Bad Request\r\n\r\n"))
			silent(conn)
		},
		"hangs up on every request": func(net.Conn) {},
		"expects TLS": func(conn net.Conn) {
			_, _ = conn.Write([]byte{0x15, 3, 3, 0, 2, 2, 80})
			silent(conn)
		},
	} {
		addr := serve(t, handle)
		_, _, err := connect(t, broker.Options{}).Dial(testContext(t), addr)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), addr) {
			t.Errorf("got %v, want %q and the address", err, want)
		}
	}
}

func TestDialEndsWithItsContext(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(testContext(t))
	addr := serve(t, func(conn net.Conn) {
		cancel()
		silent(conn)
	})
	if _, _, err := connect(t, broker.Options{}).Dial(ctx, addr); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
}
