package fleet

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/fake/memnet"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
)

// A group that rests before a transaction's marker would otherwise be called stalled
// until the next message comes, which on a quiet topic may take days.
func TestStretchThatCouldNotBeReadIsLookedAtAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New()
		fake, err := fakekafka.StartWith(nil, fakekafka.Options{Brokers: 1, Listen: network.Listen})
		if err != nil {
			t.Fatal(err)
		}
		defer fake.Close()
		brokers := broker.NewCluster(broker.Options{Dial: network.Dial}, broker.Seeds(fake.Addrs()...))
		defer brokers.Close()
		answers := make(chan kmsg.FetchResponseTopicPartition, 2)
		answers <- kmsg.FetchResponseTopicPartition{ErrorCode: int16(kafka.NotLeader)}
		answers <- kmsg.FetchResponseTopicPartition{RecordBatches: recordstest.AppendCommit(nil, 7, 1)}
		close(answers)
		fake.Intercept(func(ctx context.Context, req fakekafka.Request) (resp kmsg.Response, _ error) {
			if req.Body.Key() == kmsg.Fetch.Int16() {
				topic := kmsg.FetchResponseTopic{Topic: "t", Partitions: []kmsg.FetchResponseTopicPartition{<-answers}}
				resp = &kmsg.FetchResponse{Version: req.Body.GetVersion(), Topics: []kmsg.FetchResponseTopic{topic}}
			}
			return resp, ctx.Err()
		})

		tp, w := kafka.TopicPartition{Topic: "t"}, new(Watcher)
		index := &groupview.Index{Meta: &broker.Metadata{Leaders: map[kafka.TopicPartition]broker.Node{tp: {Addr: fake.Addrs()[0]}}}}
		for reading, want := range []bool{false, true, true} { // the last needs no request
			j := &judgement{Watcher: w, src: groupview.Source{Brokers: brokers}, report: &Report{index: index}}
			if got := j.onlyMarkers(t.Context(), gap{tp, 7, 8}); got != want {
				t.Errorf("reading %d: got %t", reading, got)
			}
			w.markers = j.markers
		}
	})
}
