package fetch

import (
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
)

// The events of one fetch, in their order: heard when the answer begins; for each
// partition with news offer, and accept if its bytes were wanted; then finish.

const (
	// maxPartitionBytes bounds what a broker can make us allocate for one
	// partition, unless the fetch size is larger.
	maxPartitionBytes = 128 << 20
	// idlePause keeps a broker that answers polls early and empty from making us spin.
	idlePause = 50 * time.Millisecond
	// fewMarkers is how many offsets at a log's end may well hold no message.
	fewMarkers = 16
)

// errServedBelow is for entries below the offset asked for, with a gap after them.
// Either an offset was damaged on the way, or the broker has converted a batch whose
// tail was compacted away. Only a second fetch tells.
var errServedBelow = fmt.Errorf("%w: the broker served an earlier offset in place of this one", records.ErrCorrupt)

// heard says that bytes of the answer have come, in the given version.
func (s *scheduler) heard(req *request, version int16) {
	req.answered, req.heardAt, req.conn.fetcher.version = true, s.now, version
}

// offer takes a partition's header, and reports whether its records are wanted.
func (s *scheduler) offer(req *request, pr *partitionRequest, h *partitionHeader) bool {
	p := pr.p
	if req.news = true; p.request != req || s.dropped(p) {
		return false
	}
	if h.code != kafka.NoError {
		s.refused(p, pr, h.code)
		return false
	}
	if end := h.end(s.opts.ReadCommitted); end >= 0 && end != p.end {
		p.end = end
		p.sink.SetEnd(end)
	}
	switch limit := max(maxPartitionBytes, 2*s.opts.FetchSize); {
	case h.readReplica >= 0 && h.readReplica != p.fetcher.node.ID:
		s.follow(p, h.readReplica)
	case h.divergesAt >= 0:
		s.diverged(p, h.divergesAt)
	case pr.purpose == probing:
		p.trouble = trouble{}
		s.goFirst(p)
	case pr.purpose == reaching:
		s.reachedLandmark(p)
	case pr.purpose == reading && !s.continuous(p, pr, h.size > 0):
		s.goFirst(p)
	case h.size == 0:
		s.accept(req, pr, content{})
	case h.size > limit:
		s.fail(p, fmt.Errorf("%w: the broker sent %d bytes at once; raise fetch.message.max.bytes (%d) to accept more than %d",
			records.ErrTooLarge, h.size, s.opts.FetchSize, limit))
	case !s.admit(p, int64(h.size)):
		if h.size > pr.size {
			p.entrySize, p.wantsFirst = h.size, h.size > s.opts.FetchSize
		}
		p.trouble = trouble{}
		s.enter(p, waiting)
	default:
		p.reading = true
		s.expectBy(req)
		return true
	}
	return false
}

// content is what a partition's records turned out to hold.
type content struct {
	served int           // bytes
	match  records.Match // with the landmark that was to be checked
	// setStart, if the match is Unknown, is what records.UnbrokenSet says.
	setStart int64
	// below is how many bytes were whole entries below the position, and before
	// the landmark of the last of them.
	below  int
	before kafka.Landmark
	// chunk has the whole entries from the position on, if there are any.
	chunk feed.Chunk
	// What follows them: damage, padding, or an entry of cutOff bytes.
	err    error
	padded bool
	cutOff int64
}

// inspect looks at the headers in data. It needs nothing of the scheduler, so that
// connections can do it side by side.
func inspect(pr *partitionRequest, h *partitionHeader, data []byte) content {
	c := content{served: len(data)}
	if pr.purpose == preceding {
		c.before = records.Describe(data)
		return c
	}
	if pr.check.HasEntry {
		if c.match = records.Compare(pr.check, data); c.match == records.Unknown {
			c.setStart = records.UnbrokenSet(pr.check, data)
		}
		if c.match != records.Same || pr.purpose != checking || pr.offset >= pr.from {
			c.cutOff = records.EntrySize(data)
			return c
		}
	}
	c.below, c.before = records.Below(data, pr.from)
	if pr.purpose == sampling && !c.before.HasEntry {
		c.before = records.Describe(data) // the header is enough
	}
	// Entries below the position are expected if they were asked for, and believed
	// if they came twice.
	skipped := 0
	if pr.offset < pr.from || pr.recheck {
		skipped = c.below
	} else if next := records.Describe(data[c.below:]); c.below > 0 && next.Offset > pr.from {
		c.err = errServedBelow
		return c
	}
	logEnd := h.highWatermark
	if logEnd < 0 {
		logEnd = math.MaxInt64
	}
	sound, err := records.ScanBefore(data[skipped:], pr.from, logEnd)
	end := max(skipped+sound.Size, c.below)
	c.err, c.padded = err, records.IsPadding(data[end:])
	if !c.padded {
		c.cutOff = records.EntrySize(data[end:])
	}
	if sound.Size > 0 {
		c.chunk = feed.Chunk{
			Data: data[skipped:end:end], From: pr.from, Next: sound.Next, Aborted: h.aborted,
			Landmark: records.Describe(data[skipped+sound.LastAt : end]),
		}
	}
	return c
}

