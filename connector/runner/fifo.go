package runner

import "slices"

// fifo is a queue that reuses its memory. The zero value is empty.
type fifo[T any] struct {
	items []T
	head  int
}

func (f *fifo[T]) len() int  { return len(f.items) - f.head }
func (f *fifo[T]) all() []T  { return f.items[f.head:] }
func (f *fifo[T]) first() *T { return &f.items[f.head] }

func (f *fifo[T]) push(item T) {
	if len(f.items) == cap(f.items) && f.head >= f.len() {
		f.items, f.head = slices.Delete(f.items, 0, f.head), 0
	}
	f.items = append(f.items, item)
}

func (f *fifo[T]) pop() (item T) {
	item, f.items[f.head] = f.items[f.head], item
	f.head++
	return item
}

// keep drops all but the first n items.
func (f *fifo[T]) keep(n int) { f.items = slices.Delete(f.items, f.head+n, len(f.items)) }
