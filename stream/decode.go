package stream

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
)

// Decoder turns a key or a value into a T. It is not called for null.
type Decoder[T any] func([]byte) (T, error)

// Decoded is a message with its key and value decoded. A null key or value
// gives the zero value; the raw bytes, in Message, tell it from a decoded zero.
type Decoded[K, V any] struct {
	Message
	Key   K
	Value V
}

// Decode decodes the messages of a loop. A decoder's error is yielded as an
// [*Error] together with the raw message, and the loop goes on with the next.
// That message becomes done like any other. If the decoder may succeed later, as
// when its schema registry is down, call [Message.PutBack] and pause.
func Decode[K, V any](messages iter.Seq2[Message, error], key Decoder[K], value Decoder[V]) iter.Seq2[Decoded[K, V], error] {
	return func(yield func(Decoded[K, V], error) bool) {
		if key == nil || value == nil {
			yield(Decoded[K, V]{}, errors.New("a decoder is nil: use stream.Bytes for what needs no decoding"))
			return
		}
		for m, err := range messages {
			d := Decoded[K, V]{Message: m}
			if err == nil {
				d.Key, err = decode(&m, "key", m.Key, key)
			}
			if err == nil {
				d.Value, err = decode(&m, "value", m.Value, value)
			}
			if !yield(d, err) {
				return
			}
		}
	}
}

func decode[T any](m *Message, part string, data []byte, decoder Decoder[T]) (v T, err error) {
	if data == nil {
		return v, nil
	}
	if v, err = decoder(data); err != nil {
		err = &Error{Topic: m.Topic, Partition: m.Partition, Offset: m.Offset, Err: fmt.Errorf("decode the %s: %w", part, err)}
	}
	return v, err
}

// Bytes is the JVM's DefaultDecoder: it returns its input.
func Bytes(data []byte) ([]byte, error) { return data, nil }

// String is the JVM's StringDecoder for UTF-8. Invalid bytes are kept as they are.
func String(data []byte) (string, error) { return string(data), nil }

// Int32 is the JVM's IntegerDecoder: four bytes, big-endian.
func Int32(data []byte) (int32, error) {
	if len(data) != 4 {
		return 0, fmt.Errorf("an int32 takes 4 bytes, not %d", len(data))
	}
	return int32(binary.BigEndian.Uint32(data)), nil
}

// Int64 is the JVM's LongDecoder: eight bytes, big-endian.
func Int64(data []byte) (int64, error) {
	if len(data) != 8 {
		return 0, fmt.Errorf("an int64 takes 8 bytes, not %d", len(data))
	}
	return int64(binary.BigEndian.Uint64(data)), nil
}

// JSON decodes with encoding/json.
func JSON[T any](data []byte) (T, error) {
	var v T
	err := json.Unmarshal(data, &v)
	return v, err
}
