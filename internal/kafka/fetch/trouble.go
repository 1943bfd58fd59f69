package fetch

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/problem"
)

const (
	// silentAfter is how overdue an answer must be for us to ask whether the broker
	// still leads, long before the socket times out.
	silentAfter = time.Second
	// reportAfter lets an ordinary change of leader pass without a problem.
	reportAfter = 3 * time.Second
)

// trouble is a run of failures without a good answer between them.
type trouble struct {
	// key groups partitions whose trouble began alike. It stays when the cause
	// changes, so that one outage is one problem.
	key   string
	since time.Time
	err   error // the latest cause
}

func (t *trouble) note(key string, since time.Time, err error) {
	if t.err == nil {
		t.key, t.since = key, since
	}
	t.err = err
}

// expected is the time from which the broker owes us bytes.
func (r *request) expected() time.Time {
	if r.answered {
		return r.heardAt
	}
	return r.started.Add(r.wait)
}

// silence returns since when an answer is overdue, or zero if none is.
func (f *fetcher) silence(now time.Time) (since time.Time) {
	for i := range f.conns {
		c := &f.conns[i]
		if at := c.request.expected(); c.busy && now.Sub(at) > silentAfter && (since.IsZero() || at.Before(since)) {
			since = at
		}
	}
	return since
}

func (f *fetcher) errSilent() error {
	if f.version == 0 || f.version >= versionClientWaits {
		return fmt.Errorf("broker %s does not answer", f.node.Addr)
	}
	return fmt.Errorf("broker %s does not answer, or its quota holds the answer back", f.node.Addr)
}

var (
	errNoMetadata = errors.New("no broker answers the lookup of leaders")
	errNoBounds   = errors.New("the lookup of the log's bounds gets no answer")
)

// troubleOf returns what keeps p from being fetched, or slows it down.
func (s *scheduler) troubleOf(p *partition) (trouble, problem.Kind) {
	f := p.fetcher
	silent := f != nil && !f.silentSince.IsZero() && (!f.quota.remembers(s.now) || f.version >= versionClientWaits)
	switch {
	case p.trouble.err != nil && silent:
		return trouble{p.trouble.key, p.trouble.since, nil}, problem.Fetch
	case p.trouble.err != nil:
		return p.trouble, problem.Fetch
	case f == nil:
		return trouble{"leaders", p.since, errNoMetadata}, problem.Fetch
	case p.state == seeking || p.state == bounding:
		return trouble{f.node.Addr, p.since, errNoBounds}, problem.Fetch
	case silent:
		return trouble{f.node.Addr, f.silentSince, nil}, problem.Fetch
	default:
		return trouble{"quota/" + f.node.Addr, f.quota.since, nil}, problem.Throttled
	}
}

// report works out the problems of the given partitions, which are all that may
// have one.
func (s *scheduler) report(troubled []*partition) {
	if len(troubled) == 0 && !s.hadProblems {
		return
	}
	slices.SortFunc(troubled, func(a, b *partition) int { return kafka.Compare(a.TopicPartition, b.TopicPartition) })
	problems := map[string]problem.Problem{}
	for _, p := range troubled {
		t, kind := s.troubleOf(p)
		if kind == problem.Fetch && s.now.Sub(t.since) < reportAfter && (t.err == nil || !broker.Fatal(t.err)) {
			continue
		}
		if t.err != nil { // it lasts until the partition is served, whatever it waits for next
			p.trouble = t
		}
		listed, found := problems[t.key]
		switch {
		case found:
		case kind == problem.Throttled:
			listed.Err = fmt.Errorf("broker %s throttles client.id %q: it is over its quota (consumer_byte_rate or request_percentage)",
				p.fetcher.node.Addr, s.opts.ClientID)
		case t.err == nil:
			listed.Err = p.fetcher.errSilent()
		default:
			listed.Err = t.err
		}
		if !found || t.since.Before(listed.Since) {
			listed.Since = t.since
		}
		listed.Kind, listed.Partitions = kind, append(listed.Partitions, p.TopicPartition)
		problems[t.key] = listed
	}
	for key, listed := range problems {
		who := listed.Partitions[0].String()
		if more := len(listed.Partitions) - 1; more > 0 {
			who += fmt.Sprintf(" and %d more", more)
		}
		if listed.Kind == problem.Fetch {
			listed.Err = fmt.Errorf("cannot fetch %s, still trying: %w", who, listed.Err)
		} else {
			listed.Err = fmt.Errorf("reading %s is slowed down: %w", who, listed.Err)
		}
		problems[key] = listed
	}
	s.out.problems, s.hadProblems = problems, len(problems) > 0
}
