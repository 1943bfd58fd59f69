package migrate

import (
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// Evidence is what can be seen of the store that a group uses.
type Evidence struct {
	// Marker is the zero value if the group has none.
	Marker znodes.Marker
	// Declared is the storage of the members in ZooKeeper: a member's own
	// setting, or DeclaredBy for a tool. It is "" if none of them says.
	Declared znodes.Storage
	// OnlyUnderCoordinator says that the group has members under Kafka's
	// coordinator and none in ZooKeeper.
	OnlyUnderCoordinator bool
}

// InUse is the one rule, for members and tools, that says which store counts.
// It returns "" if nothing says: for JVM members, which do not register their
// storage, and for a stopped group that was never switched.
func (e Evidence) InUse() znodes.Storage {
	switch {
	case e.Marker.Phase.Switched(), e.OnlyUnderCoordinator:
		return znodes.KafkaStorage
	case e.Declared != "":
		return e.Declared
	}
	return e.Marker.Storage
}

// DeclaredBy returns the storage that members have registered, or "". Members
// that differ write to both stores between them, as under dual commit.
func DeclaredBy(members []znodes.Member) (storage znodes.Storage) {
	for _, m := range members {
		switch own := storageOf(m); {
		case own == "", own == storage:
		case storage == "":
			storage = own
		default:
			return znodes.DualStorage
		}
	}
	return storage
}

// Choose returns the offset from which a member with the given storage resumes
// a partition, and the store that holds it. A negative offset stands for none,
// and then the store is "".
//
// Under dual commit the larger offset wins, and Kafka's if they are equal. So it
// does if the storage is not known, because the store that is no longer written
// falls behind; a tool should then show both if they differ, and write both.
func Choose(storage znodes.Storage, inZooKeeper, inKafka int64) (int64, znodes.Storage) {
	offset, from := inKafka, znodes.KafkaStorage
	if storage == znodes.ZooKeeperStorage || storage != znodes.KafkaStorage && inZooKeeper > inKafka {
		offset, from = inZooKeeper, znodes.ZooKeeperStorage
	}
	if offset < 0 {
		return none, ""
	}
	return offset, from
}

// none stands for no offset.
const none = -1
