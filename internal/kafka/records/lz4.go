package records

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/pierrec/lz4/v4"
)

const (
	lz4Magic = 0x184d2204

	lz4Dictionary      = 0x01
	lz4ContentChecksum = 0x04
	lz4ContentSize     = 0x08
	lz4BlockChecksum   = 0x10
	lz4Independent     = 0x20

	lz4Stored   = 1 << 31 // in a block's length: not compressed
	lz4Window   = 64 << 10
	lz4MaxRatio = 255
)

// unlz4 reads an LZ4 frame. It passes over the frame's own checksums: Kafka
// before 0.10 computes the header's wrongly, which LZ4 libraries refuse, and
// the message's CRC has already covered every byte of the frame.
func (f *inflater) unlz4(src []byte, limit int) error {
	if len(src) < 7 || binary.LittleEndian.Uint32(src) != lz4Magic {
		return errors.New("not a frame")
	}
	flags, sizeCode := src[4], src[5]>>4&7
	if flags>>6 != 1 || flags&lz4Dictionary != 0 || sizeCode < 4 {
		return errors.New("unsupported frame header")
	}
	maxBlock := 1 << (8 + 2*sizeCode)
	at := 7
	if flags&lz4ContentSize != 0 {
		at += 8
	}
	for len(f.scratch) <= limit {
		if len(src)-at < 4 {
			return io.ErrUnexpectedEOF
		}
		word := binary.LittleEndian.Uint32(src[at:])
		size := int(word &^ lz4Stored)
		at += 4
		if word == 0 {
			if flags&lz4ContentChecksum != 0 {
				at += 4
			}
			if at != len(src) {
				return errors.New("the frame does not end with the message")
			}
			return nil
		}
		if size > len(src)-at || size > maxBlock {
			return errors.New("a block claims an impossible size")
		}
		block := src[at : at+size]
		if word&lz4Stored != 0 {
			f.scratch = append(f.scratch, block...)
		} else if err := f.unlz4Block(block, min(maxBlock, size*lz4MaxRatio), flags, limit); err != nil {
			return err
		}
		at += size
		if flags&lz4BlockChecksum != 0 {
			at += 4
		}
	}
	return errLimit
}

// unlz4Block appends a block that expands to at most room bytes.
func (f *inflater) unlz4Block(block []byte, room int, flags byte, limit int) error {
	used := len(f.scratch)
	for cap(f.scratch)-used < room {
		f.grow(limit)
	}
	var history []byte
	if flags&lz4Independent == 0 {
		history = f.scratch[max(used-lz4Window, 0):]
	}
	n, err := lz4.UncompressBlockWithDict(block, f.scratch[used:used+room], history)
	if err != nil {
		return err
	}
	f.scratch = f.scratch[:used+n]
	return nil
}
