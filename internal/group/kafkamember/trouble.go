package kafkamember

import (
	"errors"
	"fmt"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/problem"
)

const (
	// reportAfter lets the ordinary errors of a coordinator's move pass unreported.
	reportAfter = 3 * time.Second
	// A heartbeat that is unanswered for slowHeartbeat is trouble, and so is a
	// rebalance that takes slowRebalance, which comes before the connector would
	// report one without knowing the cause.
	slowHeartbeat = 5 * time.Second
	slowRebalance = 10 * time.Second
)

// permanent reports whether err lasts until someone changes a setting.
func permanent(err error) bool {
	switch code, _ := errors.AsType[kafka.Code](err); code {
	case kafka.InconsistentGroupProtocol, kafka.InvalidSessionTimeout, kafka.InvalidGroupID, kafka.GroupMaxSizeReached,
		kafka.UnsupportedVersion, kafka.InvalidTopic, kafka.FencedInstanceID:
		return true
	}
	return broker.Fatal(err) || errors.Is(err, broker.ErrUnsupported) || errors.Is(err, broker.ErrClosed) || errors.Is(err, errFilter)
}

// trouble is a run of failures. The zero value says that all is well.
type trouble struct {
	err   error // the last one
	since time.Time
}

// note takes the outcome of another try.
func (t *trouble) note(now time.Time, err error) {
	if t.err == nil {
		t.since = now
	}
	t.err = err
}

// problem has no Err unless the trouble is worth telling of.
func (t trouble) problem(now time.Time, kind problem.Kind, action, groupID string) problem.Problem {
	if t.err == nil || now.Sub(t.since) < reportAfter && !permanent(t.err) {
		return problem.Problem{}
	}
	return problem.Problem{Kind: kind, Since: t.since, Err: fmt.Errorf("cannot %s group %q, still trying: %w", action, groupID, t.err)}
}

// problems lists what is wrong with the membership now.
func (m *machine) problems(now time.Time) map[string]problem.Problem {
	beat := m.beatTrouble
	if beat.err == nil && m.beat != nil && now.Sub(m.beat.sent) >= slowHeartbeat {
		beat = trouble{errors.New("the coordinator does not answer"), m.beat.sent}
	}
	problems := map[string]problem.Problem{
		"heartbeat": beat.problem(now, problem.Group, "send a heartbeat to", m.id.Group),
		"join":      m.joinTrouble.problem(now, problem.Group, "join", m.id.Group),
	}
	if m.phase != out && m.phase != stable && m.joinTrouble.err == nil && now.Sub(m.unsettledSince) >= slowRebalance {
		p := problem.Problem{Kind: problem.Group, Since: m.unsettledSince}
		if len(m.assignment) > 0 && !m.lapsed(now) {
			p.Kind = problem.Notice // the partitions that stay are being read
		}
		cause := "the coordinator is waiting for a member that is slow or gone, or is itself out of reach"
		if m.holdsTooMuch() {
			cause = "this member is still handing partitions over"
		}
		p.Err = fmt.Errorf("group %q has been rebalancing for %s: %s", m.id.Group, now.Sub(m.unsettledSince).Round(time.Second), cause)
		problems["rebalance"] = p
	}
	return problems
}

// mayHaveProblems reports whether the mere passing of time can change problems.
func (m *machine) mayHaveProblems() bool {
	return m.phase != stable || m.beat != nil || m.beatTrouble.err != nil
}
