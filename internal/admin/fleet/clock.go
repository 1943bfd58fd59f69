package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
)

// clock dates ZooKeeper's transactions. A node keeps no time for the coming and
// going of its children, only the transaction's id. But ids rise with time, so the
// writes of other groups, which have both, show how late it must have been.
type clock []tick

type tick struct{ transaction, millis int64 }

func newClock(groups []*groupview.Group) (c clock) {
	for _, g := range groups {
		if z := &g.ZooKeeper; z.Exists {
			last := z.LastWrite()
			c = append(c, tick{z.Root.Czxid, z.Root.Ctime}, tick{last.Mzxid, last.Mtime})
		}
	}
	slices.SortFunc(c, func(a, b tick) int { return cmp.Compare(a.transaction, b.transaction) })
	return c
}

// notBefore returns the latest time that is known not to be after a transaction.
func (c clock) notBefore(transaction int64) time.Time {
	i, _ := slices.BinarySearchFunc(c, transaction+1, func(t tick, id int64) int { return cmp.Compare(t.transaction, id) })
	if i == 0 {
		return time.UnixMilli(0)
	}
	return time.UnixMilli(c[i-1].millis)
}
