package znodes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

// Marker is the node that says which membership the group uses. A group that
// was never switched has none.
func (g Group) Marker() string { return g.Root() + "/migration" }

// Copier is the ephemeral node of whoever is copying the group's offsets.
func (g Group) Copier() string { return g.Marker() + "/copier" }

// BarrierID names a persistent child of IDs that is no member. A JVM consumer
// cannot parse it, so it fails its rebalance instead of reading.
const BarrierID = "moved-to-kafka"

// Phase is a group's place between the two memberships.
type Phase string

// The phases, in the order of a switch and then a rollback.
const (
	InZooKeeper        Phase = "zookeeper"
	LeavingZooKeeper   Phase = "leaving-zookeeper"
	CopyingToKafka     Phase = "copying-to-kafka"
	InKafka            Phase = "kafka"
	LeavingKafka       Phase = "leaving-kafka"
	CopyingToZooKeeper Phase = "copying-to-zookeeper"
)

// Switching reports whether a switch is under way.
func (p Phase) Switching() bool { return p == LeavingZooKeeper || p == CopyingToKafka }

// RollingBack reports whether a rollback is under way.
func (p Phase) RollingBack() bool { return p == LeavingKafka || p == CopyingToZooKeeper }

// Switched reports whether the offsets that count are those of the coordinator's members.
func (p Phase) Switched() bool { return p == InKafka || p.RollingBack() }

// Storage says where members keep their offsets under ZooKeeper membership.
type Storage string

// The values of offsets.storage, and dual commit.
const (
	ZooKeeperStorage Storage = "zookeeper"
	KafkaStorage     Storage = "kafka"
	DualStorage      Storage = "dual"
)

// Marker is the content of the marker node.
type Marker struct {
	Phase   Phase   `json:"phase"`
	Storage Storage `json:"storage"`
	// Baseline has the number of partitions that each topic had when the group
	// began to read it.
	Baseline map[string]int32 `json:"baseline,omitempty"`
	// Reason says why the last switch or rollback was called off.
	Reason string `json:"reason,omitempty"`
}

// KafkaIsStale reports whether the group is known to use only ZooKeeper's
// offsets, so that those in Kafka are left over from before a rollback.
func (m Marker) KafkaIsStale() bool { return m.Storage == ZooKeeperStorage && !m.Phase.Switched() }

const markerVersion = 1

// ErrBadMarker says that a marker is damaged, or is of a later release.
var ErrBadMarker = errors.New("the migration marker cannot be understood")

type versionedMarker struct {
	Version int `json:"version"`
	Marker
}

// EncodeMarker returns the data of a marker node.
func EncodeMarker(m Marker) []byte {
	data, _ := json.Marshal(versionedMarker{markerVersion, m}) // these types cannot fail
	return data
}

// DecodeMarker ignores keys that it does not know, and nothing else.
func DecodeMarker(data []byte) (Marker, error) {
	var v versionedMarker
	err := json.Unmarshal(data, &v)
	phases := []Phase{InZooKeeper, LeavingZooKeeper, CopyingToKafka, InKafka, LeavingKafka, CopyingToZooKeeper}
	switch {
	case v.Version > markerVersion:
		err = fmt.Errorf("it has version %d, which needs a later release of zkconsumer", v.Version)
	case err != nil:
	case v.Version != markerVersion:
		err = errors.New("it has no version")
	case v.Phase == movedPhase:
		var moved movedMarker
		if err = json.Unmarshal(data, &moved); err == nil {
			return Marker{}, &moved.MovedError
		}
	case !slices.Contains(phases, v.Phase):
		err = fmt.Errorf("it has the unknown phase %.40q", v.Phase)
	case !slices.Contains([]Storage{ZooKeeperStorage, KafkaStorage, DualStorage}, v.Storage):
		err = fmt.Errorf("it has the unknown storage %.40q", v.Storage)
	default:
		return v.Marker, nil
	}
	return Marker{}, fmt.Errorf("%w: %w", ErrBadMarker, err)
}

const movedPhase Phase = "moved"

// MovedError is the marker of a group that has gone to another cluster. It is an
// error that matches ErrBadMarker, because every release answers such a marker
// alike: members read nothing, and tools change nothing.
type MovedError struct {
	// To has addresses of the other cluster.
	To string `json:"to"`
	// Previous is the marker that the way back restores, if there was one.
	Previous json.RawMessage `json:"previous,omitempty"`
}

type movedMarker struct { //nolint:errname // it only adds keys for JSON
	Version int   `json:"version"`
	Phase   Phase `json:"phase"`
	MovedError
}

func (e *MovedError) Error() string {
	return fmt.Sprintf("the group has moved to the cluster at %.200s, and must not be read here (zkconsumer migrate move --back undoes that)", e.To)
}

func (e *MovedError) Unwrap() error { return ErrBadMarker }

// Encode returns the data of the marker node.
func (e *MovedError) Encode() ([]byte, error) {
	return json.Marshal(movedMarker{markerVersion, movedPhase, *e})
}

// StoredMarker is one reading of the marker node.
type StoredMarker struct {
	Marker
	// Exists is false for a group that was never switched. Phase is then InZooKeeper.
	Exists bool
	Stat   zksession.Stat
}

// ReadMarker returns a group's marker. The error may match ErrBadMarker.
func ReadMarker(ctx context.Context, s *zksession.Session, g Group) (StoredMarker, error) {
	data, stat, err := s.Get(ctx, g.Marker())
	if errors.Is(err, zksession.ErrNoNode) {
		return StoredMarker{Marker: Marker{Phase: InZooKeeper}}, nil
	}
	if err != nil {
		return StoredMarker{}, err
	}
	m, err := DecodeMarker(data)
	if err != nil {
		err = fmt.Errorf("%s: %w", g.Marker(), err)
	}
	return StoredMarker{Marker: m, Exists: true, Stat: stat}, err
}

// ErrElsewhere matches the errors of Elsewhere.
var ErrElsewhere = errors.New("the group is not settled in ZooKeeper")

// elsewhereError has a text of its own.
type elsewhereError string

func (e elsewhereError) Error() string { return string(e) }
func (elsewhereError) Unwrap() error   { return ErrElsewhere }

// Elsewhere returns an error, for a tool that knows only ZooKeeper, unless the
// group is settled there.
func (m Marker) Elsewhere(g Group) error {
	switch m.Phase {
	case InZooKeeper:
		return nil
	case InKafka:
		return elsewhereError(fmt.Sprintf("the group '%s' has been switched to Kafka's coordinator, so its nodes in ZooKeeper are out of date (see zkconsumer migrate status)", g))
	}
	return elsewhereError(fmt.Sprintf("the group '%s' is in the middle of a migration, in the phase %s (see zkconsumer migrate status)", g, m.Phase))
}

// RequireInZooKeeper fails for a group that is switched, or on its way.
func RequireInZooKeeper(ctx context.Context, s *zksession.Session, g Group) error {
	m, err := ReadMarker(ctx, s, g)
	if err != nil {
		return err
	}
	return m.Elsewhere(g)
}
