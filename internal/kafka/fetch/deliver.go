package fetch

import (
	"bytes"
	"fmt"
	"math"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
)

// maxShare bounds what a broker can make us allocate for one partition, unless
// the fetch size is larger.
const maxShare = 128 << 20

// step is what comes next for a partition.
type step int

const (
	poll step = iota
	drain
	rest
	lookUpEnd
	findLeader
	forget
)

// deliver passes one share to its sink. It runs without the mutex, while the
// partition is busy. The error is the cause of findLeader.
func (m *Manager) deliver(req *request, a *ask, s *share, resp *response, hasRoom bool) (step, error) {
	p := a.p
	if s.code != sarama.ErrNoError {
		return m.refused(p, s.code)
	}
	end := s.highWatermark
	if m.opts.ReadCommitted && s.lastStable >= 0 {
		end = s.lastStable
	}
	if end >= 0 && end != p.end {
		p.end = end
		p.sink.SetEnd(end)
	}
	switch limit := max(maxShare, m.opts.FetchSize); {
	case s.size == 0 && p.offset >= p.end:
		return poll, nil
	case !hasRoom:
		return drain, nil
	case s.size > limit:
		return p.fail(fmt.Errorf("%w: the broker sent %d bytes at once; raise fetch.message.max.bytes (%d) to accept more than %d",
			records.ErrTooLarge, s.size, m.opts.FetchSize, limit)), nil
	}
	data := resp.records(s.size)
	if resp.err != nil {
		return findLeader, resp.err
	}

	logEnd := s.highWatermark
	if logEnd < 0 {
		logEnd = math.MaxInt64
	}
	whole, next, err := records.ScanBefore(data, p.offset, logEnd)
	switch {
	case whole > 0:
		p.push(data, whole, next, s.aborted, m.opts.FetchSize)
		// A share that is far from full has left little behind: what was written
		// as the broker answered. The next poll gets that soonest.
		if err == nil && (next >= p.end || req.wait > 0 && whole == len(data) && whole < a.size/2) {
			return poll, nil
		}
		return drain, nil
	case err != nil:
		return p.damaged(err), nil
	default:
		return m.nothingWhole(req, a, data), nil
	}
}

func (p *partition) push(data []byte, whole int, next int64, aborted []feed.Aborted, fetchSize int) {
	chunk := feed.Chunk{Data: data[:whole:whole], From: p.offset, Next: next, Aborted: aborted}
	if whole < len(data)/2 {
		chunk.Data = bytes.Clone(chunk.Data) // the budget does not count the cut-off tail
	}
	// The next message is likely to be about as large as this one.
	first := records.EntrySize(data)
	p.need = int(min(max(2*first, records.EntrySize(data[whole:])), int64(fetchSize)))
	p.oversized = first > int64(fetchSize)
	p.density = int(int64(whole)/(next-p.offset)) + 1
	p.offset, p.suspect = next, false
	p.sink.Push(chunk)
}

// nothingWhole handles a share without one whole message, from a partition that
// is behind. It tries a larger size, then first place, before it blames the message.
func (m *Manager) nothingWhole(req *request, a *ask, data []byte) step {
	p, limit := a.p, m.opts.FetchSize
	size := records.EntrySize(data)
	switch {
	case a.size < limit:
		p.need = limit
		if size > int64(a.size) {
			p.need = int(min(size, int64(limit)))
		}
		p.oversized = size > int64(limit) && req.version >= versionOversized
		return drain
	case req.version >= versionOversized && a != &req.asks[0]:
		p.need, p.oversized = limit, true
		return drain
	case len(data) == 0:
		p.need = limit
		if req.wait > 0 {
			return drain
		}
		return rest
	case req.version < versionOversized && size > int64(limit):
		return p.fail(fmt.Errorf("%w: it has %d bytes, more than fetch.message.max.bytes (%d)", records.ErrTooLarge, size, limit))
	case req.version < versionOversized && len(data) >= limit:
		return p.fail(fmt.Errorf("%w: it does not fit in fetch.message.max.bytes (%d)", records.ErrTooLarge, limit))
	default:
		p.need = limit
		return p.damaged(fmt.Errorf("%w: the broker sent %d bytes that hold no whole message at this offset", records.ErrCorrupt, len(data)))
	}
}

// damaged fetches once more before it fails the sink. The damage may have been
// done on the way, or the log may have grown while the broker answered.
func (p *partition) damaged(err error) step {
	if p.suspect {
		return p.fail(err)
	}
	p.suspect = true
	return drain
}

func (p *partition) fail(err error) step {
	p.sink.Fail(p.offset, err)
	return forget
}

// refused handles a partition's error code.
func (m *Manager) refused(p *partition, code sarama.KError) (step, error) {
	switch code {
	case sarama.ErrOffsetOutOfRange:
		if m.opts.Reset == 0 {
			return p.fail(fmt.Errorf("%w: %w", feed.ErrOutOfRange, code)), nil
		}
		p.seek = m.opts.Reset
		return lookUpEnd, nil
	case sarama.ErrInvalidMessage:
		return p.fail(fmt.Errorf("%w: %w", records.ErrCorrupt, code)), nil
	case sarama.ErrMessageSizeTooLarge:
		return p.fail(fmt.Errorf("%w for fetch.message.max.bytes (%d): %w", records.ErrTooLarge, m.opts.FetchSize, code)), nil
	case sarama.ErrUnsupportedCompressionType, sarama.ErrUnsupportedVersion, sarama.ErrUnsupportedForMessageFormat:
		return p.fail(fmt.Errorf("%w (is broker.version set too low?)", code)), nil
	default:
		return findLeader, broker.CodeError(code)
	}
}
