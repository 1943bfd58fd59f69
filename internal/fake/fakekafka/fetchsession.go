package fakekafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// fetchSession is the partitions that a client reads. One with id 0 lasts for
// a single request. In any other, later requests name only what has changed,
// and so do their responses.
type fetchSession struct {
	id, nextEpoch int32
	wanted        []*wanted
	byKey         map[fetchKey]*wanted
}

// session returns the request's session, brought up to date.
func (b *broker) session(req *kmsg.FetchRequest) (*fetchSession, *kerr.Error) {
	s := b.sessions[req.SessionID]
	switch {
	case req.Version < 7 || req.SessionEpoch <= 0:
		delete(b.sessions, req.SessionID)
		s = &fetchSession{byKey: map[fetchKey]*wanted{}}
		if req.Version >= 7 && req.SessionEpoch == 0 {
			s.id = int32(b.cluster.nextID())
			b.sessions[s.id] = s
		}
	case s == nil:
		return nil, kerr.FetchSessionIDNotFound
	case req.SessionEpoch != s.nextEpoch:
		return nil, kerr.InvalidFetchSessionEpoch
	}
	s.nextEpoch++
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			key := fetchKey{t.Topic, t.TopicID, p.Partition}
			if s.byKey[key] == nil {
				s.byKey[key] = &wanted{fetchKey: key, sent: [2]int64{-1, -1}}
				s.wanted = append(s.wanted, s.byKey[key])
			}
			s.byKey[key].request = p
		}
	}
	for _, t := range req.ForgottenTopics {
		for _, p := range t.Partitions {
			delete(s.byKey, fetchKey{t.Topic, t.TopicID, p})
		}
	}
	s.wanted = slices.DeleteFunc(s.wanted, func(w *wanted) bool { return s.byKey[w.fetchKey] == nil })
	return s, nil
}

// respond gathers what was found. In an incremental fetch, partitions that gave
// data go to the back, so that the others get their turn at the response's bytes.
func (s *fetchSession) respond(incremental bool) *kmsg.FetchResponse {
	resp := &kmsg.FetchResponse{SessionID: s.id}
	var front, back []*wanted
	for _, w := range s.wanted {
		found, bounds := w.found, [2]int64{w.found.HighWatermark, w.found.LogStartOffset}
		if !incremental || len(found.RecordBatches) > 0 || w.urgent() || bounds != w.sent {
			last := len(resp.Topics) - 1
			if last < 0 || resp.Topics[last].Topic != w.topic || resp.Topics[last].TopicID != w.topicID {
				resp.Topics = append(resp.Topics, kmsg.FetchResponseTopic{Topic: w.topic, TopicID: w.topicID})
				last++
			}
			resp.Topics[last].Partitions = append(resp.Topics[last].Partitions, found)
		}
		if w.sent, w.found.RecordBatches = bounds, nil; incremental && len(found.RecordBatches) > 0 {
			back = append(back, w)
		} else {
			front = append(front, w)
		}
	}
	s.wanted = slices.Concat(front, back)
	return resp
}
