package realcluster

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

// HostOptions describes a Host.
type HostOptions struct {
	// Version picks the client: the ZooKeeper-backed high-level consumer up to
	// 1.1.1, the modern KafkaConsumer from 2.8.2. The default is 0.8.2.1.
	Version Version
	JVM     JVM
	// OnMessage, if set, gets each message, one at a time, and Messages stays empty.
	OnMessage func(Message)
}

// Member describes one connector of a Host. Give it one kind of subscription.
type Member struct {
	Name string
	// Properties are the consumer's own, passed as they are: group.id, and
	// zookeeper.connect or bootstrap.servers, are needed.
	Properties map[string]string
	Topics     []string
	Whitelist  string
	Blacklist  string // not for the modern consumer
	// Streams is the number per topic, or in all for a pattern; 0 means 1. For
	// the modern consumer it is the number of consumers.
	Streams int
	// Delay is how long the handler takes. A message is reported after it.
	Delay time.Duration
	// Limit, if positive, is how many messages the member takes. It then stays
	// in the group, idle.
	Limit int
}

// Host is a JVM that runs Kafka's own consumers on request. Its methods may be
// called from any goroutine.
type Host struct {
	jvm       server
	onMessage func(Message)
	stdin     io.WriteCloser
	drained   chan struct{} // closed when the JVM's output has ended

	mu       sync.Mutex
	lastCall int
	calls    map[string]chan reply
	messages []Message
	assigned map[string]map[int][]kafka.TopicPartition // by member and stream
	failures []error
}

type reply struct {
	at  time.Time
	err error
}

// StartHost returns a running JVM that has no members yet.
func StartHost(ctx context.Context, opts HostOptions) (*Host, error) {
	tool := driver(cmp.Or(opts.Version, Kafka08), "Host")
	tool.JVM = opts.JVM
	if !opts.JVM.Fair { // logging stays out of a benchmark's figures
		tool.LogLevel = "INFO"
	}
	cmd, err := tool.Command(ctx)
	if err != nil {
		return nil, err
	}
	h := &Host{
		onMessage: opts.OnMessage, drained: make(chan struct{}),
		calls: map[string]chan reply{}, assigned: map[string]map[int][]kafka.TopicPartition{},
	}
	h.jvm.name = "the JVM consumer " + string(tool.Version)
	if h.stdin, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	// Not StdoutPipe: Wait would close it before the last lines are read.
	output, stdout, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	go h.read(output)
	cmd.Stdout = stdout
	if h.jvm.dir, err = tempDir("consumer"); err == nil {
		err = h.jvm.launch(cmd)
	}
	_ = stdout.Close()
	if err == nil {
		err = h.Commit(ctx) // of nobody: it answers once the JVM is up
	}
	if err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

// NewHost starts a Host that ends with the test.
func NewHost(tb testing.TB, opts HostOptions) *Host {
	tb.Helper()
	return own(tb, func() (*Host, error) { return StartHost(tb.Context(), opts) })
}

// Start is Release without the time.
func (h *Host) Start(ctx context.Context, members ...Member) error {
	_, err := h.Release(ctx, members...)
	return err
}

// Release starts members together from a barrier, and returns the time at which
// it opened. It waits until each has its streams, which for the high-level
// consumer includes a first rebalance. A member that fails is shut down.
func (h *Host) Release(ctx context.Context, members ...Member) (time.Time, error) {
	definitions := make([][]string, len(members))
	names := make([]string, len(members))
	for i, m := range members {
		var err error
		if definitions[i], err = m.definition(); err != nil {
			return time.Time{}, err
		}
		names[i] = m.Name
	}
	for _, definition := range definitions {
		if _, err := h.call(ctx, "define", definition); err != nil {
			return time.Time{}, err
		}
	}
	return h.call(ctx, "start", names)
}

func (m Member) definition() ([]string, error) {
	if m.Name == "" || m.Name != url.QueryEscape(m.Name) {
		return nil, fmt.Errorf("member name %q is not a plain word", m.Name)
	}
	fields := []string{m.Name}
	for kind, what := range map[string]string{"topics": strings.Join(m.Topics, ","), "whitelist": m.Whitelist, "blacklist": m.Blacklist} {
		if what != "" {
			fields = append(fields, kind, what)
		}
	}
	if len(fields) != 3 {
		return nil, fmt.Errorf("member %s needs exactly one of Topics, Whitelist and Blacklist", m.Name)
	}
	fields = append(fields, strconv.Itoa(max(m.Streams, 1)), fmt.Sprint(m.Delay.Microseconds()), strconv.Itoa(cmp.Or(m.Limit, math.MaxInt)))
	for key, value := range m.Properties {
		fields = append(fields, key, value)
	}
	return fields, nil
}

// Commit makes the named members commit what they have taken.
func (h *Host) Commit(ctx context.Context, names ...string) error {
	_, err := h.call(ctx, "commit", names)
	return err
}

// Shutdown shuts the named members down cleanly. When it returns, all their
// messages have been reported and their names are free.
func (h *Host) Shutdown(ctx context.Context, names ...string) error {
	_, err := h.call(ctx, "shutdown", names)
	return err
}

func (h *Host) call(ctx context.Context, verb string, args []string) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	answer := make(chan reply, 1)
	h.mu.Lock()
	h.lastCall++
	id := strconv.Itoa(h.lastCall)
	h.calls[id] = answer
	h.mu.Unlock()

	line := id + " " + verb
	for _, arg := range args {
		line += " " + url.QueryEscape(arg)
	}
	_, _ = io.WriteString(h.stdin, line+"\n") // fails only if the JVM is gone, which drained shows
	var r reply
	select {
	case r = <-answer:
	case <-h.drained:
		r.err = fmt.Errorf("%w\n%s", errExited, h.LogTails())
	case <-ctx.Done():
		r.err = ctx.Err()
	}
	if r.err != nil {
		return time.Time{}, fmt.Errorf("%s: %s: %w", h.jvm.name, verb, r.err)
	}
	return r.at, nil
}

func (h *Host) read(output io.ReadCloser) {
	defer close(h.drained)
	defer output.Close()
	lines := bufio.NewReader(output)
	for {
		line, err := lines.ReadString('\n')
		if err != nil {
			return
		}
		if err := h.receive(strings.Split(strings.TrimSuffix(line, "\n"), " ")); err != nil {
			h.fail(fmt.Errorf("unreadable line %q: %w", line, err))
		}
	}
}

// Signal sends the JVM a signal, such as SIGSTOP or SIGCONT.
func (h *Host) Signal(sig os.Signal) error { return h.jvm.Signal(sig) }

// Kill ends the JVM as kill -9 does. Its messages and log remain.
func (h *Host) Kill() {
	h.jvm.Kill()
	<-h.drained
}

// Log returns all that the consumers have logged.
func (h *Host) Log() string { return h.jvm.Log() }

// LogTails returns the end of the log.
func (h *Host) LogTails() string { return h.jvm.logTail() }

// Close kills the JVM and removes its log. It may be called twice.
func (h *Host) Close() {
	h.Kill()
	_ = os.RemoveAll(h.jvm.dir)
}
