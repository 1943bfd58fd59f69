package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	metrics "github.com/rcrowley/go-metrics"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/config"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/stream"
)

// groupPrefix begins the name of the mirrors' group, unless group.id gives one.
const groupPrefix = "zkconsumer-mirror-"

// problemTarget is the kind of problem that says the target takes no writes.
const problemTarget problem.Kind = "target"

// startPatience is how long a mirror tries to get ready for the first time. Later
// it keeps trying, because its settings have proved right.
const startPatience = time.Minute

// Options say what a Mirror copies, and how.
type Options struct {
	Filter stream.TopicFilter
	// Consumer has the properties of the connector that reads the source.
	Consumer config.Props
	// Streams read, and Writers write, side by side. Both must be at least 1.
	Streams, Writers int
	Codec            Codec
	// BatchBytes, if set, lowers the limit on a batch.
	BatchBytes int
	// ReplicationFactor is that of the topics created. Zero means 3, or as many
	// brokers as a smaller target has.
	ReplicationFactor int
	// UntilDrained ends Run when the target has caught up.
	UntilDrained bool
	// Note is told what the mirror does, and Report of trouble that it goes on
	// through. Any goroutine may call them.
	Note   func(string)
	Report func(error)
}

// Mirror is one process's part in copying topics. Only Run is for one goroutine.
type Mirror struct {
	// Metrics, if it is set before Run, receives the connector's metrics.
	Metrics metrics.Registry

	*Pair
	opts   Options
	group  string
	board  *problem.Board
	copied atomic.Int64
	member atomic.Pointer[member]
	// matched has the topics that were seen with equal partitions on both sides,
	// and the bytes that a batch may have there. One goroutine at a time uses it.
	matched map[string]int
}

// tag is in the member id of every mirror to this target, and in the name that
// their group has by default. Mirrors to two targets must not share partitions.
func (p *Pair) tag() string {
	return fmt.Sprintf("mirror-%08x", crc32.ChecksumIEEE([]byte(p.targetID)))
}

// mirrorsGroup returns the name of the mirrors' group, given group.id or "".
func (p *Pair) mirrorsGroup(id string) string { return cmp.Or(id, "zkconsumer-"+p.tag()) }

// NewMirror does no I/O.
func (p *Pair) NewMirror(opts Options) *Mirror {
	group, _ := opts.Consumer.Get("group.id")
	return &Mirror{
		Pair: p, opts: opts, group: p.mirrorsGroup(group), matched: map[string]int{},
		board: problem.NewBoard(func(p problem.Problem) { opts.Report(p.Err) }),
	}
}

// Run copies until ctx ends or, with UntilDrained, the target has caught up. It
// waits out outages, and returns an error for what only an operator can mend.
func (m *Mirror) Run(ctx context.Context) error {
	backoff := retry.Backoff{Min: 200 * time.Millisecond, Max: 10 * time.Second}
	err := m.checkGroup(ctx)
	for joined, start := false, time.Now(); err == nil; {
		var member *member
		if member, err = m.join(ctx); err == nil {
			joined = true
			err = member.work(ctx)
		}
		if err == nil || ctx.Err() != nil || isPermanent(err) || !joined && time.Since(start) > startPatience {
			break
		}
		m.opts.Report(err)
		if err = nil; !backoff.Wait(ctx) {
			break
		}
	}
	switch {
	case ctx.Err() == nil:
		return err
	case m.opts.UntilDrained:
		return fmt.Errorf("the target has not caught up: %w", ctx.Err())
	}
	return nil
}

// checkGroup refuses to share partitions with anyone who would not copy them to
// this target, and whose offsets a mirror would move.
func (m *Mirror) checkGroup(ctx context.Context) error {
	members, err := m.source.members(ctx, m.group)
	if err != nil {
		return err
	}
	_, named := m.opts.Consumer.Get("client.id")
	if m.source.settings.KafkaMembership && named { // then member ids have no tag
		return nil
	}
	if i := slices.IndexFunc(members, func(id string) bool { return !strings.Contains(id, m.tag()) }); i >= 0 {
		return fmt.Errorf("the group '%s' has the member %s, which is no mirror to this target: give the mirrors a group.id of their own", m.group, members[i])
	}
	return nil
}

