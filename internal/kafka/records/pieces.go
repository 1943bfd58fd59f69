package records

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/klauspost/compress/zstd"
)

const (
	// pieceSize is the size of a piece, unless one message is larger.
	pieceSize = 1 << 20
	// headSize is enough of a message or record to tell its size.
	headSize = 12
)

var errCutOff = errors.New("the content does not end with a whole message")

// pieces decompresses a large batch a few whole messages at a time, so that
// memory follows the size of a message and not that of a batch.
type pieces struct {
	in        *bufio.Reader
	entrySize func(head []byte) int64 // negative if the head is malformed
	left      int64                   // bytes of content
	lastHead  [headSize]byte
}

// openPieces first decompresses all of src and keeps nothing. So a batch that is
// damaged or above limit gives no message, just as a small one, and the offset of
// the last message is known, from which format 1 counts.
func openPieces(c codec, src []byte, limit int, entrySize func([]byte) int64) (*pieces, error) {
	in, err := openStream(c, src, limit)
	if err != nil {
		return nil, err
	}
	p := &pieces{entrySize: entrySize}
	for {
		head, err := in.Peek(headSize)
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return nil, err
		case len(head) == 0:
			p.in, err = openStream(c, src, limit)
			return p, err
		}
		size := entrySize(head)
		if size < 0 {
			return nil, errCutOff
		}
		if p.left += size; p.left > int64(limit) {
			return nil, errLimit
		}
		copy(p.lastHead[:], head)
		if _, err := in.Discard(int(size)); err != nil {
			return nil, errors.Join(errCutOff, err)
		}
	}
}

// next returns whole messages in new memory, and none at the end.
func (p *pieces) next() (piece []byte, err error) {
	for p.left > 0 {
		head, _ := p.in.Peek(headSize) // the last record may be shorter
		size := p.entrySize(head)
		switch {
		case size < 0 || size > p.left:
			return nil, errCutOff
		case piece == nil:
			piece = make([]byte, 0, max(size, min(pieceSize, p.left)))
		case size > int64(cap(piece)-len(piece)):
			return piece, nil
		}
		at := len(piece)
		piece = piece[:at+int(size)]
		if _, err := io.ReadFull(p.in, piece[at:]); err != nil {
			return nil, err
		}
		p.left -= size
	}
	return piece, nil
}

func openStream(c codec, src []byte, limit int) (*bufio.Reader, error) {
	var in io.Reader
	var err error
	switch c {
	case gzipCodec:
		g := new(gunzipper)
		in, err = g, g.reset(src)
	case snappyCodec:
		in = &blockReader{next: snappyBlocks(src, limit)}
	case lz4Codec:
		in = &blockReader{next: lz4Blocks(src)}
	default:
		// With a concurrency of 1 it starts no goroutine, and needs no closing.
		in, err = zstd.NewReader(bytes.NewReader(src), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(uint64(limit)))
	}
	return bufio.NewReaderSize(in, 64<<10), err
}

// blockReader joins the blocks that next gives.
type blockReader struct {
	next  func() ([]byte, error)
	block []byte
}

func (b *blockReader) Read(p []byte) (int, error) {
	for len(b.block) == 0 {
		block, err := b.next()
		if err != nil {
			return 0, err
		}
		b.block = block
	}
	n := copy(p, b.block)
	b.block = b.block[n:]
	return n, nil
}
