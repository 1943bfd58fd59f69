package zkmember

import "github.com/zkconsumer/zkconsumer/internal/problem"

// The keys of a member's problems. Those that end in a slash are prefixes.
const (
	keysSession = "zookeeper/session/"
	keyExpired  = keysSession + "expired"
	keyDial     = keysSession + "dial"
	keyDoubt    = keysSession + "doubt"

	// These hold only while the member is in the group.
	keysGroup    = "zookeeper/group/"
	keyIDTaken   = keysGroup + "id"
	keyIdlePeers = keysGroup + "peers"
	keyCloseSize = keysGroup + "size"
	keysPlan     = keysGroup + "plan/"
	keysBlocked  = keysGroup + "blocked/"
)

// raise lists a problem, or clears it if err is nil.
func (m *Member) raise(key string, kind problem.Kind, err error) {
	m.opts.Events.Problems.Raise(key, problem.Problem{Kind: kind, Err: err})
}

// tell passes on something that is over.
func (m *Member) tell(err error) {
	m.opts.Events.Problems.Tell(problem.Problem{Kind: problem.Notice, Err: err})
}

// forgetGroup drops the timers and the problems of a member that is out of its group.
func (m *Member) forgetGroup() {
	m.auditor.alarm.stop()
	m.blocked.alarm.stop()
	m.auditor, m.blocked = auditor{}, blocked{}
	m.opts.Events.Problems.Replace(keysGroup, nil)
}
