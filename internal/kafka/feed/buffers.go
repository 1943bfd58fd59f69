package feed

import "sync"

// poison fills a buffer that has come back. A run of it is not valid UTF-8.
const poison = 0xDB

// Buffers lends memory for chunks, which the queue gives back once all their
// messages are done. It is safe for concurrent use. A nil Buffers lends nothing.
type Buffers struct {
	size     int
	poisoned bool
	pool     sync.Pool
}

// NewBuffers returns a pool for fetches of size bytes. If poisoned, it overwrites
// what comes back and never lends it again, so that a value which was kept too
// long is always wrong, and not only under load.
func NewBuffers(size int, poisoned bool) *Buffers { return &Buffers{size: size, poisoned: poisoned} }

// Get returns n bytes of any content. If they are lent, loan is what to Put back.
// A chunk that would leave most of a buffer empty gets memory of its own.
func (b *Buffers) Get(n int) (data []byte, loan *[]byte) {
	switch {
	case b != nil && b.poisoned:
		return lend(n, n)
	case b == nil || n > b.size || n <= b.size/2:
		return make([]byte, n), nil
	}
	if loan, found := b.pool.Get().(*[]byte); found {
		return (*loan)[:n], loan
	}
	return lend(n, b.size)
}

func lend(n, size int) ([]byte, *[]byte) {
	buffer := make([]byte, size)
	return buffer[:n], &buffer
}

// Put takes back a loan, into which nothing may point any more.
func (b *Buffers) Put(loan *[]byte) {
	if !b.poisoned {
		b.pool.Put(loan)
		return
	}
	for i := range *loan {
		(*loan)[i] = poison
	}
}
