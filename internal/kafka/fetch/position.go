package fetch

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
)

// An offset means something only in the log in which it was reached. If the topic
// is created again, or the log is truncated, and new messages pass the offset
// before we ask for it, the broker serves it without complaint.
//
// From Fetch version 13, each request names the topic's id and the leader epoch
// of the last batch that was read, and the broker itself objects.
//
// With any other broker we check the landmark: we fetch from the offset of the
// last entry that was read, and compare. That is done before anything more is
// delivered whenever the log may have been replaced unseen: at the start, after
// any error, and after a gap between two answers. A catch-up fetch does it always,
// if the entry is small. A poll cannot, for the broker would answer at once. So
// what a poll brings without a gap is delivered, and the landmark from before it
// is checked a little later, in an audit. That finds a topic which was created
// again in no time. A truncation needs a new leader, and so never comes unseen.

const (
	noEpoch = -1
	// maxGap is less than it takes real brokers to replace a log and refill it.
	maxGap = 250 * time.Millisecond
	// An audit is due after auditAfter. It costs an entry's bytes, so it waits a
	// second more for each auditRate of them, up to maxAuditWait.
	auditAfter   = time.Second
	auditRate    = 16 << 10
	maxAuditWait = 30 * time.Second
	// An entry is small if it is less than one smallShare of a fetch.
	smallShare = 16
	// A partition that has read nothing samples the entry before its position. The
	// second and last try asks for largeSample bytes.
	maxSamples  = 2
	largeSample = 128 << 10
	// trailLength is how many older landmarks a partition keeps.
	trailLength = 8
	// refusalPatience is how long a broker must refuse an offset which another may
	// have served. It could be a deposed leader that is the only one to answer.
	refusalPatience = 2 * time.Second
)

// purpose is why a partition is fetched.
type purpose uint8

const (
	reading   purpose = iota // for messages, from the position
	checking                 // for the landmark's entry, and messages if they follow it
	auditing                 // for the entry of an earlier landmark
	reaching                 // to see whether the log goes beyond the landmark
	preceding                // to see whether compaction has taken the offset before a set
	sampling                 // for an entry to make a landmark of
	probing                  // only to see whether the broker answers
)

// position is where a partition is, and in which log.
type position struct {
	offset   int64 // the next to fetch; or kafka.Earliest or kafka.Latest
	landmark kafka.Landmark
	// epochFrom is where the landmark's leader epoch began, as far as we saw; or -1.
	epochFrom int64
	// trail has earlier landmarks, oldest first, and sparser towards the past.
	trail    []kafka.Landmark
	heard    time.Time // see vouchedFor
	servedBy broker.Node
	samples  int

	// doubt says that nothing may be delivered until the landmark has been checked,
	// and justChecked that nothing has been since.
	doubt, justChecked bool
	// beyond says that the landmark lies at or above the high watermark.
	beyond bool
	// setStart, unless it is 0, is where a compressed set begins that has taken the
	// landmark's place. If the offset before it is there, compaction did not do that.
	setStart int64
	// epochFailed says that the broker's word on the epoch is not enough.
	epochFailed bool
	// epochInDoubt is doubt for a landmark that has an epoch and no entry.
	epochInDoubt bool
	// newLife says that there is a sign of the topic having been created again.
	// Only an entry that is still in its place outweighs it.
	newLife bool
	// replaced says that the log is known to be another. The landmark is then one
	// from the trail, in search of the last place where the two agree.
	replaced bool
	// searching says that the landmark has failed, and the next place is to be chosen.
	searching bool
	audit     kafka.Landmark
	auditAt   time.Time
	// newer keeps the landmark while that of an audit which has not passed takes its place.
	newer kafka.Landmark

	refusal refusal
}

// refusal is a run of answers that an offset is out of range.
type refusal struct {
	offset     int64
	ofLandmark bool
	by         broker.Node // zero until a lookup has agreed
	since      time.Time
}

