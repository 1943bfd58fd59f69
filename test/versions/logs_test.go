package versions

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/stream"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

// span returns the offsets from first up to end.
func span(first, end int64) (offsets []int64) {
	for offset := first; offset < end; offset++ {
		offsets = append(offsets, offset)
	}
	return offsets
}

func wantDelivered(t *testing.T, m *rig.Member, partition int32, want []int64) {
	t.Helper()
	if got := m.Offsets(partition); !slices.Equal(got, want) {
		t.Fatalf("partition %d gave the offsets %v, want %v", partition, got, want)
	}
}

// aroundOne gives partition 0 the value at offset 2, in a batch of its own, with
// two messages on either side.
func aroundOne(t *testing.T, c *realcluster.Cluster, value string) *rig.Group {
	g := rig.NewGroup(t, c, c.NewTopic(t, 2))
	c.Fill(t, g.Topic, 0, 2)
	produce(t, c, realcluster.Batch{Topic: g.Topic, Records: realcluster.Values(value)})
	g.Fill(2)
	return g
}

// wantHeldUpUntilSeek checks that offset 2 of partition 0 is reported, stops its
// partition alone, and is skipped only on request.
func wantHeldUpUntilSeek(t *testing.T, c *realcluster.Cluster, g *rig.Group, m *rig.Member, cause error, text string) {
	t.Helper()
	err := m.AwaitError(g.Topic, text)
	if e, ok := errors.AsType[*stream.Error](err); !ok || e.Topic != g.Topic || e.Partition != 0 || e.Offset != 2 || !errors.Is(err, cause) {
		t.Fatalf("got %#v (%v), want %v at offset 2 of partition 0", err, err, cause)
	}
	c.Fill(t, g.Topic, 1, 3)
	g.AwaitOffsets(map[int32]int64{0: 2, 1: 5})
	wantDelivered(t, m, 0, span(0, 2))
	wantDelivered(t, m, 1, span(0, 5))

	rig.Check(t, m.Seek(stream.TopicPartition{Topic: g.Topic}, 3))
	g.AwaitOffsets(map[int32]int64{0: 5, 1: 5})
	wantDelivered(t, m, 0, []int64{0, 1, 3, 4})
}

func testOversizedMessage(t *testing.T, c *realcluster.Cluster) {
	large := strings.Repeat("x", 10000)
	g := aroundOne(t, c, large)
	m := g.Join("a", 1, "fetch.message.max.bytes=1024").Read()
	if !c.Version.AtLeast(realcluster.Kafka010) {
		wantHeldUpUntilSeek(t, c, g, m, stream.ErrTooLarge, "fetch.message.max.bytes")
		return
	}
	// Later brokers send the first message of a fetch whatever its size.
	g.AwaitOffsets(map[int32]int64{0: 5, 1: 2})
	wantDelivered(t, m, 0, span(0, 5))
	wantNoErrors(t, m)
	if !slices.ContainsFunc(m.Deliveries(), func(d rig.Delivery) bool { return string(d.Value) == large }) {
		t.Error("the large message did not arrive whole")
	}
}

// A broker serves its files as they are, without looking at checksums.
func testDamagedSegment(t *testing.T, c *realcluster.Cluster) {
	const value = "to be damaged"
	g := aroundOne(t, c, value)
	segment := filepath.Join(c.Brokers[0].DataDir(), g.Topic+"-0", fmt.Sprintf("%020d.log", 0))
	data, err := os.ReadFile(segment)
	rig.Check(t, err)
	file, err := os.OpenFile(segment, os.O_WRONLY, 0)
	rig.Check(t, err)
	_, err = file.WriteAt([]byte("T"), int64(bytes.Index(data, []byte(value))))
	rig.Check(t, errors.Join(err, file.Close()))
	wantHeldUpUntilSeek(t, c, g, g.Join("a", 1).Read(), stream.ErrCorrupt, "checksum")
}

