package fetch

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

// A leader that has lost ZooKeeper or the controller goes on answering polls, with
// nothing, while its successor takes the new messages. So leaders are looked up
// also while all seems well. That costs the broker in proportion to the partitions,
// so a member with many asks only for the list of brokers most of the time.

const (
	// refreshInterval is the time between those lookups. Each partition adds
	// refreshEach to the time between two full ones.
	refreshInterval = 5 * time.Second
	refreshEach     = 100 * time.Millisecond
	// While a broker is silent, its successor is looked for every refreshSilent.
	refreshSilent = time.Second
	// A leader epoch below one that we have seen is stale news for this long. After
	// that it is believed: restoring ZooKeeper, or a new topic, sets epochs back.
	stalePatience       = 10 * time.Second
	stalePatienceWithID = time.Minute
	// followerIdle is how long a partition stays with a follower that has nothing
	// new. The follower may have fallen behind, which only the leader knows.
	followerIdle = 10 * time.Second
	// noRackFor is how long no follower is asked for after one has failed.
	noRackFor = 30 * time.Second
)

var (
	errNoLeader         = errors.New("no broker is the leader")
	errUnknownPartition = errors.New("the brokers know no such partition")
	errStaleLeader      = errors.New("the brokers that answer name a leader that has been replaced")
)

// route is what the metadata says of a partition.
type route struct {
	leader  broker.Node
	epoch   int32    // or noEpoch
	topicID [16]byte // zero before Kafka 2.8
}

// leaders is what is known of the cluster, and the state of the lookups.
type leaders struct {
	routes  map[kafka.TopicPartition]route // as last heard, for sinks that are added
	brokers []broker.Node

	// The lookups for lost partitions and for all partitions can run side by side.
	locating, refreshing bool
	locateAt             time.Time
	refreshedAt, fullAt  time.Time
	brokersChanged       bool
}

// lookup is a request for metadata. With no topics, it is for the brokers alone.
type lookup struct {
	topics  []string
	started time.Time
	// lost are the partitions that wait for it. A refresh has none.
	lost []*partition
}

func (p *partition) onFollower() bool { return p.fetcher != nil && p.fetcher.node != p.route.leader }

// placeNew uses a known route, unless the start depends on which life the topic is in.
func (s *scheduler) placeNew(p *partition) {
	r, known := s.leaders.routes[p.TopicPartition]
	if known && p.offset >= 0 && !p.newLife && !p.otherTopic(r) && !p.stale(r) {
		s.place(p, r)
		return
	}
	s.enter(p, lost)
	s.leaders.locateAt = s.now
}

// lose has p's leader looked up again: at once the first time, then with backoff.
// The trouble began at since.
//
// A good answer in between ends the trouble, but not the backoff. A broker at its
// limit of connections serves every catch-up fetch, and hangs up on every poll.
func (s *scheduler) lose(p *partition, err error, since time.Time) {
	at, key := latest(s.now, p.lostAt.Add(s.opts.LeaderBackoff)), err.Error()
	if p.lostAt = s.now; p.trouble.err != nil {
		at = s.now.Add(s.opts.LeaderBackoff)
	}
	if s.lost.len == 0 || at.Before(s.leaders.locateAt) {
		s.leaders.locateAt = at
	}
	if p.onFollower() {
		s.noRackUntil = s.now.Add(noRackFor)
	}
	if _, answered := errors.AsType[kafka.Code](err); p.fetcher != nil && !answered {
		key = p.fetcher.node.Addr
	}
	p.trouble.note(key, since, err)
	s.enter(p, lost)
	s.setFetcher(p, nil)
	delete(s.leaders.routes, p.TopicPartition)
	if p.end >= 0 {
		p.end = -1
		p.sink.SetEnd(-1)
	}
}

// place gives p to a fetcher of its leader. Whatever happened meanwhile was unseen.
func (s *scheduler) place(p *partition, r route) {
	p.newLife = p.offset > 0 && (p.newLife || p.otherTopic(r))
	p.route, p.placedAt, p.doubt, p.beyond = r, s.now, p.landmark.HasEntry, false
	p.epochInDoubt, p.setStart = p.landmark.HasEpoch && !p.landmark.HasEntry, 0
	s.enter(p, locating)
	s.setFetcher(p, s.fetcherFor(p.TopicPartition, r.leader))
	switch {
	case p.offset < 0 || p.searching:
		s.enter(p, seeking)
	case p.newLife && !p.landmark.HasEntry:
		s.logReplaced(p)
	case p.epochInDoubt:
		s.enter(p, seeking)
	default:
		s.enter(p, waiting)
	}
}

// follow moves p to the replica that its leader has named as nearer.
func (s *scheduler) follow(p *partition, replica int32) {
	s.enter(p, locating)
	if i := slices.IndexFunc(s.leaders.brokers, func(n broker.Node) bool { return n.ID == replica }); i >= 0 && !p.onFollower() {
		s.setFetcher(p, s.fetcherFor(p.TopicPartition, s.leaders.brokers[i]))
		p.placedAt = s.now
		s.goFirst(p)
		return
	}
	s.noRackUntil, s.leaders.brokersChanged = s.now.Add(noRackFor), true
	s.lose(p, errors.New("the leader names a replica to read from that is not known"), s.now)
}

func (p *partition) otherTopic(r route) bool {
	var none [16]byte
	return r.topicID != none && p.landmark.TopicID != none && r.topicID != p.landmark.TopicID
}

