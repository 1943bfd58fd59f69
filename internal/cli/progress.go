package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
)

// progress is one line on standard error that is drawn again and again. It shows
// only on a terminal, and only once the work has taken a moment.
type progress struct {
	out   io.Writer // nil without a terminal
	next  time.Time
	drawn bool
}

const progressPause = 200 * time.Millisecond

func newProgress(cmd *cobra.Command) *progress {
	p := &progress{next: time.Now().Add(progressPause)}
	if locked, ok := cmd.ErrOrStderr().(*lockedWriter); ok && redraws(locked.w) {
		p.out = locked
	}
	return p
}

func (p *progress) show(text string) {
	if p.out != nil {
		p.drawn, p.next = true, time.Now().Add(progressPause)
		_, _ = fmt.Fprint(p.out, "\r", text, "\x1b[K")
	}
}

// counter returns a function that shows how far one stage has come.
func (p *progress) counter(stage string) func(done, total int) {
	return func(done, total int) {
		if time.Now().After(p.next) {
			p.show(fmt.Sprintf("%s: %d of %d", stage, done, total))
		}
	}
}

func (p *progress) clear() {
	if p.drawn {
		p.show("")
		p.drawn = false
	}
}
