package child

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/cli/console"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/stream"
)

const (
	// exitWait is how long a process may take to exit after the end of its input.
	exitWait = 5 * time.Second
	// maxAnswer is the longest line that a process may write.
	maxAnswer = 1 << 20
	// slow is when a silent process is first reported.
	slow = 10 * time.Second
)

// process is one run of the command.
type process struct {
	timeout  time.Duration
	closing  context.Context
	cmd      *exec.Cmd
	stdin    io.WriteCloser
	stdout   *io.PipeReader
	exited   chan error
	written  retry.Signal
	replaced chan struct{} // closed when its successor has started

	mu       sync.Mutex
	input    []byte // not yet written
	lastID   int64
	pending  map[int64]question
	finished bool      // it has answered something
	since    time.Time // from when the oldest question's time counts
}

type question struct {
	place  string
	answer chan error
}

func startProcess(closing context.Context, opts Options) (*process, error) {
	p := &process{
		timeout: opts.Timeout, closing: closing, exited: make(chan error, 1), written: retry.NewSignal(),
		replaced: make(chan struct{}), pending: map[int64]question{},
	}
	reader, writer := io.Pipe()
	p.cmd = exec.Command(opts.Args[0], opts.Args[1:]...)
	p.stdout, p.cmd.Stdout, p.cmd.Stderr = reader, writer, opts.Stderr
	p.cmd.WaitDelay = time.Second // a child of its own may keep the pipes open
	isolate(p.cmd)
	var err error
	if p.stdin, err = p.cmd.StdinPipe(); err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot be started: %w", err)
	}
	go func() {
		err := p.cmd.Wait()
		writer.Close()
		p.exited <- err
	}()
	return p, nil
}

func (p *process) ask(m *stream.Message) <-chan error {
	q := question{fmt.Sprintf("offset %d of %v", m.Offset, m.TopicPartition()), make(chan error, 1)}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.pending) == 0 {
		p.since = time.Now()
	}
	p.lastID++
	p.pending[p.lastID], p.input = q, console.AppendJSON(p.input, p.lastID, m)
	p.written.Send()
	return q.answer
}

// wait serves the process until it is gone, and returns nil only if it was asked
// to go. It was useful if it answered anything, or lived long with nothing to answer.
func (p *process) wait(warn func(error)) (useful bool, err error) {
	began := time.Now()
	var pipes sync.WaitGroup
	writing, stopWriting := context.WithCancel(p.closing)
	pipes.Go(func() { p.write(writing) })
	read := make(chan error, 1)
	pipes.Go(func() { read <- p.read() })

	if err = p.watch(read, warn); err != nil {
		kill(p.cmd.Process)
	}
	p.stdout.Close()
	exit := <-p.exited
	kill(p.cmd.Process) // whatever it has left running must not work beside its successor
	stopWriting()
	pipes.Wait()

	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case err != nil:
	case exit != nil:
		err = fmt.Errorf("has ended: %w%s", exit, p.unanswered())
	case p.closing.Err() == nil:
		err = fmt.Errorf("has exited before the end of its input%s", p.unanswered())
	}
	return p.finished || len(p.pending) == 0 && time.Since(began) > slow, err
}

// watch returns nil once the process has exited, or else why it must be killed.
func (p *process) watch(read <-chan error, warn func(error)) error {
	const hint = " (does it flush its standard output after each answer?)"
	ticker := time.NewTicker(max(min(p.timeout/4, time.Second), time.Millisecond))
	defer ticker.Stop()
	var late <-chan time.Time
	for closing, warned := p.closing.Done(), (time.Time{}); ; {
		select {
		case err := <-read:
			return err
		case <-closing:
			closing, late = nil, time.After(exitWait)
		case <-late:
			return fmt.Errorf("was killed, since it did not exit within %v of the end of its input", exitWait)
		case <-ticker.C:
		}
		p.mu.Lock()
		since, unanswered := p.since, p.unanswered()
		p.mu.Unlock()
		switch waited := time.Since(since); {
		case unanswered == "":
		case waited >= p.timeout:
			return fmt.Errorf("was killed after %v (--answer-timeout)%s%s", p.timeout, unanswered, hint)
		case waited >= slow && !warned.Equal(since):
			warned = since
			warn(fmt.Errorf("has gone %v%s%s", slow, unanswered, hint))
		}
	}
}

func (p *process) oldest() int64 { return slices.Min(slices.Collect(maps.Keys(p.pending))) }

func (p *process) unanswered() string {
	if len(p.pending) == 0 {
		return ""
	}
	return " without an answer for " + p.pending[p.oldest()].place
}

func (p *process) write(ctx context.Context) {
	defer p.stdin.Close()
	var input []byte
	for p.written.Wait(ctx) {
		p.mu.Lock()
		input, p.input = p.input, input[:0]
		p.mu.Unlock()
		if _, err := p.stdin.Write(input); err != nil {
			return // it has exited, or will miss its answers
		}
	}
}

// read passes answers on until the process has exited, or has written nonsense.
func (p *process) read() error {
	lines := bufio.NewScanner(p.stdout)
	lines.Buffer(nil, maxAnswer)
	for lines.Scan() {
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		a, err := parseAnswer(line)
		if err == nil {
			err = p.settle(a)
		}
		if err != nil {
			return fmt.Errorf(`wrote %.200q, which is no answer (%w): it must write only {"id":N} or {"id":N,"error":"…"} to standard output, and all else to standard error`, line, err)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("wrote a line of more than %d bytes, which is no answer", maxAnswer)
	}
	return nil
}

func (p *process) settle(a answer) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	q, ok := p.pending[a.id]
	if !ok {
		return errors.New("no message with this id waits for one")
	}
	// Only the oldest's answer restarts the clock, so a forgotten message is noticed
	// while others flow, and one that waits its turn is not.
	if a.id == p.oldest() {
		p.since = time.Now()
	}
	delete(p.pending, a.id)
	p.finished = true
	q.answer <- a.err
	return nil
}
