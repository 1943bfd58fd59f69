package stream_test

import (
	"errors"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records/recordstest"
	"github.com/zkconsumer/zkconsumer/stream"
)

func TestDecoderErrorBelongsToItsMessage(t *testing.T) {
	r := newRig(t)
	r.own(0, 0)
	r.sink(0).Push(feed.Chunk{Data: recordstest.Format{}.Append(nil, recordstest.Values(0, "1", "two", "3")...), Next: 3})
	never := func([]byte) (string, error) { return "", errors.New("a null key was decoded") }
	sum := 0
	for m, err := range stream.Decode(r.Messages(t.Context()), never, stream.JSON[int]) {
		failure, failed := errors.AsType[*stream.Error](err)
		if failed != (m.Offset == 1) || failed && (failure.Offset != 1 || string(m.Message.Value) != "two") {
			t.Errorf("offset %d gave %v", m.Offset, err)
		}
		if sum += m.Value; m.Offset == 2 {
			break
		}
	}
	if sum != 4 {
		t.Errorf("the values add up to %d", sum)
	}
}

func TestBytesAndStringKeepInvalidUTF8(t *testing.T) {
	const text = "th\u00e9\xff"
	if data, err := stream.Bytes([]byte(text)); string(data) != text || err != nil {
		t.Errorf("Bytes gave %q, %v", data, err)
	}
	if s, err := stream.String([]byte(text)); s != text || err != nil {
		t.Errorf("String gave %q, %v", s, err)
	}
}

func TestIntegerDecoders(t *testing.T) {
	if n, err := stream.Int32([]byte{0xff, 0xff, 0xff, 0xfe}); n != -2 || err != nil {
		t.Errorf("Int32 gave %d, %v", n, err)
	}
	if n, err := stream.Int64([]byte{0, 0, 0, 1, 0, 0, 0, 2}); n != 1<<32+2 || err != nil {
		t.Errorf("Int64 gave %d, %v", n, err)
	}
	_, short := stream.Int64(make([]byte, 4))
	_, long := stream.Int32(make([]byte, 8))
	if short == nil || long == nil {
		t.Errorf("wrong lengths gave %v and %v", short, long)
	}
}
