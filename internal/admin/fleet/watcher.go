package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/admin/commitlog"
	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/group/topicfilter"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

const (
	// groupsPerStep is how many groups are read between two calls of Progress.
	groupsPerStep = 250
	// mostWitnesses is how many groups that were not chosen are read for the clock.
	mostWitnesses = 50
)

// Watcher reads a fleet again and again, and remembers how each group has moved.
// It is for one goroutine at a time.
type Watcher struct {
	Thresholds
	// Keep, if set, chooses the groups.
	Keep func(id string) bool
	// Progress, if set, is told how many of the groups have been read.
	Progress func(done, total int)
	// AllPartitions has the bounds of every partition read, not only of those with offsets.
	AllPartitions bool
	// Exhaustive asks old brokers about every partition for each group, as a backup needs.
	Exhaustive bool

	log       commitlog.Log
	histories map[string]*history
	markers   map[gap]bool
	matcher   topicfilter.Matcher
}

// Report is one reading of a fleet.
type Report struct {
	// Time is when the reading began. Ages count up to then, since a group may have
	// committed again at any moment after it was read.
	Time time.Time
	// Groups is in order of id.
	Groups []*Status
	Bounds map[kafka.TopicPartition]groupview.Bounds
	// BrokersErr says why no broker could be asked. ZooKeeper's part is there all the same.
	BrokersErr error
	// Problems name what else could not be read. Notes are no failure.
	Problems, Notes []string

	index     *groupview.Index // nil with BrokersErr
	usesKafka bool
	clock     clock
}

