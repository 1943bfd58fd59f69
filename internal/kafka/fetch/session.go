package fetch

import (
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// minSession is the fewest partitions that are worth one of a broker's few
// places for sessions.
const minSession = 8

// session is a long poll's fetch session. The broker remembers the partitions, so
// that a request names only those that have changed, and its answer only those
// with news. The scheduler knows nothing of it.
type session struct {
	id int32
	// epoch is that of the next request. At 0 it names all partitions, and asks for
	// a new session in place of the one with this id.
	epoch   int32
	version int16
	// cached is what the broker has; nil while the request is outside a session.
	cached map[partitionKey]*cachedPartition
	round  int
}

type cachedPartition struct {
	terms
	index, round int // where it was in the last request that had it, and which that was
}

// terms is what a request says of a partition.
type terms struct {
	offset           int64
	size             int
	epoch, lastEpoch int32
}

func (s *session) incremental() bool { return s.epoch > 0 }

// begin sets the session's fields in b.
func (s *session) begin(b *kmsg.FetchRequest, req *request) {
	wanted := req.conn.role == longPoll && b.Version >= versionSessions && (len(req.partitions) >= minSession || s.incremental())
	if !wanted || b.Version != s.version {
		s.restart()
	}
	b.SessionID, b.SessionEpoch = s.id, s.epoch
	s.version = b.Version
	s.round++
	if !wanted {
		b.SessionEpoch = -1
	} else if !s.incremental() {
		s.cached = make(map[partitionKey]*cachedPartition, len(req.partitions))
	}
}

// knows notes the request's ith partition, and reports whether it can be left out.
func (s *session) knows(i int, key partitionKey, pr *partitionRequest) bool {
	if s.cached == nil {
		return false
	}
	c := s.cached[key]
	if c == nil {
		c = new(cachedPartition)
		s.cached[key] = c
	}
	was := c.terms
	*c = cachedPartition{terms{pr.offset, pr.size, pr.route.epoch, pr.lastEpoch}, i, s.round}
	return c.terms == was
}

// forgotten drops the partitions that are not among the request's n, and lists them.
func (s *session) forgotten(n int) (topics []kmsg.FetchRequestForgottenTopic) {
	if len(s.cached) <= n {
		return nil
	}
	for key, c := range s.cached {
		if c.round == s.round {
			continue
		}
		delete(s.cached, key)
		i := slices.IndexFunc(topics, func(t kmsg.FetchRequestForgottenTopic) bool { return topicKey{t.Topic, t.TopicID} == key.topicKey })
		if i < 0 {
			i, topics = len(topics), append(topics, kmsg.FetchRequestForgottenTopic{Topic: key.name, TopicID: key.id})
		}
		topics[i].Partitions = append(topics[i].Partitions, key.partition)
	}
	return topics
}

// answered takes the session id of an answer, which is 0 if the broker keeps none.
func (s *session) answered(id int32, r result) {
	switch {
	case s.cached == nil || id == 0:
		s.id = 0
		s.restart()
	case r.refused() && !s.incremental(), s.epoch == math.MaxInt32:
		s.restart()
	default:
		s.id = id
		s.epoch++
	}
}

// restart is for when the broker may not have what we think it has.
func (s *session) restart() { s.epoch, s.cached = 0, nil }
