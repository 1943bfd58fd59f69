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
	err := snappyBlocks(src, func(block []byte) error {
		n, err := snappy.DecodedLen(block)
		switch {
		case err != nil:
			return err
		case n/maxSnappyRatio > len(block):
			return errors.New("a block claims an impossible size")
		case n > limit-size:
			return errLimit
		}
		size += n
		return nil
	})
	if err != nil {
		return nil, err
	}
	out := make([]byte, size)
	free := out
	err = snappyBlocks(src, func(block []byte) error {
		decoded, err := snappy.Decode(free, block)
		free = free[len(decoded):]
		return err
	})
	return out, err
}

func snappyBlocks(src []byte, visit func(block []byte) error) error {
	if !bytes.HasPrefix(src, xerialMagic) {
		return visit(src)
	}
	for len(src) > 0 {
		// The header may come again: streams can be joined.
		if len(src) >= xerialHeaderSize && bytes.HasPrefix(src, xerialMagic) {
			src = src[xerialHeaderSize:]
			continue
		}
		block, end := messageField(src, 0)
		if block == nil {
			return io.ErrUnexpectedEOF
		}
		if err := visit(block); err != nil {
			return err
		}
		src = src[end:]
	}
	return nil
}
