package versions

import (
	"context"
	"slices"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

// chroots is the parent of each release's chroot.
const chroots = "/kafka"

// chrootedEnsemble is a ZooKeeper in which nothing may be written outside the chroots.
type chrootedEnsemble struct {
	*realcluster.ZooKeeper
	root *zk.Stat // before any cluster started
}

// newChrootedEnsemble starts the server on first use, and checks it when t ends.
func newChrootedEnsemble(t *testing.T, opts realcluster.ZooKeeperOptions) *realcluster.Shared[*chrootedEnsemble] {
	e := &chrootedEnsemble{}
	t.Cleanup(func() {
		if e.ZooKeeper != nil {
			defer e.Close()
			e.wantNothingOutside(t)
		}
	})
	return realcluster.ShareFunc(func(ctx context.Context) (_ *chrootedEnsemble, err error) {
		if e.ZooKeeper, err = realcluster.StartZooKeeper(ctx, opts); err != nil {
			return nil, err
		}
		if err = e.Znodes().Put(chroots, ""); err == nil {
			_, e.root, err = e.Znodes().Conn.Exists("/")
		}
		return e, err
	})
}

func (e *chrootedEnsemble) wantNothingOutside(t *testing.T) {
	// These versions also count what was created and deleted again.
	names, after, err := e.Znodes().Conn.Children("/")
	rig.Check(t, err)
	if e.root != nil && (after.Cversion != e.root.Cversion || after.Version != e.root.Version) {
		t.Errorf("something wrote to the root, which holds %v: %+v became %+v", names, e.root, after)
	}
	names, err = e.Znodes().Children(chroots)
	rig.Check(t, err)
	if strays := slices.DeleteFunc(names, func(name string) bool { return byRelease[realcluster.Version(name)] != nil }); len(strays) > 0 {
		t.Errorf("something wrote %v beside the chroots", strays)
	}
}
