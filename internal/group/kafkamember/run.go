package kafkamember

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/retry"
)

const (
	// reportAfter lets the ordinary errors of a coordinator's move pass unreported.
	reportAfter = 3 * time.Second
	reportEvery = 30 * time.Second
	// leaveTimeout is short because the session's expiry does the same job.
	leaveTimeout = 5 * time.Second
	// refusalPause spaces out attempts that the broker turns down for good.
	refusalPause  = 5 * time.Second
	briskInterval = 100 * time.Millisecond
)

// run goes from generation to generation until ctx ends, and returns the error
// that it was stuck on, if any. first gets the outcome of the first join.
func (m *Member) run(ctx context.Context, first chan<- error) (stuck error) {
	var backoff retry.Backoff
	trouble := m.newTrouble("join")
	for {
		g, err := m.join(ctx)
		switch {
		case ctx.Err() != nil:
			return stuck
		case err == nil:
			backoff, stuck = retry.Backoff{}, nil
			trouble.clear()
			m.install(g)
			if first != nil {
				first <- nil
				first = nil
			}
			m.serve(ctx, g)
		case errors.Is(err, sarama.ErrMemberIdRequired):
		case errors.Is(err, sarama.ErrRebalanceInProgress):
			retry.Sleep(ctx, 20*time.Millisecond)
		case hopeless(err) && first != nil:
			first <- err
			return err
		case hopeless(err):
			trouble.note(err)
			retry.Sleep(ctx, refusalPause)
		default:
			stuck = err
			trouble.note(err)
			backoff.Wait(ctx)
		}
	}
}

// hopeless reports whether err lasts until someone changes a setting.
func hopeless(err error) bool {
	code, _ := errors.AsType[sarama.KError](err)
	switch code {
	case sarama.ErrInconsistentGroupProtocol, sarama.ErrInvalidSessionTimeout, sarama.ErrInvalidGroupId,
		sarama.ErrGroupMaxSizeReached, sarama.ErrUnsupportedVersion, sarama.ErrInvalidTopic:
		return true
	}
	return broker.Fatal(err) || errors.Is(err, broker.ErrUnsupported) || errors.Is(err, broker.ErrClosed) || errors.Is(err, errFilter)
}

func (m *Member) install(g *generation) {
	m.mu.Lock()
	m.current = g
	outdated := g.view.sub != m.sub
	if outdated {
		g.end()
		g.checkDrained()
	}
	m.mu.Unlock()
	m.opts.Logger.Info("joined the group", "member", g.memberID, "generation", g.id, "partitions", len(g.shares))
	m.events.Wake()
}

// serve keeps a generation alive until it is drained.
func (m *Member) serve(ctx context.Context, g *generation) {
	defer context.AfterFunc(ctx, g.finish)()
	var workers sync.WaitGroup
	workers.Go(func() { m.watch(g) })
	workers.Go(func() { m.beat(g) })
	<-g.drained.Done()
	m.mu.Lock()
	m.current = nil
	g.end()
	g.lease.End()
	m.mu.Unlock()
	workers.Wait()
}

// beat sends heartbeats until the generation is drained or lost.
func (m *Member) beat(g *generation) {
	ctx := g.drained
	var backoff retry.Backoff
	trouble := m.newTrouble("send a heartbeat to")
	retry.Sleep(ctx, time.Until(g.term.heard.Add(m.beatInterval())))
	for ctx.Err() == nil {
		// A coordinator that is still loading says yes to any heartbeat, so after
		// this long the answer would prove nothing.
		if lapsed := time.Since(g.term.until()); lapsed > m.opts.SessionTimeout/2 {
			m.lose(g, fmt.Errorf("the coordinator has not confirmed the membership for %s", time.Since(g.term.stable).Round(time.Millisecond)))
			return
		}
		sent, err := m.heartbeat(ctx, g)
		rebalancing := errors.Is(err, sarama.ErrRebalanceInProgress)
		switch {
		case ctx.Err() != nil:
		case err == nil || rebalancing:
			g.term.note(sent, rebalancing)
			g.lease.Renew(g.term.until())
			if rebalancing {
				m.revoke(g, "the group is rebalancing")
			}
			backoff = retry.Backoff{}
			trouble.clear()
			retry.Sleep(ctx, time.Until(sent.Add(m.beatInterval())))
		case errors.Is(err, sarama.ErrUnknownMemberId), errors.Is(err, sarama.ErrIllegalGeneration):
			m.lose(g, err)
			return
		default:
			trouble.note(err)
			backoff.Wait(ctx)
		}
	}
}

func (m *Member) beatInterval() time.Duration {
	if time.Since(m.born) < m.opts.Brisk {
		return min(m.opts.HeartbeatInterval, briskInterval)
	}
	return m.opts.HeartbeatInterval
}

func (m *Member) heartbeat(ctx context.Context, g *generation) (sent time.Time, err error) {
	// Give up on a silent coordinator while there is time to find the next.
	ctx, cancel := context.WithTimeout(ctx, m.opts.SessionTimeout/3)
	defer cancel()
	err = m.cluster.TryCoordinator(ctx, m.opts.GroupID, 0, func(conn *broker.Conn) error {
		version, err := conn.Pick(kmsg.Heartbeat, 2)
		if err != nil {
			return err
		}
		sent = time.Now()
		resp, err := conn.Heartbeat(&sarama.HeartbeatRequest{
			Version: version, GroupId: m.opts.GroupID, GenerationId: g.id, MemberId: g.memberID,
		})
		if err != nil {
			return err
		}
		return broker.CodeError(resp.Err)
	})
	return sent, err
}

func (m *Member) leave(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	err := m.cluster.OnCoordinator(ctx, m.opts.GroupID, func(conn *broker.Conn) error {
		version, err := conn.Pick(kmsg.LeaveGroup, 2)
		if err != nil {
			return err
		}
		resp, err := conn.LeaveGroup(&sarama.LeaveGroupRequest{Version: version, GroupId: m.opts.GroupID, MemberId: id})
		if err != nil {
			return err
		}
		return broker.CodeError(resp.Err)
	})
	if err != nil && !errors.Is(err, sarama.ErrUnknownMemberId) {
		return fmt.Errorf("leave group %q: %w", m.opts.GroupID, err)
	}
	return nil
}

// trouble reports a run of failures: soon, but not each one.
type trouble struct {
	report func(error)
	due    time.Time // zero while all is well
}

func (m *Member) newTrouble(action string) *trouble {
	return &trouble{report: func(err error) {
		m.events.Report(fmt.Errorf("cannot %s group %q, still trying: %w", action, m.opts.GroupID, err))
	}}
}

func (t *trouble) note(err error) {
	now := time.Now()
	if t.due.IsZero() {
		if t.due = now; !hopeless(err) {
			t.due = now.Add(reportAfter)
		}
	}
	if !now.Before(t.due) {
		t.due = now.Add(reportEvery)
		t.report(err)
	}
}

func (t *trouble) clear() { t.due = time.Time{} }
