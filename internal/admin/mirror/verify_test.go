package mirror_test

import (
	"errors"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
)

func TestVerify(t *testing.T) {
	// rewrite changes the source's message at offset 2.
	rewrite := func(change func(*records.Record)) func(*world) {
		return func(w *world) {
			recs := keyed("abcab")
			change(&recs[2])
			w.must(w.source.TruncateFrom(orders0, 0))
			w.put(w.source, orders0, recs...)
		}
	}
	for name, c := range map[string]struct {
		change func(*world)
		status int
		says   string
	}{
		"equal":              {func(*world) {}, 0, "5 messages are equal"},
		"source retention":   {func(w *world) { w.must(w.source.TruncateBefore(orders0, 2)) }, 0, "0 more only on the source, and 2 only"},
		"all source expired": {func(w *world) { w.must(w.source.TruncateBefore(orders0, 5)) }, 0, "0 more only on the source, and 5 only"},
		"target retention":   {func(w *world) { w.must(w.target.TruncateBefore(orders0, 3)) }, 0, "3 more only on the source, and 0 only"},
		"all target expired": {func(w *world) { w.must(w.target.TruncateBefore(orders0, 5)) }, 0, "5 more only on the source, and 0 only"},
		"source compaction":  {func(w *world) { w.must(w.source.Compact(orders0)) }, 0, "0 more only on the source, and 2 only"},
		"target compaction":  {func(w *world) { w.must(w.target.Compact(orders0)) }, 0, "2 more only on the source, and 0 only"},
		"behind":             {func(w *world) { w.fill(orders0, 1) }, 1, "orders-0: the target lacks the source's messages from offset 5 on"},
		"behind and expired": {func(w *world) { w.must(w.target.TruncateBefore(orders0, 5)); w.fill(orders0, 1) }, 1, "from offset 5 on"},
		"behind, both expired": {func(w *world) {
			w.must(errors.Join(w.target.TruncateBefore(orders0, 5), w.source.TruncateBefore(orders0, 5)))
			w.fill(orders0, 1)
		}, 1, "from offset 5 on"},
		"ahead":               {func(w *world) { w.must(w.source.TruncateFrom(orders0, 4)) }, 1, "a copy of offset 4 at its offset 4, but the source ends at 4"},
		"foreign":             {func(w *world) { w.put(w.target, orders0, records.Record{}) }, 1, "no mirror wrote the message at offset 5"},
		"missing topic":       {func(w *world) { w.must(w.source.CreateTopic("new", 1)) }, 1, "new: the topic is missing"},
		"missing partition":   {func(w *world) { w.must(w.source.GrowTopic("orders", 2)) }, 1, "2 partitions on the source and 1"},
		"different value":     {rewrite(func(r *records.Record) { r.Value = nil }), 1, `offset 2 of the target have different values: null and "c2"`},
		"different key":       {rewrite(func(r *records.Record) { r.Key = []byte("x") }), 1, `different keys: "x" and "c"`},
		"different timestamp": {rewrite(func(r *records.Record) { r.Timestamp++ }), 1, "different timestamps: 1001 and 1000"},
		"different headers":   {rewrite(func(r *records.Record) { r.Headers = []kafka.Header{{Key: "h"}} }), 1, "different headers"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, fakekafka.Kafka11, fakekafka.Kafka39, func(w *world) {
				w.must(w.source.CreateTopic("orders", 1))
				w.put(w.source, orders0, keyed("abcab")...)
				w.succeeds(drainAll)
				c.change(w)
				w.start(verifyAll).ends(c.status, c.says)
			})
		})
	}
}

func TestVerifyFindsAMessageThatWasSkipped(t *testing.T) {
	fromOld(t, func(w *world) {
		w.put(w.source, orders0, keyed("abbc")...)
		w.must(w.source.Compact(orders0))
		w.succeeds(drainAll)
		w.must(w.source.RecreateTopic("orders", 2))
		w.put(w.source, orders0, keyed("abbc")...)
		w.fails(verifyAll+" --json", `"equal":false`, "offset 1 of the source is missing before offset 1 of the target")
	})
}