// newSegmentedTopic makes a topic in which a filler gets a segment of its own.
func newSegmentedTopic(t *testing.T, c *realcluster.Cluster, key, value string) (topic string, filler realcluster.Batch) {
	topic = realcluster.Name(t)
	config := map[string]string{"segment.bytes": "1024", "min.cleanable.dirty.ratio": "0.01", key: value}
	rig.Check(t, c.CreateTopic(rig.Context(t), realcluster.Topic{Name: topic, Config: config}))
	return topic, realcluster.Batch{Topic: topic, Records: []realcluster.Record{{Key: []byte("filler"), Value: make([]byte, 920)}}}
}

func testCompactedLog(t *testing.T, c *realcluster.Cluster) {
	topic, filler := newSegmentedTopic(t, c, "cleanup.policy", "compact")
	batch := realcluster.Batch{Topic: topic, Records: realcluster.Numbered(0, 0, 10)}
	for i, key := range "aaaaaabccc" {
		batch.Records[i].Key = []byte{byte(key)}
	}
	if c.Version != realcluster.Kafka08 { // which cannot compact compressed messages
		batch.Codec = realcluster.Gzip
	}
	produce(t, c, batch)
	produce(t, c, filler) // the last segment is never compacted
	awaitCompaction(t, c, topic)

	g := rig.NewGroup(t, c, topic)
	first := g.Join("a", 1).Take(2).Leave()
	wantDelivered(t, first, 0, []int64{5, 6})
	g.WantOffsets(map[int32]int64{0: 7})
	second := g.Join("a", 1).Take(1).Leave() // starts in a gap
	wantDelivered(t, second, 0, []int64{9})
	g.WantOffsets(map[int32]int64{0: 10})
	for _, d := range append(first.Deliveries(), second.Deliveries()...) {
		if string(d.Value) != realcluster.Value(0, d.Offset) {
			t.Errorf("offset %d has the value %q", d.Offset, d.Value)
		}
	}
	wantNoErrors(t, first, second)
}

func wantReset(t *testing.T, topic string, m *rig.Member, from, to int64) {
	t.Helper()
	want := connector.OffsetResetError{Topic: topic, From: from, To: to}
	rig.Await(t, func() error {
		errs := m.Errors()
		return rig.Unless(slices.ContainsFunc(errs, func(err error) bool {
			reset, ok := errors.AsType[*connector.OffsetResetError](err)
			return ok && *reset == want
		}), "no reset from %d to %d is among %q", from, to, errs)
	})
}

// One group runs through the deletion, and one starts again after it.
func testTopicRecreated(t *testing.T, c *realcluster.Cluster) {
	topic := c.NewTopic(t, 1)
	running, stopped := rig.NewGroup(t, c, topic), rig.NewGroup(t, c, topic)
	running.Fill(20)
	stopped.Join("a", 1).Take(20).Leave()
	m := running.Join("a", 1).Read()
	running.WantEachOnce(m)

	deleteTopic(t, c, topic)
	rig.Check(t, c.CreateTopic(rig.Context(t), realcluster.Topic{Name: topic}))
	running.Fill(5)

	wantReset(t, topic, m, 20, 0)
	running.AwaitOffsets(map[int32]int64{0: 5})
	wantDelivered(t, m, 0, append(span(0, 20), span(0, 5)...))

	m = stopped.Join("a", 1, "auto.offset.reset=largest").Read()
	wantReset(t, topic, m, 20, 0)
	stopped.Fill(1)
	stopped.AwaitOffsets(map[int32]int64{0: 6})
	wantDelivered(t, m, 0, span(0, 6))
}

func testRetention(t *testing.T, c *realcluster.Cluster) {
	topic, filler := newSegmentedTopic(t, c, "retention.bytes", "900")
	g := rig.NewGroup(t, c, topic)
	g.Fill(10)
	g.Join("a", 1).Take(3).Leave()
	produce(t, c, filler)
	rig.Await(t, func() error {
		_, err := os.Stat(filepath.Join(c.Brokers[0].DataDir(), topic+"-0", fmt.Sprintf("%020d.log", 0)))
		return rig.Unless(errors.Is(err, os.ErrNotExist), "the first segment is still there: %v", err)
	})

	m := g.Join("a", 1).Read()
	wantReset(t, topic, m, 3, 10)
	g.AwaitOffsets(map[int32]int64{0: 11})
	wantDelivered(t, m, 0, []int64{10})
}
