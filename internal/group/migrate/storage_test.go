package migrate

import (
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

const (
	zooKeeperStorage = znodes.ZooKeeperStorage
	kafkaStorage     = znodes.KafkaStorage
	dualStorage      = znodes.DualStorage
)

func TestWhichStoreCounts(t *testing.T) {
	marker := func(phase znodes.Phase) znodes.Marker { return znodes.Marker{Phase: phase, Storage: zooKeeperStorage} }
	for name, c := range map[string]struct {
		Evidence
		inZooKeeper, inKafka, want int64
		from                       znodes.Storage
	}{
		"an old copy in Kafka":      {Evidence{}, 100, 10, 100, zooKeeperStorage},
		"a leftover in ZooKeeper":   {Evidence{}, 10, 100, 100, kafkaStorage},
		"neither has one":           {Evidence{}, none, none, none, ""},
		"members say ZooKeeper":     {Evidence{Declared: zooKeeperStorage}, 10, 100, 10, zooKeeperStorage},
		"members say Kafka":         {Evidence{Declared: kafkaStorage}, 100, none, none, ""},
		"members outrank a marker":  {Evidence{Marker: marker(znodes.InZooKeeper), Declared: dualStorage}, 10, 100, 100, kafkaStorage},
		"rolled back":               {Evidence{Marker: marker(znodes.InZooKeeper)}, 10, 100, 10, zooKeeperStorage},
		"not yet copied to Kafka":   {Evidence{Marker: marker(znodes.CopyingToKafka)}, 10, 100, 10, zooKeeperStorage},
		"switched":                  {Evidence{Marker: marker(znodes.InKafka), Declared: zooKeeperStorage}, 100, 10, 10, kafkaStorage},
		"not yet copied back":       {Evidence{Marker: marker(znodes.CopyingToZooKeeper)}, 100, 10, 10, kafkaStorage},
		"started under coordinator": {Evidence{OnlyUnderCoordinator: true}, 100, 10, 10, kafkaStorage},
	} {
		if got, from := Choose(c.InUse(), c.inZooKeeper, c.inKafka); got != c.want || from != c.from {
			t.Errorf("%s: got %d from %q, want %d from %q", name, got, from, c.want, c.from)
		}
	}
}

func registered(id string, storage znodes.Storage) znodes.Member {
	return znodes.Member{ID: id, Registration: znodes.Registration{Ours: true, Features: []string{feature, storageFeature + string(storage)}}}
}

func TestDeclaredBy(t *testing.T) {
	jvm := znodes.Member{ID: "jvm"}
	for want, members := range map[znodes.Storage][]znodes.Member{
		"":           {jvm},
		kafkaStorage: {registered("a", kafkaStorage), jvm, registered("b", kafkaStorage)},
		dualStorage:  {registered("a", kafkaStorage), registered("b", zooKeeperStorage)},
	} {
		if got := DeclaredBy(members); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
