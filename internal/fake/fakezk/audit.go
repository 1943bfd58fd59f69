package fakezk

// ChangeKind says what happened to a node.
type ChangeKind int

// The kinds of change.
const (
	Created ChangeKind = iota
	Set
	Deleted
	// Expired is the deletion of an ephemeral node whose session was not closed
	// by its client.
	Expired
)

// Change is one entry of the transaction log.
type Change struct {
	Kind ChangeKind
	Path string
	// Data is the node's at the end of the transaction. It must not be changed.
	Data []byte
	// Session made the change, or ended. It is 0 for [Server.Put] and [Server.Delete].
	Session int64
	// Closing says that the change is part of the transaction that ends the session.
	Closing bool
}

// Audit calls fn for every change from now on, in order and before any client
// hears of it. The server is locked meanwhile, so fn must not use it.
func (s *Server) Audit(fn func(Change)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.auditors = append(s.auditors, fn)
}

// publish commits a transaction, tells the auditors and fires the watches.
func (s *Server) publish(tx *txn) []event {
	events := tx.commit()
	for _, e := range events {
		change := Change{Path: e.path, Session: tx.session, Closing: tx.closing}
		if n := s.tree.nodes[e.path]; n != nil {
			change.Data = n.data
		}
		switch {
		case e.kind == childrenChanged:
			continue
		case e.kind == dataChanged:
			change.Kind = Set
		case e.kind == nodeDeleted && tx.expiry:
			change.Kind = Expired
		case e.kind == nodeDeleted:
			change.Kind = Deleted
		}
		for _, audit := range s.auditors {
			audit(change)
		}
	}
	s.fire(events)
	return events
}
