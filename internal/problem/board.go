package problem

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// RepeatAfter is how often trouble that lasts is told again.
const RepeatAfter = 10 * time.Second

// Board lists what is wrong now. Each problem has a key that its owner chooses,
// such as "zookeeper/session". Methods never block and are safe for concurrent
// use; on a nil Board they do nothing.
type Board struct {
	tell func(Problem)

	mu     sync.Mutex
	listed map[string]*entry
}

type entry struct {
	Problem
	told time.Time
}

// NewBoard returns an empty Board. It calls tell, which must neither block nor
// call the Board, for each problem that the application should hear of.
func NewBoard(tell func(Problem)) *Board {
	return &Board{tell: tell, listed: map[string]*entry{}}
}

// Raise lists a problem until Clear, or brings a listed one up to date. Since
// defaults to now, and stays as it was first given. A nil Err clears the key.
func (b *Board) Raise(key string, p Problem) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.raise(key, p)
}

func (b *Board) raise(key string, p Problem) {
	e := b.listed[key]
	switch {
	case p.Err == nil:
		delete(b.listed, key)
	case e == nil:
		e = &entry{Problem: complete(p), told: time.Now()}
		b.listed[key] = e
		b.tell(e.Problem)
	default:
		p.Since = e.Since
		e.Problem = complete(p)
	}
}

// Clear takes a problem off the list, if it is there.
func (b *Board) Clear(key string) { b.Raise(key, Problem{}) }

// Replace makes problems the only ones whose keys begin with prefix, and puts
// the prefix before each of their keys. It suits an owner that works out all its
// trouble afresh; with no problems it clears them all.
func (b *Board) Replace(prefix string, problems map[string]Problem) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.listed, func(key string, _ *entry) bool {
		rest, owned := strings.CutPrefix(key, prefix)
		return owned && problems[rest].Err == nil
	})
	for _, key := range slices.Sorted(maps.Keys(problems)) {
		b.raise(prefix+key, problems[key])
	}
}

// Tell passes on something that has happened and is over. It is not listed.
func (b *Board) Tell(p Problem) {
	if b != nil {
		b.tell(complete(p))
	}
}

// Remind tells again of each problem that has lasted RepeatAfter since it was last told.
func (b *Board) Remind() {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	for _, e := range b.sorted() {
		if now.Sub(e.told) >= RepeatAfter {
			e.told = now
			b.tell(e.Problem)
		}
	}
}

// List returns what is wrong now, oldest first.
func (b *Board) List() []Problem {
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	var problems []Problem
	for _, e := range b.sorted() {
		problems = append(problems, complete(e.Problem))
	}
	return problems
}

// Count returns how many problems of a kind are listed.
func (b *Board) Count(kind Kind) (n int) {
	if b == nil {
		return 0
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.listed {
		if e.Kind == kind {
			n++
		}
	}
	return n
}

func (b *Board) sorted() []*entry {
	return slices.SortedFunc(maps.Values(b.listed), func(a, b *entry) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Error(), b.Error()))
	})
}

// complete fills in Since, and gives p a sorted list of partitions of its own.
func complete(p Problem) Problem {
	if p.Since.IsZero() {
		p.Since = time.Now()
	}
	p.Partitions = slices.SortedFunc(slices.Values(p.Partitions), kafka.Compare)
	return p
}