func startAt(start kafka.Position) position {
	p := position{offset: start.Offset, epochFrom: -1}
	if start.Offset > 0 { // from offset 0, nothing can be skipped
		p.landmark, p.newLife, p.doubt = start.Landmark, start.Landmark.TopicIsNewer, start.Landmark.HasEntry
	}
	return p
}

func (p *position) auditDue(now time.Time) bool { return p.audit.HasEntry && !now.Before(p.auditAt) }

func (p *position) wantsSample() bool {
	return !p.landmark.HasEntry && p.offset > 0 && p.samples < maxSamples
}

// namesTopic reports whether fetches name the life of the topic that we are in.
// Any truncation then comes with a new leader epoch, and so with an error.
func (p *partition) namesTopic() bool {
	return p.fetcher.version >= versionTopicIDs && p.route.topicID != [16]byte{} && p.route.topicID == p.landmark.TopicID &&
		p.route.epoch != noEpoch
}

// trustsEpoch reports whether the broker can be left to check the position.
func (p *partition) trustsEpoch() bool {
	return p.namesTopic() && p.landmark.HasEntry && p.landmark.HasEpoch && !p.epochFailed && !p.newLife && !p.replaced
}

// vouchedFor returns until when an answer shows the log to have been the same. The
// broker may have given it at once, and a stall or a freeze have held it up since.
func (s *scheduler) vouchedFor(req *request) time.Time {
	return req.started.Add(min(req.conn.fetcher.roundTrip, s.now.Sub(req.started)))
}

// gap reports whether the log could have been replaced unseen by the time of an answer.
func (s *scheduler) gap(p *partition, at time.Time) bool {
	limit := maxGap + p.fetcher.roundTrip
	if s.opts.MinBytes > 1 { // this poll and the last may each have taken their whole wait
		limit += 2 * s.opts.MaxWait
	}
	if p.fetcher.quota.throttles(s.now) { // every check would come out of the quota
		limit += quotaWindow
	}
	return p.landmark.HasEntry && !p.namesTopic() && at.Sub(p.heard) > limit
}

// prepare returns what to ask for when p has its turn, given a share of the room.
func (s *scheduler) prepare(p *partition, share int64) partitionRequest {
	size, l := s.catchUpSize(p, share), p.landmark
	follows := l.HasEntry && l.Offset == p.offset-1 && !p.replaced
	small := follows && int(l.Size) < size/smallShare && !p.namesTopic()
	switch {
	case p.beyond:
		return partitionRequest{purpose: reaching, offset: l.Offset + 1, size: 1}
	case p.setStart > 0:
		return partitionRequest{purpose: preceding, offset: p.setStart - 1, size: s.opts.FetchSize}
	case p.auditDue(s.now):
		return partitionRequest{purpose: auditing, offset: p.audit.Offset, check: p.audit, size: int(p.audit.Size)}
	case p.doubt && !p.trustsEpoch(), !p.justChecked && (small || s.gap(p, s.now.Add(p.fetcher.latency))):
		if !follows && !p.starved || p.offset >= p.end && p.end >= 0 && !p.starved {
			size = 0
		}
		// One request stays within the fetch size, unless the entry alone is larger.
		return partitionRequest{purpose: checking, offset: l.Offset, check: l, size: max(min(size+int(l.Size), s.opts.FetchSize), int(l.Size))}
	case p.offset >= p.end && p.end >= 0 && p.wantsSample():
		return partitionRequest{purpose: sampling, offset: p.offset - 1, size: min(minAsk+p.samples*largeSample, s.opts.FetchSize)}
	default:
		return partitionRequest{offset: p.offset, size: size}
	}
}

