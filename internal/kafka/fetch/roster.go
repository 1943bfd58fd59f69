package fetch

import "iter"

// roster is a map whose order depends only on what was done to it, so that the
// same events always make the scheduler do the same. The zero value is empty.
type roster[K comparable, V any] struct {
	index   map[K]int
	entries []rosterEntry[K, V]
}

type rosterEntry[K, V any] struct {
	key   K
	value V
}

func (r *roster[K, V]) len() int { return len(r.entries) }

// get returns the zero value for a key that is absent.
func (r *roster[K, V]) get(key K) (value V) {
	if i, found := r.index[key]; found {
		return r.entries[i].value
	}
	return value
}

// add takes a key that is absent.
func (r *roster[K, V]) add(key K, value V) {
	if r.index == nil {
		r.index = map[K]int{}
	}
	r.index[key], r.entries = len(r.entries), append(r.entries, rosterEntry[K, V]{key, value})
}

// remove takes a key that is present.
func (r *roster[K, V]) remove(key K) {
	i, last := r.index[key], len(r.entries)-1
	r.entries[i], r.index[r.entries[last].key] = r.entries[last], i
	r.entries[last] = rosterEntry[K, V]{}
	r.entries = r.entries[:last]
	delete(r.index, key)
}

// all lets the loop remove the present value, and add others.
func (r *roster[K, V]) all() iter.Seq[V] {
	return func(yield func(V) bool) {
		for i := len(r.entries) - 1; i >= 0; i-- {
			if !yield(r.entries[i].value) {
				return
			}
		}
	}
}
