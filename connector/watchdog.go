package connector

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/config"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/problem"
	"github.com/zkconsumer/zkconsumer/internal/queue"
	"github.com/zkconsumer/zkconsumer/stream"
)

// longRebalance is more than a handover takes with the default settings.
const longRebalance = 12 * time.Second

var (
	errLapsed    = errors.New("delivery is suspended until the group confirms this member's session: ZooKeeper or the coordinator is slow or out of reach")
	errUnsettled = errors.New("this member is still joining or rebalancing: the group is slow, or another member has yet to hand its partitions over")
)

// watchdog finds the trouble that shows only in time passing, and that no
// failing call would tell of. It does no I/O, so it is never held up itself.
type watchdog struct {
	*parts
	lapsedSince, unsettledSince time.Time
	found                       map[string]problem.Problem // by the present look
}

// stuckHandler is why a member stays out of its group. It never changes.
type stuckHandler struct {
	streams map[*queue.Queue]bool
	since   time.Time
	noticed time.Time
	cause   error
}

func (w *watchdog) run() {
	const prefix = "watchdog/"
	defer w.problems.Replace(prefix, nil)
	interval := min(w.listener.timeout/2, time.Second)
	if limit := w.settings.StuckTimeout; limit > 0 {
		interval = min(interval, max(limit/4, 10*time.Millisecond))
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-w.running.Done():
			return
		}
		w.found = map[string]problem.Problem{}
		if now, state := time.Now(), w.shared(); state.streams != nil {
			listed := w.problems.List()
			w.lookAtPartitions(now, listed)
			w.lookAtApplication(now, state)
			w.lookAtRebalance(now, state, listed)
		}
		w.problems.Replace(prefix, w.found)
		w.problems.Remind()
	}
}

// lasted keeps since at the time from which a condition has held, and returns for how long.
func lasted(since *time.Time, holds bool, now time.Time) time.Duration {
	switch {
	case !holds:
		*since = time.Time{}
		return 0
	case since.IsZero():
		*since = now
	}
	return now.Sub(*since)
}

func (w *watchdog) lookAtPartitions(now time.Time, listed []problem.Problem) {
	unfetchable := map[kafka.TopicPartition]bool{}
	for _, p := range listed {
		for _, tp := range p.Partitions {
			if p.Kind == problem.Fetch {
				unfetchable[tp] = true
			}
		}
	}
	var lapsed, withoutOffset []kafka.TopicPartition
	for _, o := range w.owned.live() {
		o.SetEndStale(unfetchable[o.name()])
		if !o.Claim().Lease().Valid() {
			lapsed = append(lapsed, o.name())
		}
		switch state := o.State(); {
		case state.Next == queue.NoStart && state.Failure != nil:
			withoutOffset = append(withoutOffset, o.name())
		case state.Failure != nil:
			w.found["message/"+o.name().String()] = problem.Problem{
				Kind: problem.Message, Partitions: []kafka.TopicPartition{o.name()}, Err: (*stream.Error)(state.Failure),
			}
		}
	}
	if lasted(&w.lapsedSince, len(lapsed) > 0, now) > 0 {
		w.found["lease"] = problem.Problem{Kind: problem.Group, Partitions: lapsed, Since: w.lapsedSince, Err: errLapsed}
	}
	if len(withoutOffset) > 0 {
		w.found["no offset"] = problem.Problem{Kind: problem.Offsets, Partitions: withoutOffset, Err: stream.ErrNoOffset}
	}
}

// lookAtRebalance is the net below all others: a member that does not come to
// rest says so, even if no part of it knows of a cause.
func (w *watchdog) lookAtRebalance(now time.Time, state sharedState, listed []problem.Problem) {
	explained := slices.ContainsFunc(listed, func(p problem.Problem) bool {
		return (p.Kind == problem.Group || p.Kind == problem.Blocked) && !errors.Is(p.Err, errUnsettled)
	})
	if lasted(&w.unsettledSince, !state.settled && state.stuck == nil, now) >= longRebalance && !explained {
		waiting := maps.Clone(state.target.Assignment)
		for _, o := range w.owned.live() {
			delete(waiting, o.name())
		}
		w.found["unsettled"] = problem.Problem{Kind: problem.Group, Partitions: kafka.Sorted(waiting), Since: w.unsettledSince, Err: errUnsettled}
	}
}

