package mirror

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

func (p pair) drain(status int, topic, flags string, parts ...string) {
	p.Helper()
	p.run(status, "mirror --until-drained --whitelist "+topic+" --group "+topic+" "+flags, parts...)
}

func (p pair) produce(topic string, records ...realcluster.Record) {
	p.Helper()
	_, err := p.source.Produce(p.Context(), realcluster.Batch{Topic: topic, Codec: realcluster.Gzip, Records: records})
	rig.Check(p.T, err)
}

// Exactly once rests on this: a broker does not append a batch that comes late, and
// gives an append time when it takes one for a batch that it has.
func TestLateBatchesAreNotAppended(t *testing.T) {
	p := newPair(t)
	topic, codecs := p.source.NewTopic(t, 1), []string{"none", "gzip", "snappy", "lz4", "zstd", "none"}
	for _, codec := range codecs {
		p.source.Fill(t, topic, 0, 1)
		p.drain(0, topic, "--producer-property compression.type="+codec)
	}
	client := p.client()
	metadata, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}).RequestWith(t.Context(), client)
	rig.Check(t, err)
	id, leader := metadata.Topics[0].TopicID, client.Broker(0)
	replay := func(offset int64) kmsg.ProduceResponseTopicPartition {
		fetch, part := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
		part.FetchOffset, part.PartitionMaxBytes = offset, 1 // a first batch comes whole
		fetch.Topics = []kmsg.FetchRequestTopic{{Topic: topic, TopicID: id, Partitions: []kmsg.FetchRequestTopicPartition{part}}}
		fetched, err := fetch.RequestWith(t.Context(), leader)
		rig.Check(t, err)
		batch := fetched.Topics[0].Partitions[0].RecordBatches
		clear(batch[:8]) // a producer's batch begins at offset 0
		produced, err := (&kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{
			{Topic: topic, TopicID: id, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}},
		}}).RequestWith(t.Context(), leader)
		rig.Check(t, err)
		return produced.Topics[0].Partitions[0]
	}
	if old := replay(0); old.ErrorCode != kerr.OutOfOrderSequenceNumber.Code {
		t.Errorf("an old batch got %+v", old)
	}
	if recent := replay(5); recent.ErrorCode != 0 || recent.BaseOffset != 5 || recent.LogAppendTime == -1 {
		t.Errorf("a recent batch got %+v", recent)
	}
	copies := p.readTarget(topic)[0]
	for i, c := range copies {
		if string(c.Value) != realcluster.Value(0, int64(i)) || len(copies) != len(codecs) {
			t.Errorf("copy %d of %d is %q", i, len(copies), c.Value)
		}
	}
}

func TestCompactedTarget(t *testing.T) {
	p := newPair(t)
	topic := realcluster.Name(t)
	rig.Check(t, p.source.CreateTopic(t.Context(), realcluster.Topic{Name: topic, Config: map[string]string{"cleanup.policy": "compact"}}))
	rig.Check(t, p.target.CreateTopic(t.Context(), realcluster.Topic{Name: topic, Config: map[string]string{
		"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0",
	}}))
	for _, keys := range []string{"abab", "cb", "d"} {
		var records []realcluster.Record
		for _, key := range keys {
			records = append(records, realcluster.Record{Key: []byte{byte(key)}, Value: []byte(keys)})
		}
		p.produce(topic, records...)
		p.drain(0, topic, "")
	}
	rig.Await(t, func() error {
		n := len(p.readTarget(topic)[0])
		return rig.Unless(n == 4, "the target has %d messages", n)
	})
	p.run(0, "mirror verify --whitelist "+topic, "4 messages are equal", "3 more only on the source")
	rig.Check(t, p.source.Znodes().Put(fmt.Sprintf("/consumers/app-%s/offsets/%[1]s/0", topic), "4"))
	p.run(0, "migrate move --group app-"+topic, " 0 4 3 moved")
	p.run(0, "migrate move --back --group app-"+topic, " 0 3 3 moved", "a running mirror reports")

	// Another client reads on at the target, which the group has left.
	commit := kmsg.NewPtrOffsetCommitRequest()
	commit.Group, commit.Topics = "app-"+topic, []kmsg.OffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 5, LeaderEpoch: -1}}}}
	committed, err := commit.RequestWith(t.Context(), p.client())
	rig.Check(t, err)
	rig.Check(t, kerr.ErrorForCode(committed.Topics[0].Partitions[0].ErrorCode))
	p.run(0, "migrate move --back --dry-run --group app-"+topic, "a client has read on at the target")
	p.run(0, "migrate move --allow-rewind --group app-"+topic, " 0 3 3 moved")
	p.run(1, "migrate move --back --group zkconsumer-moved-app-"+topic, "has no offsets to move")
}

func TestRefusedMessage(t *testing.T) {
	p := newPair(t)
	topic, noise := p.source.NewTopic(t, 1), make([]byte, 5000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	rig.Check(t, p.target.CreateTopic(t.Context(), realcluster.Topic{Name: topic, Config: map[string]string{"max.message.bytes": "2000"}}))
	p.produce(topic, realcluster.Record{Value: make([]byte, 5000)}, realcluster.Record{Value: noise}, realcluster.Record{})
	p.drain(1, topic, "", "refuses the message at offset 1", "max.message.bytes")
	if copies := p.readTarget(topic)[0]; len(copies) != 1 || len(copies[0].Value) != 5000 {
		t.Errorf("the target has %d copies, want only that of the message which fits when compressed", len(copies))
	}
}