// Read reads every group. It fails if ZooKeeper does, or if there is none and the brokers do.
func (w *Watcher) Read(ctx context.Context, src groupview.Source) (*Report, error) {
	r := &Report{Time: time.Now()}
	var ids []string
	if src.ZK != nil {
		var err error
		if ids, err = znodes.Groups(ctx, src.ZK); err == nil {
			r.usesKafka, err = src.UsesKafka(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	if r.index, r.BrokersErr = src.ReadIndex(ctx, &w.log); r.BrokersErr != nil && (src.ZK == nil || ctx.Err() != nil) {
		return nil, r.BrokersErr
	}
	if x := r.index; x != nil {
		ids, x.Quick = append(ids, x.Groups()...), !w.Exhaustive
		if err := x.Incomplete(); err != nil {
			r.Problems = append(r.Problems, "groups in Kafka may be missing: "+err.Error())
		} else if x.LogErr != nil {
			r.Notes = append(r.Notes, "the time of commits to Kafka is not known: "+x.LogErr.Error())
		}
	}
	var kept, witnesses []string
	for i, id := range ids {
		if w.Keep == nil || w.Keep(id) {
			kept = append(kept, id)
		} else if i%(len(ids)/mostWitnesses+1) == 0 {
			witnesses = append(witnesses, id)
		}
	}
	groups, others := src.NewGroups(kept...), src.NewGroups(witnesses...)
	if err := errors.Join(w.readGroups(ctx, src, r, groups), src.ReadZooKeeper(ctx, others)); err != nil {
		return nil, err
	}
	r.clock = newClock(append(others, groups...))
	groups = slices.DeleteFunc(groups, func(g *groupview.Group) bool { return errors.Is(g.Require(), znodes.ErrNoGroup) })
	known := make(map[string]*history, len(groups))
	for _, g := range groups {
		known[g.ID] = cmp.Or(w.histories[g.ID], new(history))
		r.Groups = append(r.Groups, &Status{Group: g.ID, Source: g})
	}
	w.histories = known
	w.matcher.Forget()
	return r, w.judge(ctx, src, r, r.Groups)
}

// InDoubt lists the groups whose verdict a second reading could change: those
// that have messages waiting, and are neither abandoned nor losing data.
func (r *Report) InDoubt() []*Status {
	return slices.DeleteFunc(slices.Clone(r.Groups), func(s *Status) bool {
		return s.Lag == nil || *s.Lag == 0 || s.Verdict == LosingData || s.Verdict == Abandoned && s.Kind != Console
	})
}

// Reread brings the groups that are InDoubt up to date.
func (w *Watcher) Reread(ctx context.Context, src groupview.Source, r *Report) error {
	r.Time = time.Now()
	statuses := r.InDoubt()
	groups := make([]*groupview.Group, len(statuses))
	for i, s := range statuses {
		groups[i] = s.Source
	}
	if r.index != nil && r.index.LogErr == nil {
		r.index.LogErr = w.log.Update(ctx, src.Brokers, r.index.Meta)
	}
	if err := w.readGroups(ctx, src, r, groups); err != nil {
		return err
	}
	return w.judge(ctx, src, r, statuses)
}

func (w *Watcher) readGroups(ctx context.Context, src groupview.Source, r *Report, groups []*groupview.Group) error {
	done := 0
	for some := range slices.Chunk(groups, groupsPerStep) {
		if w.Progress != nil {
			w.Progress(done, len(groups))
		}
		if err := src.ReadZooKeeper(ctx, some); err != nil {
			return err
		}
		if r.index != nil {
			src.ReadKafka(ctx, some, r.index)
		}
		for _, g := range some {
			if r.index == nil && r.usesKafka {
				g.Kafka.Err = r.BrokersErr
			}
		}
		done += len(some)
	}
	return ctx.Err()
}

// judge reads the logs, which comes after the offsets so that no lag is negative,
// and fills in the statuses.
func (w *Watcher) judge(ctx context.Context, src groupview.Source, r *Report, statuses []*Status) error {
	j := &judgement{Watcher: w, src: src, report: r, now: r.Time}
	if r.index != nil {
		w.searchLog(ctx, src, r, statuses)
		j.readLogs(ctx, statuses)
	}
	var unread []string
	var first error
	for _, s := range statuses {
		j.fill(ctx, s)
		if g := s.Source; g.ZooKeeper.Err != nil && !g.Moved() || g.Kafka.Err != nil && r.BrokersErr == nil {
			unread, first = append(unread, g.ID), cmp.Or(first, g.ZooKeeper.Err, g.Kafka.Err)
		}
	}
	if len(unread) > 0 {
		r.problem(fmt.Errorf("%d of the groups could not be read in full, such as '%s': %w", len(unread), unread[0], first))
	}
	w.markers = j.markers
	return ctx.Err()
}

func (r *Report) problem(err error) {
	if err != nil && !slices.Contains(r.Problems, err.Error()) {
		r.Problems = append(r.Problems, err.Error())
	}
}

// searchLog looks further back for the last commits of groups that the end of the
// offsets topic does not show.
func (w *Watcher) searchLog(ctx context.Context, src groupview.Source, r *Report, statuses []*Status) {
	var missing []string
	for _, s := range statuses {
		if commits, whole := w.log.Commits(s.Group); len(commits) == 0 && !whole && len(s.Source.Kafka.Offsets) > 0 {
			missing = append(missing, s.Group)
		}
	}
	if err := w.log.Search(ctx, src.Brokers, missing, time.Now().Add(-w.AbandonedAfter)); err != nil {
		r.Notes = append(r.Notes, "the time of some commits to Kafka is not known: "+err.Error())
	}
}

func (j *judgement) readLogs(ctx context.Context, statuses []*Status) {
	r, topics := j.report, map[string]bool{}
	for _, s := range statuses {
		for _, topic := range s.Source.Topics() {
			topics[topic] = true
		}
	}
	var all, read []kafka.TopicPartition
	for topic, partitions := range r.index.Meta.Partitions {
		for _, p := range partitions {
			tp := kafka.TopicPartition{Topic: topic, Partition: p}
			// A partition without a leader would only be asked about again and again.
			if _, led := r.index.Meta.Leaders[tp]; led && (topics[topic] || j.AllPartitions) {
				if all = append(all, tp); topics[topic] {
					read = append(read, tp)
				}
			} else if topics[topic] {
				r.problem(fmt.Errorf("the topic '%s' has a partition without a leader", topic))
			}
		}
	}
	bounds, err := j.src.ReadBounds(ctx, all)
	if r.problem(err); r.Bounds == nil {
		r.Bounds = bounds
	}
	maps.Copy(r.Bounds, bounds)
	j.bounds = bounds
	read = slices.DeleteFunc(read, func(tp kafka.TopicPartition) bool { return bounds[tp].End == bounds[tp].Start })
	// Without an answer the verdicts do without the messages' times, as on old brokers.
	j.overdue, _ = j.src.Brokers.FindOffsets(ctx, read, j.now.Add(-j.StalledAfter).UnixMilli(), broker.ReadUncommitted)
}
