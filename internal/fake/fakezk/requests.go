package fakezk

// Flags of a create.
const (
	flagEphemeral  = 1
	flagSequential = 2
)

// serve answers one request of an established session.
func (s *Server) serve(c *conn, d *decoder) {
	xid, op := d.int32(), d.int32()
	c.session.heardOn(c.link)
	if op != opPing {
		s.requests++
	}
	var body encoder
	result := ok
	switch op {
	case opPing, opSetAuth:
	case opClose:
		s.end(c.session, false)
		defer c.finish()
	case opSync:
		body.string(d.string())
	case opSetWatches:
		s.setWatches(c, d)
	case opExists, opGetData, opGetChildren, opGetChildren2:
		result = s.read(c, op, d, &body)
	case opGetACL:
		result = s.acl(d.string(), &body)
	case opCreate, opDelete, opSetData:
		tx := s.tree.begin()
		tx.session = c.session.id
		if w := decodeWrite(op, d); !d.short {
			result = s.apply(w, tx, &body)
			s.commit(tx)
		}
	case opMulti:
		if s.before34 {
			return
		}
		s.multi(c.session, d, &body)
	default:
		result = unimplemented
	}
	if d.short {
		c.close()
		return
	}
	c.reply(xid, s.tree.zxid, result, body)
}

func (s *Server) read(c *conn, op int32, d *decoder, body *encoder) code {
	path, watching := d.string(), d.bool()
	if watching && (s.tree.nodes[path] != nil || op == opExists) {
		s.addWatch(c, watch{path, isListing(op)})
	}
	return s.tree.read(op, path, body)
}

func isListing(op int32) bool { return op == opGetChildren || op == opGetChildren2 }

func (t *tree) read(op int32, path string, body *encoder) code {
	n := t.nodes[path]
	if n == nil {
		return noNode
	}
	if op == opGetData {
		body.bytes(n.data)
	}
	if isListing(op) {
		// In no particular order, as from a real server.
		body.int32(int32(len(n.children)))
		for name := range n.children {
			body.string(name)
		}
	}
	if op != opGetChildren {
		body.stat(n)
	}
	return ok
}

// acl answers that a node is open to all.
func (s *Server) acl(path string, body *encoder) code {
	n := s.tree.nodes[path]
	if n == nil {
		return noNode
	}
	const allPermissions = 31
	body.int32(1)
	body.int32(allPermissions)
	body.string("world")
	body.string("anyone")
	body.stat(n)
	return ok
}

// write is a create, delete, set or check.
type write struct {
	op             int32
	path           string
	data           []byte
	version, flags int32
}

func decodeWrite(op int32, d *decoder) write {
	w := write{op: op, path: d.string()}
	if op == opCreate || op == opSetData {
		w.data = d.bytes()
	}
	if op != opCreate {
		w.version = d.int32()
		return w
	}
	for acls := d.int32(); acls > 0 && !d.short; acls-- {
		_, _, _ = d.int32(), d.string(), d.string()
	}
	w.flags = d.int32()
	return w
}

// apply carries out w and, if it succeeds, appends its result to body.
func (s *Server) apply(w write, tx *txn, body *encoder) code {
	if s.refuses != nil && (w.op == opCreate || w.op == opSetData) && s.refuses(w.path) {
		return noAuth
	}
	switch w.op {
	case opCreate:
		var owner int64
		if w.flags&flagEphemeral != 0 {
			owner = tx.session
		}
		path, result := tx.create(w.path, w.data, owner, w.flags&flagSequential != 0)
		if result == ok {
			body.string(path)
		}
		return result
	case opSetData:
		result := tx.set(w.path, w.data, w.version)
		if result == ok {
			body.stat(tx.nodes[w.path])
		}
		return result
	case opDelete:
		return tx.delete(w.path, w.version)
	case opCheck:
		return tx.check(w.path, w.version)
	}
	return unimplemented
}

func (s *Server) multi(sess *session, d *decoder, body *encoder) {
	var writes []write
	for {
		op, last, _ := d.int32(), d.bool(), d.int32()
		if d.short {
			return
		}
		if last {
			break
		}
		writes = append(writes, decodeWrite(op, d))
	}
	tx := s.tree.begin()
	tx.session = sess.id
	for i, w := range writes {
		body.multiHeader(w.op, false, ok)
		if result := s.apply(w, tx, body); result != ok {
			tx.rollback()
			*body = failedMulti(len(writes), i, result)
			break
		}
	}
	body.multiHeader(opError, true, -1)
	s.commit(tx)
}

// failedMulti lists n results: success before the culprit, although all was
// undone, and "not attempted" after it.
func failedMulti(n, culprit int, cause code) encoder {
	var body encoder
	for i := range n {
		result := ok
		if i == culprit {
			result = cause
		} else if i > culprit {
			result = notAttempted
		}
		body.multiHeader(opError, false, result)
		body.int32(int32(result))
	}
	return body
}
