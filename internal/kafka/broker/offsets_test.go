package broker_test

import (
	"context"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
)

// noClosedSegment answers a search in version 0, which goes by the age of files.
func noClosedSegment(_ context.Context, r fakekafka.Request) (kmsg.Response, error) {
	if req, ok := r.Body.(*kmsg.ListOffsetsRequest); ok && req.Version == 0 && req.Topics[0].Partitions[0].Timestamp >= 0 {
		return &kmsg.ListOffsetsResponse{Topics: []kmsg.ListOffsetsResponseTopic{{Topic: "a", Partitions: make([]kmsg.ListOffsetsResponseTopicPartition, 1)}}}, nil
	}
	return nil, nil
}

func TestFindOffsets(t *testing.T) {
	const none = -1
	for _, tc := range []struct {
		times []int64
		at    int64
		want  broker.Found
	}{
		{[]int64{10, 20, 30}, kafka.Earliest, broker.Found{Offset: 0}},
		{[]int64{10, 20, 30}, kafka.Latest, broker.Found{Offset: 3}},
		{[]int64{10, 20, 30}, 0, broker.Found{Offset: 0}},
		{[]int64{10, 20, 30}, 15, broker.Found{Offset: 1}},
		{[]int64{10, 20, 30}, 30, broker.Found{Offset: 2}},
		{[]int64{10, 20, 30}, 31, broker.Found{Offset: 3}},
		{nil, 15, broker.Found{Offset: 0}},
		// A message without a timestamp is old only if an old one follows it.
		{[]int64{none, 10, 20}, 15, broker.Found{Offset: 2}},
		{[]int64{none, none, none}, 15, broker.Found{Coarse: true}},
		{[]int64{10, none, none}, 15, broker.Found{Coarse: true}},
		{[]int64{10, none, 20}, 15, broker.Found{Coarse: true}},
	} {
		inBubble(t, fakekafka.Kafka11, 1, func(t *testing.T, w world) {
			parts := partitionsOf("a", 1)
			for _, at := range tc.times {
				_, err := w.Append(parts[0], records.Record{Timestamp: at})
				check(t, err)
			}
			w.Intercept(noClosedSegment)
			w.Inject(fakekafka.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Err: kerr.NotLeaderForPartition, Count: 2})
			found, err := w.connect(broker.Options{}).FindOffsets(t.Context(), parts, tc.at, broker.ReadUncommitted)
			if got, ok := found[parts[0]]; err != nil || !ok || got != tc.want {
				t.Errorf("%d among %v: got %v, %v; want %v", tc.at, tc.times, found, err, tc.want)
			}
		})
	}
}

func TestListOffsetsAsksEachLeaderOnce(t *testing.T) {
	inBubble(t, fakekafka.Kafka11, 1000, func(t *testing.T, w world) {
		requests := w.Inject(fakekafka.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}})
		offsets, err := w.connect(broker.Options{}).ListOffsets(t.Context(), partitionsOf("a", 1001), kafka.Latest, broker.ReadCommitted)
		if len(offsets) != 1000 || requests.Hits() != 3 || err == nil || !strings.Contains(err.Error(), "a-1000: no such partition") {
			t.Errorf("%d offsets in %d requests, %v", len(offsets), requests.Hits(), err)
		}
	})
}

func TestListOffsetsKeepsAnswersBesideASilentLeader(t *testing.T) {
	inBubble(t, fakekafka.Kafka11, 3, func(t *testing.T, w world) {
		w.hold(kmsg.ListOffsets, 1, func() {})
		offsets, err := w.connect(broker.Options{}).ListOffsets(t.Context(), partitionsOf("a", 3), kafka.Latest, 0)
		if len(offsets) != 2 || err == nil || !strings.Contains(err.Error(), "no answer within") {
			t.Errorf("got %v, %v", offsets, err)
		}
	})
}