// stale reports whether r is from before a leader epoch that p has seen.
func (p *partition) stale(r route) bool {
	if r.epoch == noEpoch || p.newLife {
		return false
	}
	return p.route.leader != broker.Node{} && r.topicID == p.route.topicID && r.epoch < p.route.epoch ||
		p.landmark.HasEpoch && r.topicID == p.landmark.TopicID && r.epoch < p.landmark.LeaderEpoch
}

// locate starts a lookup for the lost partitions, if one is due.
func (s *scheduler) locate() {
	if s.lost.len == 0 || s.leaders.locating || !s.reached(s.leaders.locateAt) {
		return
	}
	l, topics := &lookup{started: s.now}, map[string]bool{}
	for p := range s.lost.all() {
		s.enter(p, locating)
		l.lost, topics[p.Topic] = append(l.lost, p), true
	}
	l.topics = slices.Sorted(maps.Keys(topics))
	s.leaders.locating, s.out.lookups = true, append(s.out.lookups, l)
}

// refreshLeaders starts a lookup for the partitions that have a leader, if one is due.
func (s *scheduler) refreshLeaders() {
	ls := &s.leaders
	if ls.fullAt.IsZero() || s.fetchers.len() == 0 {
		ls.fullAt, ls.refreshedAt = s.now, s.now
	}
	if s.partitions.len()+s.fetchers.len() == 0 {
		clear(ls.routes)
	}
	interval := min(refreshInterval, s.opts.MetadataMaxAge)
	fullInterval := min(max(interval, time.Duration(s.partitions.len())*refreshEach), s.opts.MetadataMaxAge)
	for f := range s.fetchers.all() {
		if !f.silentSince.IsZero() && !f.quota.remembers(s.now) || f.inquiry != nil {
			fullInterval = min(fullInterval, refreshSilent)
		}
	}
	full := ls.brokersChanged || s.now.Sub(ls.fullAt) >= fullInterval
	if ls.refreshing || !full && (len(ls.brokers) < 2 || s.now.Sub(ls.refreshedAt) < interval) {
		return
	}
	l := &lookup{started: s.now, topics: []string{}}
	if ls.refreshedAt = s.now; full {
		topics := map[string]bool{}
		for p := range s.partitions.all() {
			topics[p.Topic] = true
		}
		l.topics = slices.AppendSeq(l.topics, maps.Keys(topics))
		slices.Sort(l.topics)
		ls.fullAt, ls.brokersChanged = s.now, false
	}
	ls.refreshing, s.out.lookups = true, append(s.out.lookups, l)
}

// located takes the answer to a lookup.
func (s *scheduler) located(l *lookup, meta *broker.Metadata, err error) {
	ls := &s.leaders
	if l.lost != nil {
		ls.locating = false
	} else {
		ls.refreshing = false
	}
	if err != nil {
		meta = &broker.Metadata{}
	} else if len(meta.Brokers) > 0 {
		ls.brokersChanged = ls.brokersChanged || ls.brokers != nil && !slices.Equal(ls.brokers, meta.Brokers)
		ls.brokers = meta.Brokers
	}
	refresh := l.lost == nil && len(l.topics) > 0 && len(meta.Brokers) > 0
	if refresh {
		clear(ls.routes)
	}
	for tp := range meta.Leaders {
		ls.routes[tp], _ = routeOf(meta, tp)
	}
	for _, p := range l.lost {
		if p.state == locating && !s.dropped(p) {
			s.relocate(p, meta, err, l.started)
		}
	}
	if !refresh {
		return
	}
	for p := range s.partitions.all() {
		if _, asked := slices.BinarySearch(l.topics, p.Topic); !asked || p.fetcher == nil || !p.placedAt.Before(l.started) {
			continue
		}
		// Metadata can lag, so a leader that still brings messages is left only for a successor.
		r, led := routeOf(meta, p.TopicPartition)
		if led && r != p.route && !p.stale(r) || !led && s.now.Sub(p.dataAt) > refreshInterval {
			s.relocate(p, meta, nil, s.now)
		}
	}
}

// relocate places p as the metadata says, or else leaves it lost.
func (s *scheduler) relocate(p *partition, meta *broker.Metadata, err error, since time.Time) {
	r, led := routeOf(meta, p.TopicPartition)
	patience := stalePatience
	if r.topicID != [16]byte{} {
		patience = stalePatienceWithID
	}
	_, exists := slices.BinarySearch(meta.Partitions[p.Topic], p.Partition)
	switch {
	case led && (!p.stale(r) || p.trouble.err != nil && s.now.Sub(p.trouble.since) > patience):
		s.place(p, r)
		return
	case led:
		err = errStaleLeader
	case exists:
		err = errNoLeader
	case err == nil && meta.Errors[p.Topic] == nil:
		err = errUnknownPartition // no sign of a deletion: a broker that has just started says so too
	}
	s.enter(p, locating)
	s.setFetcher(p, nil)
	s.lose(p, cmp.Or(err, meta.Errors[p.Topic]), since)
}

func routeOf(meta *broker.Metadata, tp kafka.TopicPartition) (r route, led bool) {
	r.leader, led = meta.Leaders[tp]
	r.epoch, r.topicID = noEpoch, meta.TopicIDs[tp.Topic]
	if epoch, known := meta.Epochs[tp]; known {
		r.epoch = epoch
	}
	return r, led
}
