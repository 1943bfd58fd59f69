package recordstest

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/bits"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Codec is a compression codec together with its framing.
type Codec int

// The codecs. Kafka allows Zstd in format 2 only.
const (
	None         Codec = iota
	Gzip               // one gzip member
	Snappy             // one bare block
	SnappyXerial       // the JVM's framing
	LZ4                // a standard frame
	LZ4Legacy          // with the wrong header checksum of Kafka before 0.10
	Zstd               // one frame that does not state its size, like the JVM's
)

// Codecs lists them all.
func Codecs() []Codec { return []Codec{None, Gzip, Snappy, SnappyXerial, LZ4, LZ4Legacy, Zstd} }

// String returns the codec's name.
func (c Codec) String() string {
	return [...]string{"none", "gzip", "snappy", "snappy-xerial", "lz4", "lz4-legacy", "zstd"}[c]
}

// id is the number in a message's attributes.
func (c Codec) id() byte { return [...]byte{0, 1, 2, 2, 3, 3, 4}[c] }

// Compress returns data as the codec writes it.
func (c Codec) Compress(data []byte) []byte {
	var out bytes.Buffer
	switch c {
	case None:
		return data
	case Snappy:
		return snappy.Encode(nil, data)
	case SnappyXerial:
		framed := []byte("\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01")
		for part := range slices.Chunk(data, 32<<10) {
			block := snappy.Encode(nil, part)
			framed = append(binary.BigEndian.AppendUint32(framed, uint32(len(block))), block...)
		}
		return framed
	case Gzip:
		writeAll(gzip.NewWriter(&out), data)
	case LZ4, LZ4Legacy:
		w := lz4.NewWriter(&out)
		must(w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)))
		writeAll(w, data)
		if frame := out.Bytes(); c == LZ4Legacy {
			frame[6] = byte(shortXXH32(frame[:6]) >> 8) // wrongly covers the magic
		}
	case Zstd:
		w, err := zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(128<<10),
			zstd.WithEncoderLevel(zstd.SpeedFastest))
		must(err)
		_, err = w.Write(data)
		must(err)
		must(w.Flush())
		must(w.Close())
	}
	return out.Bytes()
}

func writeAll(w io.WriteCloser, data []byte) {
	_, err := w.Write(data)
	must(err)
	must(w.Close())
}

// must is for calls that cannot fail: constant options, and writes to memory.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// shortXXH32 is the xxHash32 of fewer than 16 bytes, with seed 0.
func shortXXH32(b []byte) uint32 {
	const p1, p2, p3, p4, p5 = 2654435761, 2246822519, 3266489917, 668265263, 374761393
	h := p5 + uint32(len(b))
	for ; len(b) >= 4; b = b[4:] {
		h = bits.RotateLeft32(h+binary.LittleEndian.Uint32(b)*p3, 17) * p4
	}
	for _, c := range b {
		h = bits.RotateLeft32(h+uint32(c)*p5, 11) * p1
	}
	h = (h ^ h>>15) * p2
	h = (h ^ h>>13) * p3
	return h ^ h>>16
}
