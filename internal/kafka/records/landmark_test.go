package records_test

import (
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	rt "github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
)

func TestCompareTellsCompactionFromReplacement(t *testing.T) {
	plain, set, batch := rt.Format{}, rt.Format{Codec: rt.Gzip}, rt.Format{Magic: 2, LeaderEpoch: 3}
	write := func(f rt.Format, first int64, values ...string) []byte {
		return f.Append(nil, rt.Values(first, values...)...)
	}
	keyed := func(first int64, values ...string) []byte {
		recs := rt.Values(first, values...)
		for i := range recs {
			recs[i].Key = []byte("k")
		}
		return set.Append(nil, recs...)
	}
	for _, c := range []struct {
		name      string
		read, now []byte
		want      records.Match
	}{
		{"the same message", write(plain, 5, "a"), write(plain, 5, "a", "b"), records.Same},
		{"another message", write(plain, 5, "a"), write(plain, 5, "b"), records.Different},
		{"a message compacted away", write(plain, 5, "a"), write(plain, 7, "b"), records.Unknown},
		{"nothing", write(plain, 5, "a"), nil, records.Incomplete},
		{"another format", write(batch, 5, "a"), write(plain, 5, "a"), records.Unknown},

		{"the same set", write(set, 4, "a", "b"), write(set, 4, "a", "b"), records.Same},
		{"a set without keys", write(set, 4, "a", "b"), write(set, 5, "c"), records.Different},
		{"a set across the offset", keyed(4, "a", "b"), keyed(5, "c", "d"), records.Different},
		{"a larger set", keyed(5, "a"), keyed(4, "c", "d"), records.Different},
		{"a compacted set", keyed(4, "a", "b"), keyed(5, "b"), records.Unknown},
		{"a set compacted away", keyed(4, "a", "b"), keyed(6, "c", "d"), records.Unknown},
		{"half a set", keyed(4, "a", "b"), keyed(5, "c", "d")[:40], records.Incomplete},

		{"the header of the same batch", write(batch, 4, "a", "b"), write(batch, 4, "a", "b")[:61], records.Same},
		{"another batch", write(batch, 4, "a", "b"), write(batch, 4, "a", "c"), records.Different},
		{"other bounds", write(batch, 4, "a", "b"), write(batch, 5, "b", "c"), records.Different},
		{"another epoch", write(batch, 4, "a"), write(rt.Format{Magic: 2, LeaderEpoch: 4}, 4, "a"), records.Different},
		{"a compacted batch", write(batch, 4, "a", "b"), write(rt.Format{Magic: 2, LeaderEpoch: 3, Compacted: 1}, 4, "a"), records.Unknown},
		{"a batch compacted away", write(batch, 4, "a", "b"), write(batch, 6, "c"), records.Unknown},
	} {
		if got := records.Compare(records.Describe(c.read), c.now); got != c.want {
			t.Errorf("%s: got %d, want %d", c.name, got, c.want)
		}
	}
}
