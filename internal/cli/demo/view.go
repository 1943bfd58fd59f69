package demo

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// view is what the servers say about the group at one moment.
type view struct {
	taken time.Time
	rows  [partitions]row
}

type row struct {
	owner          string // empty if there is none
	committed, end int64
}

func (r row) lag() int64 { return r.end - r.committed }

func (v view) lag() (sum int64) {
	for _, r := range v.rows {
		sum += r.lag()
	}
	return sum
}

// shares lists the partitions of each owner.
func (v view) shares() map[string][]string {
	shares := map[string][]string{}
	for p, r := range v.rows {
		shares[r.owner] = append(shares[r.owner], strconv.Itoa(p))
	}
	return shares
}

// sharedBy reports whether n members own equal parts of the whole topic.
func (v view) sharedBy(n int) bool {
	for owner, share := range v.shares() {
		if owner == "" || len(share) != partitions/n {
			return false
		}
	}
	return true
}

// owners is a line such as "A owns 0,1,2  B owns 3,4,5".
func (v view) owners() string {
	var parts []string
	shares := v.shares()
	for _, owner := range slices.Sorted(maps.Keys(shares)) {
		parts = append(parts, cmp.Or(owner, "nobody")+" owns "+strings.Join(shares[owner], ","))
	}
	return strings.Join(parts, "  ")
}

// table is the view for a terminal, with a bar for each partition's lag.
func (v view) table(t totals) []string {
	const barWidth, perCell = 30, 2
	lines := []string{"", "  partition  owner  committed    end   lag"}
	for p, r := range v.rows {
		bar := strings.Repeat("#", int(min(max(r.lag()+perCell-1, 0)/perCell, barWidth)))
		lines = append(lines, fmt.Sprintf("  %9d  %-5s  %9d  %5d  %4d  %s", p, cmp.Or(r.owner, "-"), r.committed, r.end, r.lag(), bar))
	}
	return append(lines, "", fmt.Sprintf("  produced %d, handled %d", t.produced, t.handled))
}
