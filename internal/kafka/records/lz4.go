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

// lz4Frame is the unread blocks of an LZ4 frame. It passes over the frame's own
// checksums: Kafka before 0.10 computes the header's wrongly, which LZ4
// libraries refuse, and the message's CRC has already covered every byte of the
// frame. Like Java, it ignores whatever follows the end mark.
type lz4Frame struct {
	src      []byte
	at       int
	flags    byte
	maxBlock int
}

func openLZ4(src []byte) (lz4Frame, error) {
	if len(src) < 7 || binary.LittleEndian.Uint32(src) != lz4Magic {
		return lz4Frame{}, errors.New("not a frame")
	}
	flags, sizeCode := src[4], src[5]>>4&7
	if flags>>6 != 1 || flags&lz4Dictionary != 0 || sizeCode < 4 {
		return lz4Frame{}, errors.New("unsupported frame header")
	}
	frame := lz4Frame{src: src, at: 7, flags: flags, maxBlock: 1 << (8 + 2*sizeCode)}
	if flags&lz4ContentSize != 0 {
		frame.at += 8
	}
	return frame, nil
}

// appendBlock appends the next block to f's scratch space, which must end with
// the 64 KiB that came before. It returns io.EOF at the end mark.
func (z *lz4Frame) appendBlock(f *inflater, limit int) error {
	if len(z.src)-z.at < 4 {
		return io.ErrUnexpectedEOF
	}
	word := binary.LittleEndian.Uint32(z.src[z.at:])
	if word == 0 {
		return io.EOF
	}
	size := int(word &^ lz4Stored)
	z.at += 4
	if size > len(z.src)-z.at || size > z.maxBlock {
		return errors.New("a block claims an impossible size")
	}
	block := z.src[z.at : z.at+size]
	z.at += size
	if z.flags&lz4BlockChecksum != 0 {
		z.at += 4
	}
	if word&lz4Stored != 0 {
		f.scratch = append(f.scratch, block...)
		return nil
	}
	return f.unlz4Block(block, min(z.maxBlock, size*lz4MaxRatio), z.flags, limit)
}

func (f *inflater) unlz4(src []byte, limit int) error {
	frame, err := openLZ4(src)
	for err == nil && len(f.scratch) <= limit {
		err = frame.appendBlock(f, limit)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// lz4Blocks returns a function that gives block after block, each valid until the next.
func lz4Blocks(src []byte) func() ([]byte, error) {
	frame, openErr := openLZ4(src)
	f := &inflater{scratch: make([]byte, 0, minScratch)}
	return func() ([]byte, error) {
		if openErr != nil {
			return nil, openErr
		}
		f.scratch = append(f.scratch[:0], f.scratch[max(len(f.scratch)-lz4Window, 0):]...)
		kept := len(f.scratch)
		err := frame.appendBlock(f, maxWhole)
		return f.scratch[kept:], err
	}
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
