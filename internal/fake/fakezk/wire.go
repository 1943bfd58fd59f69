package fakezk

import (
	"encoding/binary"
	"fmt"
	"io"
)

// maxRequest is a real server's default jute.maxbuffer.
const maxRequest = 1<<20 - 1

// Operations.
const (
	opCreate       = 1
	opDelete       = 2
	opExists       = 3
	opGetData      = 4
	opSetData      = 5
	opGetACL       = 6
	opGetChildren  = 8
	opSync         = 9
	opPing         = 11
	opGetChildren2 = 12
	opCheck        = 13
	opMulti        = 14
	opSetAuth      = 100
	opSetWatches   = 101
	opClose        = -11
	opError        = -1
)

// code is the outcome of an operation.
type code int32

const (
	ok                      code = 0
	notAttempted            code = -2
	unimplemented           code = -6
	badArguments            code = -8
	noNode                  code = -101
	noAuth                  code = -102
	badVersion              code = -103
	noChildrenForEphemerals code = -108
	nodeExists              code = -110
	notEmpty                code = -111
)

type pathError struct {
	path string
	code code
}

func (e *pathError) Error() string {
	return fmt.Sprintf("znode %q: ZooKeeper error %d", e.path, e.code)
}

func readFrame(r io.Reader) (*decoder, error) {
	var head [4]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(head[:])
	if size > maxRequest {
		return nil, fmt.Errorf("request of %d bytes is too large", size)
	}
	d := &decoder{rest: make([]byte, size)}
	_, err := io.ReadFull(r, d.rest)
	return d, err
}

// decoder reads ZooKeeper's jute encoding. Past the end it gives zeros and
// sets short.
type decoder struct {
	rest  []byte
	short bool
}

func (d *decoder) take(n int) []byte {
	if n > len(d.rest) {
		d.rest, d.short = nil, true
		return make([]byte, 8)
	}
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) bool() bool     { return d.take(1)[0] != 0 }
func (d *decoder) int32() int32   { return int32(binary.BigEndian.Uint32(d.take(4))) }
func (d *decoder) int64() int64   { return int64(binary.BigEndian.Uint64(d.take(8))) }
func (d *decoder) string() string { return string(d.bytes()) }

func (d *decoder) bytes() []byte {
	n := d.int32()
	if n < 0 {
		return nil
	}
	return d.take(int(n))
}

func (d *decoder) strings() []string {
	var list []string
	for n := d.int32(); n > 0 && !d.short; n-- {
		list = append(list, d.string())
	}
	return list
}

// encoder writes the jute encoding.
type encoder []byte

func (e *encoder) int32(v int32)   { *e = binary.BigEndian.AppendUint32(*e, uint32(v)) }
func (e *encoder) int64(v int64)   { *e = binary.BigEndian.AppendUint64(*e, uint64(v)) }
func (e *encoder) string(v string) { e.int32(int32(len(v))); *e = append(*e, v...) }

func (e *encoder) bytes(v []byte) {
	if v == nil {
		e.int32(-1)
		return
	}
	e.string(string(v))
}

func (e *encoder) multiHeader(op int32, last bool, c code) {
	e.int32(op)
	if last {
		*e = append(*e, 1)
	} else {
		*e = append(*e, 0)
	}
	e.int32(int32(c))
}

func (e *encoder) stat(n *node) {
	e.int64(n.czxid)
	e.int64(n.mzxid)
	e.int64(n.ctime)
	e.int64(n.mtime)
	e.int32(n.version)
	e.int32(n.cversion)
	e.int32(0) // the ACL's version
	e.int64(n.owner)
	e.int32(int32(len(n.data)))
	e.int32(int32(len(n.children)))
	e.int64(n.pzxid)
}
