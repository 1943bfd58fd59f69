package zksession

import (
	"strings"

	"github.com/go-zookeeper/zk"
)

// A server hangs up on a request above jute.maxbuffer, which is 1 MB by default.
// That does no harm. But it never checks the transaction that it makes of a
// request, and one above the limit cannot be read back: followers drop out, and
// the server does not start again.
const (
	// MaxRequest is how far to fill a multi, as counted by Size.
	MaxRequest = 512 << 10
	// maxTransaction is the size above which nothing is sent. Only one very large
	// node, such as a topic's or a registration, gets beyond MaxRequest.
	maxTransaction = 960 << 10
)

// secureACL lets the session's identities do everything, and anybody read.
//
// The server replaces the entry of the scheme "auth" by one for each identity,
// which is the only way in which a transaction outgrows its request. It ignores
// that entry's id, so we pad the id to the length of what will take its place.
// Then the server's own check of requests covers its transactions too, whatever
// its jute.maxbuffer is.
func secureACL(opts Options) []zk.ACL {
	const (
		entry = 12 + len("digest")
		hash  = 1 + 88 // a colon and, at most, SHA-512 in base 64
		// subject is room for the name in a client certificate.
		subject = 512
	)
	user, _, _ := strings.Cut(opts.Digest, ":")
	room := entry + len(user) + hash
	if opts.TLSFor != nil {
		room += entry + subject
	}
	return append([]zk.ACL{{Perms: zk.PermAll, Scheme: "auth", ID: strings.Repeat("-", room)}}, zk.WorldACL(zk.PermRead)...)
}

// Size is an upper bound on the bytes that ops take, both in a request and as the
// server stores them.
func (s *Session) Size(ops ...Op) int {
	const perOp, perEntry = 25, 12
	n := 0
	for _, op := range ops {
		n += perOp + len(s.ensemble.Chroot) + len(op.path) + len(op.data)
		if op.kind == opCreate && op.acl == nil {
			op.acl = s.acl
		}
		for _, entry := range op.acl {
			n += perEntry + len(entry.Scheme) + len(entry.ID)
		}
	}
	return n
}

// CloseSize is what an ephemeral node adds to the transaction that ends its
// session. From ZooKeeper 3.6 on, that one transaction lists them all.
func (s *Session) CloseSize(path string) int { return 4 + len(s.ensemble.Chroot) + len(path) }