// lookAtApplication lists what has kept the member waiting for longer than a
// handover would, and decides whether handler.stuck.timeout.ms has passed.
func (w *watchdog) lookAtApplication(now time.Time, state sharedState) {
	period, limit := w.listener.timeout, w.settings.StuckTimeout
	if limit > 0 {
		period = min(period, limit)
	}
	if state.stuck != nil && w.recovered(now, state.stuck) {
		state.stuck = nil
		w.setStuck(nil)
	}
	stuck := &stuckHandler{streams: map[*queue.Queue]bool{}, noticed: now}
	overdue := func(p problem.Problem) bool {
		if limit <= 0 || now.Sub(p.Since) < limit {
			return false
		}
		stuck.since, stuck.cause = p.Since, p.Err
		return true
	}
	if c := w.listener.underWay(); c != nil && now.Sub(c.began) >= period {
		w.found["callback"] = problem.Problem{Kind: problem.Stuck, Partitions: c.partitions, Since: c.began,
			Err: fmt.Errorf("%s has not returned for %v; this member cannot rebalance until it does", c.name, period)}
		overdue(w.found["callback"])
	}
	for topic, queues := range state.streams.queues {
		for n, q := range queues {
			for _, stall := range q.Stalls(now, period) {
				name := streamName(topic, n)
				p := w.describe(name, stall, period)
				if overdue(p) {
					stuck.streams[q] = true
				}
				if stall.Reason != queue.Unacked {
					w.found[fmt.Sprint(name, stall.Reason, stall.Oldest)] = p
				}
			}
			if m := q.LateAck(); m != nil {
				w.problems.Tell(problem.Problem{Kind: problem.Notice, Partitions: []kafka.TopicPartition{m.TopicPartition}, Err: errLateAck})
			}
		}
	}
	if state.stuck == nil && stuck.cause != nil {
		state.stuck = stuck
		w.setStuck(stuck)
	}
	if state.stuck != nil {
		w.found["withdrawn"] = problem.Problem{Kind: problem.Stuck, Since: state.stuck.since, Err: fmt.Errorf(
			"this member leaves its partitions to its peers until it is read again (handler.stuck.timeout.ms): %w", state.stuck.cause)}
	}
}

var errLateAck = errors.New("a message was acked after the next read had already finished it, so a crash can lose such messages: " +
	"with workers or batches that outlast a read, set ack.mode=manual or use package runner")

func (w *watchdog) setStuck(stuck *stuckHandler) {
	w.share(func(s *sharedState) { s.stuck = stuck })
	w.wake.Send()
}

// recovered reports whether the member may join again. With manual acks a
// waiting reader says nothing of its workers, so the peers first get some time.
func (w *watchdog) recovered(now time.Time, stuck *stuckHandler) bool {
	for q := range stuck.streams {
		if !q.BeingRead() {
			return false
		}
	}
	if c := w.listener.underWay(); c != nil && now.Sub(c.began) >= w.settings.StuckTimeout {
		return false
	}
	return w.settings.AckMode != config.AckManual || now.Sub(stuck.noticed) >= w.settings.StuckTimeout
}

func (w *watchdog) describe(name string, stall queue.Stall, period time.Duration) problem.Problem {
	p := problem.Problem{Kind: problem.Stuck, Partitions: stall.Partitions, Since: stall.Since}
	oldest := ""
	if m := stall.Oldest; m != nil {
		oldest = fmt.Sprintf("offset %d of %v", m.Offset, m.TopicPartition)
	}
	switch {
	case stall.Reason == queue.AtLimit:
		p.Err = fmt.Errorf("%s has delivered nothing for %v, because %d messages (ack.max.pending) wait behind one that is not acked: ack every message, or raise the limit; it is %s",
			name, period, w.settings.AckMaxPending, oldest)
	case stall.Reason != queue.Unread:
		p.Kind, p.Err = problem.Notice, fmt.Errorf("%s has not been acked for %v, and no commit can pass it", oldest, period)
	case oldest != "":
		p.Err = fmt.Errorf("%s has messages but was not read for %v: its handler has not finished %s", name, period, oldest)
	default:
		p.Err = fmt.Errorf("%s has messages but was not read for %v: read every stream, each from its own goroutine", name, period)
	}
	return p
}
