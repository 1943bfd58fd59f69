package records

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

type codec byte

const (
	plain codec = iota
	gzipCodec
	snappyCodec
	lz4Codec
	zstdCodec
)

var codecNames = [...]string{"plain", "gzip", "snappy", "LZ4", "zstd"}

const (
	minScratch = 256 << 10
	// maxWhole is the most that is decompressed in one piece.
	maxWhole       = 8 << 20
	maxKeptScratch = maxWhole + minScratch
)

var errLimit = errors.New("over the limit")

// inflater holds what is costly to set up. Codecs that do not state their
// output's size write to scratch, and the caller gets an exact copy.
type inflater struct {
	scratch []byte
	gzip    gunzipper
	zstd    *zstd.Decoder
}

// inflaters is shared so that memory follows the streams at work, not all streams.
var inflaters = sync.Pool{New: func() any { return new(inflater) }}

// decompress returns the content of src in new memory, or errLimit if it has
// more than limit bytes.
func decompress(c codec, src []byte, limit int) ([]byte, error) {
	switch c {
	case snappyCodec:
		return unsnappy(src, limit)
	case gzipCodec:
		return viaScratch((*inflater).gunzip, src, limit)
	case lz4Codec:
		return viaScratch((*inflater).unlz4, src, limit)
	default:
		return viaScratch((*inflater).unzstd, src, limit)
	}
}

// explain turns a codec's error into ErrTooLarge or ErrCorrupt.
func (c codec) explain(err error, limit int) error {
	if errors.Is(err, errLimit) || errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return fmt.Errorf("%w: a %s batch expands to more than fetch.decompressed.max.bytes (%d)", ErrTooLarge, codecNames[c], limit)
	}
	return corrupt("%s: %v", codecNames[c], err)
}

func viaScratch(fill func(*inflater, []byte, int) error, src []byte, limit int) (out []byte, err error) {
	f := inflaters.Get().(*inflater)
	f.scratch = slices.Grow(f.scratch[:0], minScratch)
	if err = fill(f, src, limit); err == nil && len(f.scratch) > limit {
		err = errLimit
	}
	if err == nil {
		out = bytes.Clone(f.scratch)
	}
	if cap(f.scratch) > maxKeptScratch {
		f.scratch = nil
	}
	inflaters.Put(f)
	return out, err
}

// grow doubles the scratch space, but not far beyond limit.
func (f *inflater) grow(limit int) {
	size := cap(f.scratch) + min(cap(f.scratch), max(limit-cap(f.scratch), 0)+minScratch)
	f.scratch = append(make([]byte, 0, size), f.scratch...)
}

// gunzipper reads gzip as Java does: member after member, and whatever follows
// the last one, such as the zeros of a producer's unused buffer, is ignored.
type gunzipper struct {
	source bytes.Reader
	member gzip.Reader
	ended  bool
}

func (g *gunzipper) reset(src []byte) error {
	g.source.Reset(src)
	g.ended = false
	return g.nextMember()
}

func (g *gunzipper) nextMember() error {
	err := g.member.Reset(&g.source)
	g.member.Multistream(false)
	return err
}

func (g *gunzipper) Read(p []byte) (int, error) {
	if g.ended {
		return 0, io.EOF
	}
	n, err := g.member.Read(p)
	if errors.Is(err, io.EOF) {
		g.ended, err = g.nextMember() != nil, nil
	}
	return n, err
}

func (f *inflater) gunzip(src []byte, limit int) error {
	defer f.gzip.source.Reset(nil)
	if err := f.gzip.reset(src); err != nil {
		return err
	}
	for len(f.scratch) <= limit {
		if len(f.scratch) == cap(f.scratch) {
			f.grow(limit)
		}
		n, err := f.gzip.Read(f.scratch[len(f.scratch):cap(f.scratch)])
		f.scratch = f.scratch[:len(f.scratch)+n]
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return errLimit
}

func (f *inflater) unzstd(src []byte, limit int) (err error) {
	if f.zstd == nil {
		// Without a stream to read, a decoder starts no goroutine.
		f.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true))
		if err != nil {
			return err
		}
	}
	var header zstd.Header
	if header.Decode(src) == nil && header.HasFCS && header.FrameContentSize > uint64(limit) {
		return errLimit
	}
	for {
		out, err := f.zstd.DecodeAll(src, f.scratch)
		if !errors.Is(err, zstd.ErrDecoderSizeExceeded) {
			if err == nil {
				f.scratch = out
			}
			return err
		}
		if cap(f.scratch) >= limit {
			return errLimit
		}
		f.grow(limit)
	}
}

func errCodec(c codec) error { return corrupt("unknown compression codec %d", c) }
