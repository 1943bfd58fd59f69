package migrate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

const (
	// feature is how a member says, in its registration and in its subscription's
	// user data, that it follows markers of version 1.
	feature = "migrate"
	// storageFeature is followed by a znodes.Storage.
	storageFeature = "storage="
	// assignorsFeature is followed by what the member would offer the coordinator,
	// separated by commas.
	assignorsFeature = "assignors="
)

// storageOf returns where a member keeps its offsets, or "" if it cannot follow a switch.
func storageOf(m znodes.Member) znodes.Storage {
	for _, f := range m.Features {
		if storage, ok := strings.CutPrefix(f, storageFeature); ok && slices.Contains(m.Features, feature) {
			return znodes.Storage(storage)
		}
	}
	return ""
}

// switchObstacle says why these members cannot all follow a switch, or "".
func switchObstacle(members []znodes.Member, storage znodes.Storage) string {
	for _, m := range members {
		switch {
		case m.Err != nil:
			return fmt.Sprintf("the registration of %s cannot be read", m.ID)
		case !m.Ours:
			return fmt.Sprintf("%s is a JVM member", m.ID)
		case storageOf(m) == "":
			return fmt.Sprintf("%s runs a release of zkconsumer that cannot follow", m.ID)
		}
	}
	for _, m := range members {
		if own := storageOf(m); own != storage {
			return fmt.Sprintf("the members differ in offsets.storage or dual.commit.enabled: %s has %s, and another %s", m.ID, own, storage)
		}
	}
	return assignorObstacle(members)
}

// assignorsOf allows both of its strategies to the first release, which does not say.
func assignorsOf(m znodes.Member) []string {
	for _, f := range m.Features {
		if list, ok := strings.CutPrefix(f, assignorsFeature); ok {
			return strings.Split(list, ",")
		}
	}
	return []string{"range", "roundrobin"}
}

// assignorObstacle finds a member that the coordinator would turn away.
func assignorObstacle(members []znodes.Member) string {
	var common []string
	for i, m := range members {
		own := assignorsOf(m)
		if i == 0 {
			common = own
		}
		if common = slices.DeleteFunc(common, func(name string) bool { return !slices.Contains(own, name) }); len(common) == 0 {
			return fmt.Sprintf("the members have no partition.assignment.strategy in common: %s has only %s", m.ID, strings.Join(own, ", "))
		}
	}
	return ""
}

// leftoverRegistration names a persistent node among the registrations, such as a
// copy of the tree leaves, or returns "". Nobody is behind it, and it never expires.
func leftoverRegistration(members []znodes.Member) string {
	for _, m := range members {
		if m.Session == 0 {
			return fmt.Sprintf("the registration of %s belongs to no session, and must be deleted", m.ID)
		}
	}
	return ""
}

// rollbackObstacle says why the coordinator's members cannot all follow a
// rollback, or "". During a rebalance the brokers do not say who they are.
func rollbackObstacle(members []coordinatorMember) string {
	for _, m := range members {
		switch {
		case m.kind == UnknownKind, m.follows:
		case m.kind == Ours:
			return fmt.Sprintf("%s (on %s) has no zookeeper.connect", m.id, m.host)
		default:
			return fmt.Sprintf("%s (on %s) is another client", m.id, m.host)
		}
	}
	return ""
}

// remaining is what is left of the side that the group is leaving.
type remaining struct {
	// who names members and owners.
	who []string
	// obstacle says why one of them will never leave.
	obstacle string
}

func (r remaining) String() string {
	const most = 5
	text := strings.Join(r.who[:min(len(r.who), most)], ", ")
	if len(r.who) > most {
		text += fmt.Sprintf(" and %d more", len(r.who)-most)
	}
	return text + " to leave"
}

// afterLeaving returns the marker that follows a leaving phase, and false while
// the group has to wait. With an obstacle it goes back, so that reading goes on.
func afterLeaving(m znodes.Marker, left remaining) (znodes.Marker, bool) {
	switch {
	case left.obstacle != "":
		move := "switch"
		if m.Phase.RollingBack() {
			move = "rollback"
		}
		m.Phase, m.Reason = after(m.Phase, sideBlocked), fmt.Sprintf("the %s was called off, because %s", move, left.obstacle)
	case len(left.who) == 0:
		m.Phase = after(m.Phase, sideEmptied)
	default:
		return m, false
	}
	return m, true
}