// config returns the connector's configuration: defaults, then the user's
// properties, then what copying depends on.
func (m *Mirror) config() (*connector.Config, error) {
	props := config.Props{}.With("ack.max.pending", strconv.Itoa(maxInHand/messageOverhead))
	props = props.With("auto.commit.interval.ms", "1000")
	// A queue whose size is given does not grow, and the writers set the pace anyway.
	props = props.With("queued.max.message.chunks", "3")
	// A message is acked only after its last use.
	props = props.With("message.buffers", "borrowed")
	host, _ := os.Hostname()
	id, _ := m.opts.Consumer.Get("consumer.id")
	if m.source.settings.KafkaMembership {
		// A standby should not wait 45 s for a mirror that has died.
		props = props.With("client.id", m.tag()).With("session.timeout.ms", "10000")
	}
	for key, value := range m.opts.Consumer.AsCode(m.source.settings.KafkaMembership) {
		if _, ours := overruled[key]; !ours {
			props = props.With(key, value)
		}
	}
	if !m.source.settings.KafkaMembership {
		props = props.With("consumer.id", m.tag()+"-"+cmp.Or(id, fmt.Sprintf("%s-%08x", host, rand.Uint32())))
	}
	cfg := &connector.Config{Metrics: m.Metrics, Dial: m.source.settings.Dial}
	for key, value := range props.With("group.id", m.group).With("ack.mode", "manual").With("auto.offset.reset", "earliest").All() {
		if err := cfg.Set(key, value); err != nil {
			return nil, permanent(err)
		}
	}
	return cfg, nil
}

// overruled has the properties that a mirror does not follow: the values that
// agree with what it does, and why the others cannot.
var overruled = map[string]struct{ agreeing, reason string }{
	"auto.offset.reset":       {"smallest earliest", "a mirror goes on from the target's last copy, or else from the beginning"},
	"auto.commit.enable":      {"true", "a mirror commits what is on the target"},
	"enable.auto.commit":      {"true", "a mirror commits what is on the target"},
	"ack.mode":                {"manual", "a message is done when it is on the target"},
	"consumer.timeout.ms":     {"-1", "--until-drained ends a mirror that has caught up"},
	"exclude.internal.topics": {"true", "the brokers' own topics mean nothing on another cluster"},
}

// Overruled says why a consumer property has no effect, or returns "".
func Overruled(key, value string) string {
	if slices.Contains(strings.Fields(overruled[key].agreeing), strings.TrimSpace(value)) {
		return ""
	}
	return overruled[key].reason
}

// Copied is the number of messages that this process has appended.
func (m *Mirror) Copied() int64 { return m.copied.Load() }

// Status is that of the connector, with the target's problems added.
func (m *Mirror) Status() connector.Status {
	status := connector.Status{State: connector.StateIdle}
	if member := m.member.Load(); member != nil {
		status = member.connector.Status()
	}
	for _, p := range m.board.List() {
		status.Problems = append(status.Problems, connector.Problem{Kind: connector.ProblemKind(p.Kind), Since: p.Since, Err: p.Err})
	}
	return status
}

// Healthy returns nil while the mirror can read and write all of its partitions.
func (m *Mirror) Healthy() error {
	if problems := m.board.List(); len(problems) > 0 {
		return problems[0].Err
	}
	if member := m.member.Load(); member != nil {
		return member.connector.Healthy()
	}
	return errors.New("the mirror has not joined its group")
}

// Alive returns nil: a mirror ends by itself when a restart could help.
func (m *Mirror) Alive() error { return nil }