// accept takes a partition's records.
func (s *scheduler) accept(req *request, pr *partitionRequest, c content) {
	p := pr.p
	if p.request != req || s.dropped(p) || pr.check.HasEntry && !s.checked(req, p, pr, c) {
		return
	}
	p.heard = s.vouchedFor(req)
	switch {
	case len(c.chunk.Data) > 0:
		s.deliver(p, pr, c)
	case pr.purpose == sampling:
		s.sampled(p, c)
	case pr.purpose == preceding && c.before.HasEntry && c.before.Offset == pr.offset:
		s.logReplaced(p)
	case pr.purpose == preceding:
		s.entryUnknown(p)
	case pr.purpose == reading && c.err != nil:
		s.damaged(p, c.err)
	case p.offset >= p.end && (c.served == 0 || pr.purpose != reading):
		s.caughtUp(p)
	case pr.purpose != reading || p.state == polling:
		p.entrySize = max(p.entrySize, int(min(c.cutOff, int64(s.opts.FetchSize))))
		s.goFirst(p)
	default:
		s.nothingWhole(req, p, pr, c)
	}
}

func (s *scheduler) deliver(p *partition, pr *partitionRequest, c content) {
	chunk, size := c.chunk, len(c.chunk.Data)
	// The next entry is likely to be about as large as the last.
	entrySize := int(min(max(c.cutOff, int64(chunk.Landmark.Size)), maxPartitionBytes))
	p.appetite = appetite{
		bytesPerOffset: int(int64(size)/(chunk.Next-p.offset)) + 1,
		entrySize:      entrySize, wantsFirst: entrySize > s.opts.FetchSize && p.fetcher.version >= versionOversized,
	}
	if s.now.Sub(p.dataAt) < hotFor {
		p.hotUntil = s.now.Add(hotFor)
	}
	p.dataAt, p.fetcher.newsAt = s.now, s.now
	s.advance(p, pr, chunk)
	chunk.Landmark = p.landmark
	p.sink.Push(chunk)
	// A poll's answer that is far from full has left little behind: what was written
	// as the broker answered. The next poll gets that soonest.
	if c.err == nil && (p.offset >= p.end || p.state == polling && size == c.served && size < pr.size/2) {
		s.caughtUp(p)
	} else {
		s.inOrder(p)
		s.enter(p, waiting)
	}
}

// inOrder notes that the partition's broker has served its position.
func (s *scheduler) inOrder(p *partition) {
	if r := p.refusal; r.by != (broker.Node{}) && !r.ofLandmark && r.offset == p.offset && p.offset > p.end {
		return // it has served only the landmark, and the next refusal must count as the second
	}
	p.trouble, p.refusal, p.servedBy = trouble{}, refusal{}, p.fetcher.node
}

func (s *scheduler) caughtUp(p *partition) {
	s.inOrder(p)
	p.starved, p.justChecked = false, false
	if p.doubt || p.wantsSample() {
		s.goFirst(p)
		return
	}
	if f := p.fetcher; p.state == fetching && !s.hot(p) {
		f.longNewsAt, f.newsAt = s.now, s.now
	}
	s.enter(p, caughtUp)
}

// nothingWhole handles an answer without one whole message, for a partition that
// is behind. It tries a larger size, then first place, before it blames the message.
func (s *scheduler) nothingWhole(req *request, p *partition, pr *partitionRequest, c content) {
	limit, sendsFirstWhole := s.opts.FetchSize, p.fetcher.version >= versionOversized
	needed := int64(c.below) + c.cutOff
	switch {
	case pr.size < limit && c.cutOff > 0 && needed > int64(pr.size) && p.entrySize < limit:
		p.entrySize = int(min(needed, int64(limit)))
	case pr.size < limit && !p.starved:
		p.starved = true
	case sendsFirstWhole && pr != &req.partitions[0]:
		p.wantsFirst = true
	case c.below > 0 && !p.recheck:
		p.recheck = true
	case c.below > 0:
		// A broker serves the batch that holds the offset. Converted to an older
		// format it has come twice with only earlier messages, so this one is gone.
		p.offset++
	case c.served == 0 || c.padded:
		// Transaction markers and compaction leave offsets without a message. But a
		// broker that converts also sends nothing for a batch that is too large.
		if (c.padded || !sendsFirstWhole) && p.end-p.offset > fewMarkers {
			p.trouble.note("empty", s.now, fmt.Errorf("the log goes on to %d, but broker %s sends nothing for offset %d "+
				"(is broker.version too low for its messages, or fetch.message.max.bytes too small?)", p.end, p.fetcher.node.Addr, p.offset))
		} else {
			s.inOrder(p)
		}
		s.enter(p, resting)
		return
	case !sendsFirstWhole && c.cutOff > int64(limit):
		s.fail(p, fmt.Errorf("%w: it has %d bytes, more than fetch.message.max.bytes (%d)", records.ErrTooLarge, c.cutOff, limit))
		return
	case !sendsFirstWhole && c.served >= limit:
		s.fail(p, fmt.Errorf("%w: it does not fit in fetch.message.max.bytes (%d)", records.ErrTooLarge, limit))
		return
	default:
		p.starved = true
		s.damaged(p, fmt.Errorf("%w: the broker sent %d bytes that hold no whole message at this offset", records.ErrCorrupt, c.served))
		return
	}
	s.goFirst(p)
}

