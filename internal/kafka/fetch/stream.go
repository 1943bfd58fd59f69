package fetch

import "github.com/zkconsumer/zkconsumer/internal/kafka/feed"

const (
	// minProbe is the least asked of a partition whose backlog is unknown.
	minProbe = 512
	// minAsk is the least asked of any other.
	minAsk = 8 << 10
)

// stream shares out the room in one queue.
type stream struct {
	budget  *feed.Budget
	members int
	// granted is the room promised to requests that are not yet answered.
	granted int64
	// line holds the partitions that may be behind, longest waiting first.
	line []*partition
}

func (p *partition) getInLine() { p.stream.line = append(p.stream.line, p) }

func (m *Manager) grantAll() {
	for _, s := range m.streams {
		m.grant(s)
	}
}

// grant passes partitions from the line to their fetchers while there is room.
// The last may get more than is left, so that no request is too small to be
// worth making.
func (m *Manager) grant(s *stream) {
	for len(s.line) > 0 {
		room := s.budget.Room() - s.granted
		if room <= 0 {
			return
		}
		p := s.line[0]
		share := room / int64(len(s.line))
		s.line[0], s.line = nil, s.line[1:]
		switch f := p.fetcher; {
		case p.dead():
			m.forget(p)
		case f.late:
			f.parked = append(f.parked, p)
		default:
			p.granted = p.drainSize(share, m.opts.FetchSize)
			s.granted += int64(p.granted)
			f.ready = append(f.ready, p)
			f.wakeDrain()
		}
	}
}

// drainSize is how much to ask for: the whole backlog if it is known, so that
// partitions which are little behind share one request, and otherwise an even
// share of the room.
func (p *partition) drainSize(share int64, limit int) int {
	size := max(share, minProbe)
	if lag := p.end - p.offset; lag > 0 {
		size = max(share, minAsk)
		if p.density > 0 {
			backlog := min(lag, int64(limit)) * int64(p.density)
			size = max(size, backlog+backlog/4)
		}
	}
	return int(min(max(size, int64(p.need)), int64(limit)))
}

// pollSize is how much to ask of a partition that has caught up. Few of them
// have data at once, so the room is overbooked.
func (s *stream) pollSize() int64 {
	const overbooking = 4
	return max(overbooking*s.budget.Room()/int64(max(s.members, 1)), minAsk)
}
