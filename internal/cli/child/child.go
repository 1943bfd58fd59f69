// Package child has a command in any language handle messages: it gets a line of
// JSON for each on its standard input, and answers on its standard output.
package child

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/stream"
)

// Options describe the command.
type Options struct {
	Args   []string
	Stderr io.Writer
	// Timeout is how long it may leave a message unanswered, apart from the time
	// that it spends on earlier ones.
	Timeout time.Duration
	// Warn hears of trouble that a restart may mend.
	Warn func(error)
}

// maxStarts is how often in a row the command may fail without answering anything.
const maxStarts = 5

// Command keeps one process of the command running.
type Command struct {
	opts     Options
	stopping <-chan struct{} // closed when the context of Start ends
	ended    chan struct{}   // closed when no process is left or will be started
	err      error           // set before that
	quit     context.CancelFunc

	mu      sync.Mutex
	current *process
}

// Start starts the command, and again whenever it fails, until ctx ends. If it
// keeps failing, Start calls giveUp before any call of Handle fails for that reason.
func Start(ctx context.Context, opts Options, giveUp func()) (*Command, error) {
	c := &Command{opts: opts, stopping: ctx.Done(), ended: make(chan struct{})}
	closing, quit := context.WithCancel(context.Background())
	first, err := startProcess(closing, opts)
	if err != nil {
		quit()
		return nil, c.name(err)
	}
	c.current, c.quit = first, quit
	go func() {
		defer close(c.ended)
		if c.err = c.supervise(ctx, closing); c.err != nil {
			giveUp()
		}
	}()
	return c, nil
}

func (c *Command) name(err error) error {
	name, _, cut := strings.Cut(strings.Join(c.opts.Args, " "), "\n")
	if runes := []rune(name); cut || len(runes) > 80 {
		name = string(runes[:min(len(runes), 80)]) + "…"
	}
	return fmt.Errorf("the command `%s` %w", name, err)
}

func (c *Command) supervise(ctx, closing context.Context) error {
	pause := retry.Backoff{Min: 100 * time.Millisecond, Max: 2 * time.Second}
	for p, starts := c.current, 1; ; starts++ {
		useful, err := p.wait(func(err error) { c.opts.Warn(c.name(err)) })
		if useful {
			starts = 0
			pause.Reset()
		}
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			c.opts.Warn(c.name(err))
			return nil //nolint:nilerr // the signal that ends us may have reached it too
		case starts == maxStarts:
			return c.name(fmt.Errorf("%w; it has failed %d times in a row without finishing a message, and nothing that it left is committed", err, starts))
		}
		c.opts.Warn(c.name(fmt.Errorf("%w; it is started again, and gets what it has not answered", err)))
		if !pause.Wait(ctx) {
			return nil
		}
		next, err := startProcess(closing, c.opts)
		if err != nil {
			return c.name(err)
		}
		c.mu.Lock()
		c.current = next
		c.mu.Unlock()
		close(p.replaced)
		p = next
	}
}

var errEnded = errors.New("the command is not running")

// Handle gives the command a message, and returns its answer. The failure of a
// process is not the message's: the next process gets it.
//
// A message cannot be taken back from a process. So the end of ctx ends the wait
// only when the command is being stopped. Otherwise its key could be sent again,
// and its place be given to another message, while the process still works on it.
func (c *Command) Handle(ctx context.Context, m stream.Message) error {
	for {
		c.mu.Lock()
		p := c.current
		c.mu.Unlock()
		answer := p.ask(&m)
		select {
		case err := <-answer:
			return err
		case <-p.replaced:
		case <-c.ended:
		case <-ctx.Done():
			select {
			case <-answer:
			case <-p.replaced:
			case <-c.ended:
			case <-c.stopping:
			}
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		select {
		case err := <-answer: // it came just before the end
			return err
		case <-c.ended:
			return errEnded
		default:
		}
	}
}

// Close ends the command's input, waits for it to exit, and returns why it was
// given up, if it was. The context of Start must have ended.
func (c *Command) Close() error {
	c.quit()
	<-c.ended
	return c.err
}
