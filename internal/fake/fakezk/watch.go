package fakezk

type eventKind int32

const (
	nodeCreated     eventKind = 1
	nodeDeleted     eventKind = 2
	dataChanged     eventKind = 3
	childrenChanged eventKind = 4
)

type event struct {
	kind eventKind
	path string
}

// watch is on a node's existence and data, or on its children. It belongs to a
// connection, not to a session: a client that reconnects sets it again.
type watch struct {
	path     string
	children bool
}

func (s *Server) addWatch(c *conn, w watch) {
	if s.watches[w] == nil {
		s.watches[w] = map[*conn]struct{}{}
	}
	s.watches[w][c] = struct{}{}
}

func (s *Server) dropWatches(c *conn) {
	for w, conns := range s.watches {
		if delete(conns, c); len(conns) == 0 {
			delete(s.watches, w)
		}
	}
}

// fire uses up the watches that the events touch. A connection hears of each
// event once, even if it watched both the data and the children.
func (s *Server) fire(events []event) {
	for _, e := range events {
		first := watch{e.path, e.kind == childrenChanged}
		told := s.watches[first]
		delete(s.watches, first)
		for c := range told {
			c.notify(e)
		}
		if e.kind != nodeDeleted {
			continue
		}
		second := watch{e.path, true}
		for c := range s.watches[second] {
			if _, done := told[c]; !done {
				c.notify(e)
			}
		}
		delete(s.watches, second)
	}
}

// setWatches restores a client's watches after a reconnect, and fires those
// whose change it missed.
func (s *Server) setWatches(c *conn, d *decoder) {
	seen := d.int64()
	data, exist, children := d.strings(), d.strings(), d.strings()
	for _, p := range data {
		switch n := s.tree.nodes[p]; {
		case n == nil:
			c.notify(event{nodeDeleted, p})
		case n.mzxid > seen:
			c.notify(event{dataChanged, p})
		default:
			s.addWatch(c, watch{p, false})
		}
	}
	for _, p := range exist {
		if s.tree.nodes[p] != nil {
			c.notify(event{nodeCreated, p})
		} else {
			s.addWatch(c, watch{p, false})
		}
	}
	for _, p := range children {
		switch n := s.tree.nodes[p]; {
		case n == nil:
			c.notify(event{nodeDeleted, p})
		case n.pzxid > seen:
			c.notify(event{childrenChanged, p})
		default:
			s.addWatch(c, watch{p, true})
		}
	}
}

func (c *conn) notify(e event) {
	const notification, connected = -1, 3
	if c.link.stale != nil {
		return
	}
	var body encoder
	body.int32(int32(e.kind))
	body.int32(connected)
	body.string(e.path)
	c.reply(notification, -1, ok, body)
}