// continuous reports whether a plain answer is known to be of the log that was read.
func (s *scheduler) continuous(p *partition, pr *partitionRequest, hasData bool) bool {
	switch {
	case pr.lastEpoch != noEpoch && p.fetcher.version >= versionTopicIDs:
		p.doubt = false
	case hasData && p.state == polling && s.gap(p, s.now):
		p.doubt = true
	}
	return !p.doubt
}

// checked takes the outcome of a check, and reports whether it has passed.
func (s *scheduler) checked(req *request, p *partition, pr *partitionRequest, c content) bool {
	if c.match == records.Same && !p.replaced {
		if pr.purpose == auditing {
			p.audit = kafka.Landmark{}
			return true
		}
		if s.checkNewer(p) {
			return false
		}
		p.doubt, p.justChecked, p.starved = false, true, false
		if p.newLife = false; p.landmark.TopicIsNewer || p.landmark.TopicID != p.route.topicID {
			s.setLandmark(p, p.landmark)
		}
		return true
	}
	p.fallBack(pr)
	largest := pr.size >= s.opts.FetchSize || p.starved
	switch {
	case c.match == records.Same:
		s.goBack(p, min(p.offset, p.landmark.Offset+1), p.landmark)
	case c.match == records.Different, c.match == records.Unknown && c.setStart == 0:
		s.logReplaced(p)
	case c.match == records.Unknown && c.setStart > 0:
		p.setStart = c.setStart
		s.goFirst(p)
	case c.match == records.Unknown:
		s.entryUnknown(p)
	case c.served == 0 && p.end <= p.landmark.Offset:
		p.beyond = true
		s.goFirst(p)
	case !largest:
		p.starved = true
		s.goFirst(p)
	case p.fetcher.version >= versionOversized && pr != &req.partitions[0]:
		p.wantsFirst = true
		s.goFirst(p)
	default:
		s.entryUnknown(p)
	}
	return false
}

// fallBack follows a check that has not passed. After an audit, what was read
// since its landmark is in doubt too.
func (p *partition) fallBack(pr *partitionRequest) {
	if p.doubt, p.epochFailed = true, true; pr.purpose == auditing {
		p.newer, p.landmark, p.audit, p.epochFrom = p.landmark, p.audit, kafka.Landmark{}, -1
	}
}

// checkNewer ends an audit that has shown no other log after all, and reports whether
// there was one. The log may still have been cut between the two landmarks.
func (s *scheduler) checkNewer(p *partition) bool {
	if !p.newer.HasEntry {
		return false
	}
	p.landmark, p.newer, p.doubt, p.beyond, p.refusal = p.newer, kafka.Landmark{}, true, false, refusal{}
	s.goFirst(p)
	return true
}

// reachedLandmark is for a log that has the landmark's offset, since the next one
// was not refused. A new leader serves it once its followers have caught up.
func (s *scheduler) reachedLandmark(p *partition) {
	if p.beyond = false; p.end > p.landmark.Offset {
		s.goFirst(p)
		return
	}
	err := fmt.Errorf("broker %s serves the log only up to %d, and it has been read up to %d", p.fetcher.node.Addr, p.end, p.offset)
	if p.onFollower() {
		s.lose(p, err, s.now)
		return
	}
	p.trouble.note("behind", s.now, err)
	s.enter(p, resting)
}

// entryUnknown is for a landmark whose entry has expired or been compacted away.
// Other signs decide then.
func (s *scheduler) entryUnknown(p *partition) {
	if p.setStart = 0; p.newLife || p.replaced {
		s.logReplaced(p)
		return
	}
	if s.checkNewer(p) {
		return
	}
	p.doubt, p.beyond, p.audit, p.trail, p.refusal = false, false, kafka.Landmark{}, nil, refusal{}
	s.setLandmark(p, kafka.Landmark{})
	s.goFirst(p)
}

// setLandmark tells the sink of a landmark that comes with no messages.
func (s *scheduler) setLandmark(p *partition, l kafka.Landmark) {
	l.TopicID, l.TopicIsNewer = p.route.topicID, false
	p.landmark = l
	p.sink.Push(feed.Chunk{From: p.offset, Next: p.offset, Landmark: l})
}

