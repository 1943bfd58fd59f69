//go:build unix

package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/fake/faultproxy"
	"github.com/zkconsumer/zkconsumer/test/chaos/txnlog"
	"github.com/zkconsumer/zkconsumer/test/history"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

// ensemble makes servers catch up from the leader's log wherever they can, and
// not from a snapshot, so that their own logs stay whole.
var ensemble = realcluster.ZooKeeperOptions{Servers: 3, Config: map[string]string{"snapshotSizeFactor": "1000000", "commitLogCount": "20000"}}

// inZooKeeper is the backend of a group whose members and offsets are in ZooKeeper.
type inZooKeeper struct{}

func (inZooKeeper) properties(g *group, m *member) (map[string]string, error) {
	addrs := g.cluster.ZooKeeper.Addrs()
	for i := range addrs {
		var err error
		if addrs[i], err = m.route(addrs[i]); err != nil {
			return nil, err
		}
	}
	return map[string]string{
		"zookeeper.connect": strings.Join(addrs, ","), "group.id": g.name, "consumer.id": m.name,
		"zookeeper.session.timeout.ms": fmt.Sprint(sessionTimeout.Milliseconds()),
	}, nil
}

func (inZooKeeper) members(_ context.Context, g *group) ([]string, error) {
	ids, err := g.cluster.Znodes().IDs(g.name)
	for i, id := range ids {
		ids[i] = strings.TrimPrefix(id, g.name+"_")
	}
	return ids, err
}

func (inZooKeeper) offsets(_ context.Context, g *group) (map[int32]int64, error) {
	return g.cluster.Znodes().Offsets(g.name, g.name)
}

// ledger replays the ensemble's transaction logs.
func (inZooKeeper) ledger(_ context.Context, g *group) ([]history.Entry, error) {
	var dirs []string
	for _, s := range g.cluster.ZooKeeper.Servers {
		dirs = append(dirs, s.DataDir())
	}
	changes, err := txnlog.Read(dirs...)
	r := replay{group: g.name, names: map[int64]string{}, owners: map[int32]int64{}}
	for _, c := range changes {
		err = errors.Join(err, r.apply(c))
	}
	return r.ledger, err
}

// replay turns changes to znodes into a group's ledger.
type replay struct {
	group  string
	names  map[int64]string // members, by session
	owners map[int32]int64  // sessions, by partition
	ledger []history.Entry
}

func (r *replay) apply(c txnlog.Change) error {
	if c.Kind == txnlog.Close || c.Kind == txnlog.Expire {
		for _, p := range slices.Sorted(maps.Keys(r.owners)) {
			if r.owners[p] == c.Session {
				r.end(p, c)
			}
		}
		return nil
	}
	root := "/consumers/" + r.group
	if name, ok := strings.CutPrefix(c.Path, root+"/ids/"+r.group+"_"); ok && c.Kind == txnlog.Create {
		r.names[c.Session] = name
	}
	if p, ok := partitionIn(root+"/owners/"+r.group, c.Path); ok && c.Kind == txnlog.Create {
		r.owners[p] = c.Session
		r.add(history.Entry{Kind: history.Claim, Partition: p, At: c.At}, c.Session)
	} else if ok && c.Kind == txnlog.Delete {
		r.end(p, c)
	}
	if p, ok := partitionIn(root+"/offsets/"+r.group, c.Path); ok {
		offset, err := strconv.ParseInt(c.Data, 10, 64)
		if err != nil {
			return fmt.Errorf("%s %s: %w", c.Kind, c.Path, err)
		}
		r.add(history.Entry{Kind: history.Commit, Partition: p, Offset: offset, At: c.At}, c.Session)
	}
	return nil
}

func (r *replay) end(p int32, c txnlog.Change) {
	kind := history.Release
	switch {
	case c.Kind == txnlog.Expire:
		kind = history.Expire
	case r.names[c.Session] == "":
		kind = history.Evict
	case c.Session != r.owners[p]:
		return // one member has deleted another's node: the next claim shows as a second owner
	}
	r.add(history.Entry{Kind: kind, Partition: p, At: c.At}, r.owners[p])
	delete(r.owners, p)
}

func (r *replay) add(e history.Entry, session int64) {
	if e.Member = r.names[session]; e.Member == "" {
		e.Member = fmt.Sprintf("session %#x", session)
	}
	r.ledger = append(r.ledger, e)
}

func partitionIn(dir, path string) (int32, bool) {
	name, ok := strings.CutPrefix(path, dir+"/")
	p, err := strconv.ParseInt(name, 10, 32)
	return int32(p), ok && err == nil
}

var (
	eviction = fault[*group]{"znodes deleted", 3, (*group).evict}

	ensembleFaults = []fault[*servers]{
		{"ZooKeeper leader restart", 2, func(s *servers, ctx context.Context) error {
			return s.restartZooKeeper(ctx, s.cluster.ZooKeeper.Leader)
		}},
		{"ZooKeeper follower restart", 2, func(s *servers, ctx context.Context) error {
			return s.restartZooKeeper(ctx, s.cluster.ZooKeeper.Follower)
		}},
		{"ZooKeeper ensemble restart", 1, func(s *servers, ctx context.Context) error {
			return s.cluster.ZooKeeper.Restart(ctx)
		}},
		{"ZooKeeper follower isolated", 2, (*servers).isolateFollower},
	}
)

// evict deletes a member's nodes while a commit of its own is held up on the
// way. The commit arrives on a live session, so only the fence can refuse it.
func (g *group) evict(ctx context.Context) error {
	m := g.pick()
	// An automatic commit reads first, and would hear of the deletion in time.
	if i := slices.IndexFunc(g.live, func(m *member) bool { return m.manual }); i >= 0 {
		m = g.live[i]
	}
	if err := g.awaitListed(ctx, m, true); err != nil {
		return err
	}
	m.eachLink((*faultproxy.Proxy).BlackHole)
	defer m.eachLink((*faultproxy.Proxy).Restore)
	nodes, root, id := g.cluster.Znodes(), "/consumers/"+g.name, g.name+"_"+m.name
	owners, err := nodes.Owners(g.name, g.name)
	for p, thread := range owners {
		if strings.HasPrefix(thread, id+"-") {
			err = errors.Join(err, nodes.Delete(fmt.Sprintf("%s/owners/%s/%d", root, g.name, p)))
		}
	}
	err = errors.Join(err, nodes.Delete(root+"/ids/"+id))
	hold(ctx, 3*commitInterval)
	return err
}

func (s *servers) restartZooKeeper(ctx context.Context, find func(context.Context) (*realcluster.ZooKeeperServer, error)) error {
	server, err := find(ctx)
	if err != nil {
		return err
	}
	server.Kill()
	return s.cluster.ZooKeeper.Start(ctx)
}

// isolateFollower leaves a follower answering its clients' reads and pings
// while the leader expires their sessions.
func (s *servers) isolateFollower(ctx context.Context) error {
	follower, err := s.cluster.ZooKeeper.Follower(ctx)
	if err != nil {
		return err
	}
	follower.Isolate()
	hold(ctx, sessionTimeout+time.Second)
	follower.Rejoin()
	return s.cluster.ZooKeeper.Start(ctx)
}