// damaged fetches once more before it fails the sink. The damage may have been
// done on the way, or the log may have grown while the broker answered.
func (s *scheduler) damaged(p *partition, err error) {
	if p.recheck {
		s.fail(p, err)
		return
	}
	p.recheck = true
	s.goFirst(p)
}

func (s *scheduler) fail(p *partition, err error) {
	s.forget(p)
	p.sink.Fail(p.offset, err)
}

// refused handles a partition's error code.
func (s *scheduler) refused(p *partition, pr *partitionRequest, code kafka.Code) {
	err := broker.CodeError(code)
	var failure error
	switch code { //nolint:exhaustive // all others are mended by a new lookup, or by time
	case kafka.CorruptMessage:
		failure = fmt.Errorf("%w: %w", records.ErrCorrupt, err)
	case kafka.MessageTooLarge:
		failure = fmt.Errorf("%w for fetch.message.max.bytes (%d): %w", records.ErrTooLarge, s.opts.FetchSize, err)
	case kafka.UnsupportedCompressionType, kafka.UnsupportedVersion, kafka.UnsupportedForMessageFormat:
		failure = fmt.Errorf("%w (is broker.version set too low?)", err)
	}
	switch {
	case pr.purpose == sampling && (failure != nil || code == kafka.OffsetOutOfRange):
		p.samples = maxSamples
		s.goFirst(p)
	case p.onFollower():
		s.lose(p, err, s.now)
	case pr.purpose == preceding && (failure != nil || code == kafka.OffsetOutOfRange):
		s.entryUnknown(p)
	case code == kafka.OffsetOutOfRange:
		s.outOfRange(p, pr)
	case failure == nil:
		s.lose(p, err, s.now)
	case pr.check.HasEntry: // the trouble is with a message that is not due
		s.entryUnknown(p)
	default:
		s.fail(p, failure)
	}
}

// result is how a request ended.
type result struct {
	err      error
	version  int16
	bytes    int
	throttle time.Duration
	// mentioned is the number of partitions in the answer. In a session, a poll's
	// answer leaves out those without news.
	mentioned int
	// unanswered says that the request must be sent again, in a new session.
	unanswered bool
	// The times from the sending to the answer's first byte, and to its last.
	first, whole time.Duration
}

// refused reports an answer that the broker's quota has left empty.
func (r result) refused() bool {
	return r.throttle > 0 && r.mentioned == 0 && r.version >= versionClientWaits
}

// finish takes back the partitions that got no answer of their own, and reports
// whether to close the connection.
func (s *scheduler) finish(req *request, r result) (hangUp bool) {
	c, f := req.conn, req.conn.fetcher
	c.busy = false
	if f.retired {
		return true
	}
	s.touch(f)
	if r.err != nil {
		s.broke(req, r.err)
		return true
	}
	hangUp = f.quota.observe(s.now, req.maxBytes, r)
	if c.role == catchUp && !r.refused() {
		f.measure(r.first, r.whole)
	}
	for i := range req.partitions {
		switch p := req.partitions[i].p; {
		case p.request != req:
		case c.role != catchUp:
			if !r.refused() && !r.unanswered {
				p.heard = s.vouchedFor(req)
			}
			s.enter(p, caughtUp)
		case r.refused():
			s.enter(p, waiting)
		default:
			p.trouble.note("left out", s.now, fmt.Errorf("broker %s leaves it out of its answers", f.node.Addr))
			s.enter(p, resting)
		}
	}
	early := !req.news && r.whole < req.wait/2
	if early && c.wasEarly { // once is normal, as when a log starts a new segment
		c.idleUntil = s.now.Add(min(req.wait, idlePause))
	}
	if c.wasEarly = early; c.role == longPoll && (early || req.news) && r.throttle == 0 {
		f.longNewsAt = s.now
	}
	return hangUp
}

// broke handles a connection that failed.
func (s *scheduler) broke(req *request, err error) {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		s.timedOut(req.conn.fetcher, err, req.expected())
		return
	}
	for _, pr := range req.partitions {
		if pr.p.request == req {
			s.lose(pr.p, err, s.now)
		}
	}
}

// timedOut gives up all of a fetcher's connections. They may be as dead as the one
// that was silent, and each would take a timeout of its own to show it.
func (s *scheduler) timedOut(f *fetcher, err error, since time.Time) {
	for p := range s.partitions.all() {
		if p.fetcher == f {
			s.lose(p, err, since)
		}
	}
	s.retire(f)
	f.quota.timedOut()
	s.quotas[f.node] = f.quota
}
