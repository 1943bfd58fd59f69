package records

import (
	"errors"
	"io"

	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
)

// ReadProduced returns the records that a producer sent. Their offsets are
// whatever the producer wrote, so unlike a Reader it demands no order of them.
func ReadProduced(data []byte) ([]Record, error) { return appendProduced(nil, data, true) }

func appendProduced(all []Record, data []byte, outer bool) ([]Record, error) {
	for len(data) > 0 {
		size := EntrySize(data)
		if size < minEntrySize || size > int64(len(data)) {
			return nil, errLength(data)
		}
		var err error
		if all, err = appendProducedEntry(all, data[:size], outer); err != nil {
			return nil, err
		}
		data = data[size:]
	}
	return all, nil
}

func appendProducedEntry(all []Record, entry []byte, outer bool) ([]Record, error) {
	var r Reader
	var one [1]Record
	if entry[magicAt] == 2 {
		r.Reset(feed.Chunk{Data: entry})
		for {
			n, err := r.Read(one[:])
			all = append(all, one[:n]...)
			if errors.Is(err, io.EOF) {
				return all, nil
			} else if err != nil {
				return nil, err
			}
		}
	}
	if err := parseMessage(entry, &one[0]); err != nil {
		return nil, err
	}
	c := codec(entry[messageAttributesAt] & codecMask)
	if c == plain {
		return append(all, one[0]), nil
	}
	if c > zstdCodec {
		return nil, errCodec(c)
	}
	if !outer {
		return nil, corrupt("a compressed set inside a compressed set")
	}
	inner, err := decompress(c, one[0].Value, DefaultMaxDecompressed)
	if err != nil {
		return nil, c.explain(err, DefaultMaxDecompressed)
	}
	return appendProduced(all, inner, false)
}