func (s *scheduler) sampled(p *partition, c content) {
	if p.samples++; c.before.HasEntry {
		s.setLandmark(p, c.before)
	}
	if p.offset >= p.end {
		s.caughtUp(p)
	} else {
		s.goFirst(p)
	}
}

// advance moves the position past a chunk.
func (s *scheduler) advance(p *partition, pr *partitionRequest, chunk feed.Chunk) {
	old, l := p.landmark, chunk.Landmark
	if old.HasEntry {
		p.remember(old)
		if pr.purpose == reading && !p.namesTopic() && !p.audit.HasEntry {
			wait := min(time.Duration(old.Size)*time.Second/auditRate, maxAuditWait)
			if p.fetcher.quota.throttles(s.now) {
				wait = maxAuditWait
			}
			p.audit, p.auditAt = old, s.now.Add(auditAfter+wait)
		}
	}
	if l.HasEpoch && (!old.HasEpoch || l.LeaderEpoch != old.LeaderEpoch) {
		p.epochFrom = records.EpochStart(chunk.Data, l.LeaderEpoch)
	}
	l.TopicID = p.route.topicID
	p.offset, p.landmark, p.justChecked, p.epochFailed, p.samples = chunk.Next, l, false, false, 0
}

// remember adds to the trail. When that is full, it drops the landmark whose loss
// leaves the smallest gap for its distance from the present.
func (p *position) remember(l kafka.Landmark) {
	if p.trail = append(p.trail, l); len(p.trail) <= trailLength {
		return
	}
	least, leastGap := 0, 0.0
	for i := 1; i < len(p.trail)-1; i++ {
		gap := float64(p.trail[i+1].Offset-p.trail[i-1].Offset) / float64(l.Offset-p.trail[i].Offset+1)
		if least == 0 || gap < leastGap {
			least, leastGap = i, gap
		}
	}
	p.trail = slices.Delete(p.trail, least, least+1)
}

// diverged handles a broker's word that the epoch which we named ends at end,
// before the position.
func (s *scheduler) diverged(p *partition, end int64) {
	if p.doubt, p.epochFailed = true, true; end <= p.landmark.Offset {
		s.logReplaced(p)
	} else { // the entry is there, and the position was moved on without it
		s.goFirst(p)
	}
}

// logReplaced starts the search for where to go on. Only a leader is believed.
func (s *scheduler) logReplaced(p *partition) {
	if p.onFollower() {
		s.lose(p, errors.New("the nearest replica has another log than the one that was read"), s.now)
		return
	}
	p.replaced, p.searching, p.beyond, p.audit, p.setStart = true, true, false, kafka.Landmark{}, 0
	s.enter(p, seeking)
}

func (s *scheduler) outOfRange(p *partition, pr *partitionRequest) {
	p.refusal.offset, p.refusal.ofLandmark = pr.offset, pr.purpose != reading && pr.purpose != probing
	if p.epochFailed, p.beyond = true, false; p.refusal.ofLandmark {
		p.fallBack(pr)
	}
	s.enter(p, seeking)
}

// goBack sends the reader to a place from which nothing of the new log is skipped.
func (s *scheduler) goBack(p *partition, offset int64, l kafka.Landmark) {
	how := feed.ErrTruncated
	if p.newLife {
		how = feed.ErrRecreated
	}
	if s.opts.Reset == 0 {
		s.fail(p, fmt.Errorf("%w: %w; none of it is skipped from offset %d on", feed.ErrOutOfRange, how, offset))
		return
	}
	l.TopicID, l.TopicIsNewer = p.route.topicID, false
	s.forget(p)
	p.sink.Reset(feed.Jump{To: kafka.Position{Offset: offset, Landmark: l}, Replaced: how})
}
