package migrate

import (
	"context"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// generousSide grants every claim, and notes whether its member is in the group.
type generousSide struct {
	ZooKeeperMembership
	session *zksession.Session
	joined  bool
}

func (s *generousSide) Session(context.Context) (*zksession.Session, error) { return s.session, nil }
func (s *generousSide) Release(context.Context, []*group.Claim) error       { return nil }
func (s *generousSide) Withdraw(context.Context) error                      { return nil }

func (s *generousSide) Join(context.Context, group.Subscription) error {
	s.joined = true
	return nil
}

func (s *generousSide) Leave(context.Context) error {
	s.joined = false
	return nil
}

func (s *generousSide) ClaimIf(_ context.Context, want group.Assignment, _ ...zksession.Op) (claims []*group.Claim, _ error) {
	for tp := range want {
		claims = append(claims, group.NewClaim(group.NewLease(), tp, 0))
	}
	return claims, nil
}

// joinedMember returns a member in ZooKeeper, and a call that begins a switch.
func joinedMember(s *scene) (m *Member, zk *generousSide, beginSwitch func()) {
	zk = &generousSide{session: s.ZK}
	s.must(s.server.Put(s.ID.Root(), nil))
	m, err := open(s.ctx, Options{Group: s.ID, Events: group.Events{Wake: func() {}}}, func(Hooks) (Sides, error) { return Sides{ZooKeeper: zk}, nil })
	s.must(err)
	s.must(m.Join(s.ctx, group.Subscription{}))
	return m, zk, func() {
		s.must(s.write(s.ctx, znodes.StoredMarker{}, znodes.Marker{Phase: znodes.LeavingZooKeeper, Storage: zooKeeperStorage}))
		_, _, err := m.readMarker(s.ctx)
		s.must(err)
	}
}

// Were it to leave sooner, the others would copy the offsets before its last commit.
func TestMemberLeavesItsSideOnlyOnceItsClaimsAreReleased(t *testing.T) {
	s := newScene(t)
	m, zk, beginSwitch := joinedMember(s)
	claims, err := m.Claim(s.ctx, group.Assignment{{Topic: "t"}: 0, {Topic: "t", Partition: 1}: 0})
	s.must(err)
	beginSwitch()
	for left := 2; left >= 0; left-- {
		s.must(m.Release(s.ctx, claims[left:]))
		claims = claims[:left]
		target, err := m.Reconcile(s.ctx)
		s.must(err)
		if !target.Pending || len(target.Assignment) > 0 || zk.joined != (left > 0) {
			t.Errorf("with %d claims the target is %+v, and the member is in the group: %t", left, target, zk.joined)
		}
	}
}

func TestWithdrawnMemberDoesNotComeBackToASideThatTheGroupHasLeft(t *testing.T) {
	s := newScene(t)
	m, zk, beginSwitch := joinedMember(s)
	s.must(m.Withdraw(s.ctx))
	_, err := m.Reconcile(s.ctx)
	if s.must(err); zk.joined {
		t.Error("it is in the group after Withdraw")
	}
	beginSwitch()
	if s.must(m.Join(s.ctx, group.Subscription{})); zk.joined {
		t.Error("it has registered during a switch")
	}
}

// A round that finds the seal fails, and is tried again after a pause. A wake would cut that out.
func TestSealWakesNobodyWhileTheMarkerIsUnchanged(t *testing.T) {
	s := newScene(t)
	s.must(s.server.Put(s.ID.Root(), nil))
	wakes := 0
	m, err := open(s.ctx, Options{Group: s.ID, Events: group.Events{Wake: func() { wakes++ }}},
		func(Hooks) (Sides, error) { return Sides{ZooKeeper: &generousSide{session: s.ZK}}, nil })
	s.must(err)
	before := wakes
	if m.foundSeal(); wakes != before {
		t.Error("the member would ask the coordinator again at once")
	}
}
