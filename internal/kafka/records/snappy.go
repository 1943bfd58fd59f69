package records

import (
	"bytes"
	"errors"
	"io"

	"github.com/klauspost/compress/snappy"
)

// The JVM's snappy library writes this magic and two version numbers, then
// blocks that each follow their length. Other clients write one bare block.
var xerialMagic = []byte("\x82SNAPPY\x00")

const (
	xerialHeaderSize = 16
	// maxSnappyRatio is above what the format can do: 64 bytes from 3.
	maxSnappyRatio = 32
)

func unsnappy(src []byte, limit int) ([]byte, error) {
	size := 0
	for blocks := openSnappy(src); blocks.more(); {
		_, n, err := blocks.next(limit - size)
		if err != nil {
			return nil, err
		}
		size += n
	}
	out := make([]byte, size)
	for blocks, free := openSnappy(src), out; blocks.more(); {
		block, n, _ := blocks.next(limit) // it passed above
		if _, err := snappy.Decode(free, block); err != nil {
			return nil, err
		}
		free = free[n:]
	}
	return out, nil
}

// snappyStream is the blocks that are left.
type snappyStream struct {
	src  []byte
	bare bool
}

func openSnappy(src []byte) snappyStream {
	return snappyStream{src: src, bare: !bytes.HasPrefix(src, xerialMagic)}
}

// more passes over headers, which come again where streams are joined. Like
// Java, it ignores a tail that is too short to be a length.
func (s *snappyStream) more() bool {
	for !s.bare && len(s.src) >= xerialHeaderSize && bytes.HasPrefix(s.src, xerialMagic) {
		s.src = s.src[xerialHeaderSize:]
	}
	return s.bare || len(s.src) >= 4
}

// next returns a block and the size of its content, which is at most limit.
func (s *snappyStream) next(limit int) (block []byte, size int, err error) {
	end := len(s.src)
	if block = s.src; !s.bare {
		if block, end = messageField(s.src, 0); block == nil {
			return nil, 0, io.ErrUnexpectedEOF
		}
	}
	s.src, s.bare = s.src[end:], false
	switch size, err = snappy.DecodedLen(block); {
	case err != nil:
	case size/maxSnappyRatio > len(block):
		err = errors.New("a block claims an impossible size")
	case size > limit:
		err = errLimit
	}
	return block, size, err
}

// snappyBlocks is lz4Blocks for snappy.
func snappyBlocks(src []byte, limit int) func() ([]byte, error) {
	blocks := openSnappy(src)
	var content []byte
	return func() ([]byte, error) {
		if !blocks.more() {
			return nil, io.EOF
		}
		block, _, err := blocks.next(limit)
		if err == nil {
			content, err = snappy.Decode(content[:cap(content)], block)
		}
		return content, err
	}
}
