package demo

import (
	"fmt"
	"sync"
)

// ledger follows each message by its value, which is unique.
type ledger struct {
	mu       sync.Mutex
	produced []string // acknowledged by a broker
	handled  map[string]int
}

func newLedger() *ledger { return &ledger{handled: map[string]int{}} }

func (l *ledger) produce(value string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.produced = append(l.produced, value)
}

func (l *ledger) handle(value string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.handled[value]++
}

// totals counts a message as lost until it has been handled.
type totals struct{ produced, handled, lost, repeated int }

func (l *ledger) totals() totals {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := totals{produced: len(l.produced)}
	for _, value := range l.produced {
		if l.handled[value] == 0 {
			t.lost++
		}
	}
	for _, times := range l.handled {
		t.handled += times
		t.repeated += times - 1
	}
	return t
}

func (t totals) String() string {
	return fmt.Sprintf("produced %d, handled %d, lost %d, repeated %d", t.produced, t.handled, t.lost, t.repeated)
}

func (t totals) err() error {
	if t.lost > 0 {
		return fmt.Errorf("%d of %d messages were never handled", t.lost, t.produced)
	}
	return nil
}
