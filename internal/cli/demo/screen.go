package demo

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

// plainEvery is how often plain output repeats the lag if no owner changes.
const plainEvery = time.Second

// screen prints events as lines. When live, it keeps a table below them;
// otherwise views become lines too.
type screen struct {
	out     io.Writer
	live    bool
	started time.Time

	mu      sync.Mutex
	last    view     // the latest one shown
	table   []string // what is on the terminal now
	failure error    // of the first write that failed
}

func newScreen(out io.Writer, live bool) *screen {
	return &screen{out: out, live: live, started: time.Now()}
}

func (s *screen) event(format string, args ...any) {
	s.aside(func() { s.write(s.stamped(fmt.Sprintf(format, args...))) })
}

func (s *screen) printf(format string, args ...any) {
	s.aside(func() { s.write(fmt.Sprintf(format, args...)) })
}

// aside takes the table away while fn writes lines that stay.
func (s *screen) aside(fn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.write(s.erase())
	fn()
	s.write(s.draw())
}

func (s *screen) show(v view, t totals) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case v.taken.Before(s.last.taken):
		return
	case s.live:
		text := s.erase()
		if v.owners() != s.last.owners() && v.shares()[""] == nil {
			text += s.stamped("  " + v.owners())
		}
		s.table = v.table(t)
		s.write(text + s.draw())
	case v.owners() != s.last.owners() || v.taken.Sub(s.last.taken) >= plainEvery || v.lag() == 0 && s.last.lag() > 0:
		s.write(s.stamped(fmt.Sprintf("  lag %-4d  %s", v.lag(), v.owners())))
	default:
		return
	}
	s.last = v
}

// finish leaves the table's rows on the terminal, without the running count.
func (s *screen) finish() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.table) == 0 {
		s.write("\n")
		return
	}
	erase := s.erase()
	s.table = s.table[:len(s.table)-1]
	s.write(erase + s.draw())
	s.table = nil
}

func (s *screen) err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure
}

func (s *screen) stamped(text string) string {
	return fmt.Sprintf("%5.1fs  %s\n", time.Since(s.started).Seconds(), text)
}

// erase moves up over the table and clears from there down.
func (s *screen) erase() string {
	if len(s.table) == 0 {
		return ""
	}
	return fmt.Sprintf("\r\x1b[%dA\x1b[J", len(s.table))
}

// draw turns wrapping off meanwhile, so that a line is one row however narrow
// the terminal.
func (s *screen) draw() string {
	if len(s.table) == 0 {
		return ""
	}
	return "\x1b[?7l" + strings.Join(s.table, "\n") + "\n\x1b[?7h"
}

func (s *screen) write(text string) {
	if text != "" && s.failure == nil {
		_, s.failure = io.WriteString(s.out, text)
	}
}
