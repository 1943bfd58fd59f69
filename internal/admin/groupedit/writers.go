package groupedit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/admin/commitlog"
	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/retry"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

// A Spark job or a Storm spout writes offsets without being a member, so only its
// writes show that it runs. One recent write proves nothing, since it may have
// been the job's last. So a group counts as stopped once it has been quiet for
// longer than its writes usually are apart, and a short wait for that is spent watching.
const (
	leastQuiet = 5 * time.Second
	mostQuiet  = time.Hour
	mostWatch  = 20 * time.Second
	watchPause = 500 * time.Millisecond
	// recent is the age up to which a write from outside earns a note.
	recent = 10 * time.Minute
)

// suspect is a group whose last write may be that of a running job.
type suspect struct {
	id    string
	store groupview.Store
	// write tells one write from the next: a transaction id, or a time.
	write int64
	at    time.Time
	quiet time.Duration
}

// left is how much longer it must stay quiet. The server's clock may be ahead.
func (s suspect) left() time.Duration { return s.quiet - max(time.Since(s.at), 0) }

// quietFor takes the usual pause between writes from a node's history.
func quietFor(node zksession.Stat) time.Duration {
	if node.Version < 2 {
		return leastQuiet
	}
	usual := time.Duration(node.Mtime-node.Ctime) * time.Millisecond / time.Duration(node.Version)
	return min(max(usual*5/2, leastQuiet), mostQuiet)
}

// Writers is what FindWriters has found.
type Writers struct {
	// Active has an error that matches ErrActive for each group that is being written.
	Active map[string]error
	Notes  []string
}

// FindWriters looks for jobs that write the offsets of groups that have no members.
// It may take up to mostWatch.
func FindWriters(ctx context.Context, src groupview.Source, groups []*groupview.Group) (Writers, error) {
	w := watcher{src: src, Writers: Writers{Active: map[string]error{}}}
	var inKafka []string
	for _, g := range groups {
		z := &g.ZooKeeper
		if len(z.Members)+len(g.Kafka.Members) > 0 {
			continue
		}
		if last := z.LastWrite(); last.Mzxid > 0 && !z.Marker.Phase.Switched() && !z.MembersLeftAfter(last) && !byOperator(z, last) {
			w.suspects = append(w.suspects, suspect{g.ID, groupview.ZooKeeper, last.Mzxid, time.UnixMilli(last.Mtime), quietFor(last)})
		}
		if len(g.Kafka.Offsets) > 0 {
			inKafka = append(inKafka, g.ID)
		}
	}
	if err := w.updateLog(ctx, inKafka); err != nil {
		w.Notes = append(w.Notes, fmt.Sprintf("cannot tell whether a job without members is committing to Kafka: %v", err))
	}
	for _, id := range inKafka {
		if last := w.lastCommit(id); last > 0 {
			w.suspects = append(w.suspects, suspect{id, groupview.Kafka, last, time.UnixMilli(last), leastQuiet})
		}
	}
	err := w.watch(ctx)
	return w.Writers, errors.Join(err, ctx.Err())
}

type watcher struct {
	Writers
	src      groupview.Source
	log      commitlog.Log
	suspects []suspect
}

func (w *watcher) updateLog(ctx context.Context, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	meta, err := w.src.Brokers.Metadata(ctx, []string{broker.OffsetsTopic})
	if err != nil {
		return err
	}
	return w.log.Update(ctx, w.src.Brokers, meta, ids...)
}

func (w *watcher) lastCommit(id string) (last int64) {
	commits, _ := w.log.Commits(id)
	for _, c := range commits {
		last = max(last, c.Last)
	}
	return last
}

func (w *watcher) refuse(s suspect, evidence string) {
	w.Active[s.id] = fmt.Errorf("cannot change the group '%s' because %w: it has no members, but %s, as by a Spark or Storm job; stop that, or add --force", s.id, ErrActive, evidence)
}

func (w *watcher) watch(ctx context.Context) error {
	all, longest := slices.Clone(w.suspects), time.Duration(0)
	w.suspects = slices.DeleteFunc(w.suspects, func(s suspect) bool {
		left := s.left()
		if left > mostWatch {
			w.refuse(s, fmt.Sprintf("its offsets were written %v ago, and on average every %v",
				max(time.Since(s.at), 0).Round(time.Second), (s.quiet*2/5).Round(time.Second)))
			return true
		}
		longest = max(longest, left)
		return left <= 0
	})
	for end := time.Now().Add(longest); len(w.suspects) > 0 && time.Now().Before(end); {
		if !retry.Sleep(ctx, min(watchPause, time.Until(end))) {
			return nil
		}
		if err := w.lookAgain(ctx); err != nil {
			return err
		}
	}
	var written []string
	for _, s := range all {
		if w.Active[s.id] == nil && time.Since(s.at) < recent {
			written = append(written, "'"+s.id+"'")
		}
	}
	if slices.Sort(written); len(written) > 0 {
		w.Notes = append(w.Notes, fmt.Sprintf("the offsets of %s were written in the last %v minutes, though not just now; if a job does that without being a member, make sure that it has stopped",
			someOf(slices.Compact(written)), recent.Minutes()))
	}
	return nil
}

func (w *watcher) lookAgain(ctx context.Context) error {
	ids := map[groupview.Store][]string{}
	for _, s := range w.suspects {
		ids[s.store] = append(ids[s.store], s.id)
	}
	groups := w.src.NewGroups(ids[groupview.ZooKeeper]...)
	if err := errors.Join(w.src.ReadZooKeeper(ctx, groups), w.updateLog(ctx, ids[groupview.Kafka])); err != nil {
		return err
	}
	inZooKeeper := make(map[string]int64, len(groups))
	for _, g := range groups {
		inZooKeeper[g.ID] = g.ZooKeeper.LastWrite().Mzxid
	}
	w.suspects = slices.DeleteFunc(w.suspects, func(s suspect) bool {
		now := inZooKeeper[s.id]
		if s.store == groupview.Kafka {
			now = w.lastCommit(s.id)
		}
		if now > s.write {
			w.refuse(s, "its offsets are being written")
		}
		return now > s.write
	})
	return nil
}

// requireNoWriters fails for the first group that a job is writing.
func (p *Plan) requireNoWriters(ctx context.Context, groups []*groupview.Group) error {
	w, err := FindWriters(ctx, p.src, groups)
	for _, g := range groups {
		if err == nil {
			err = w.Active[g.ID]
		}
	}
	p.Notes = append(p.Notes, w.Notes...)
	return err
}
