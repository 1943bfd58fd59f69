package sim

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
	"github.com/zkconsumer/zkconsumer/test/history"
)

// ledger turns what ZooKeeper and the coordinator accept into one account of
// each partition's owner and offset, whichever side the group is on. The
// record's lock guards it.
type ledger struct {
	*record
	storage  znodes.Storage
	phase    znodes.Phase
	phaseAt  time.Time
	protocol string                // of the coordinator's last generation
	late     *fakekafka.Assignment // see opened

	names                map[int64]string // members, by session
	owners               map[int32]int64  // sessions, by partition
	holders              map[int32]*holder
	inZooKeeper, inKafka map[int32]int64
	stored               map[int32]int64 // the offsets that count
}

// holder is an owner under the coordinator.
type holder struct {
	fakekafka.Member
	generation int32
	// gone is how it left the group, if it has. A new coordinator may bring it
	// back, so its claim ends only with the next.
	gone history.EntryKind
	// leaving says that the present generation no longer gives it the partition.
	leaving bool
}

func newLedger(r *record, p plan) *ledger {
	l := &ledger{
		record: r, storage: p.storage, phase: znodes.InZooKeeper,
		names: map[int64]string{}, owners: map[int32]int64{}, holders: map[int32]*holder{},
		inZooKeeper: map[int32]int64{}, inKafka: map[int32]int64{}, stored: map[int32]int64{},
	}
	if p.coordinator {
		l.phase = znodes.InKafka
	}
	return l
}

func (l *ledger) add(e history.Entry) {
	e.At = l.stamp()
	l.history.Ledger = append(l.history.Ledger, e)
}

func (l *ledger) znodeChanged(c fakezk.Change) {
	l.mu.Lock()
	defer l.mu.Unlock()
	written := c.Kind == fakezk.Created || c.Kind == fakezk.Set
	if name, ok := strings.CutPrefix(c.Path, groupID.Member(string(groupID)+"_")); ok && c.Kind == fakezk.Created {
		l.names[c.Session] = name
	}
	if p, ok := partitionIn(groupID.TopicOwners(topic), c.Path); ok && c.Kind == fakezk.Created {
		if h := l.holders[p]; h != nil && h.gone != "" {
			l.endHolder(p)
		}
		l.owners[p] = c.Session
		l.add(history.Entry{Kind: history.Claim, Partition: p, Member: l.names[c.Session]})
	} else if ok && !written {
		l.endOwner(p, c)
	}
	if p, ok := partitionIn(groupID.TopicOffsets(topic), c.Path); ok && written {
		if offset, err := znodes.DecodeOffset(c.Data); err == nil {
			l.inZooKeeper[p] = offset
			l.update(history.Entry{Partition: p, Member: l.names[c.Session]}, l.storage != znodes.KafkaStorage && !l.onKafkaSide())
		}
	}
	if marker, err := znodes.DecodeMarker(c.Data); c.Path == groupID.Marker() && err == nil && marker.Phase != l.phase {
		l.phase, l.phaseAt = marker.Phase, time.Now()
		l.notes = append(l.notes, note{at: l.stamp(), text: "the phase is " + string(l.phase), fault: true})
		l.counts["phases "+string(l.phase)]++
		l.updateAll()
	}
}

func partitionIn(dir, path string) (int32, bool) {
	name, ok := strings.CutPrefix(path, dir+"/")
	p, err := strconv.ParseInt(name, 10, 32)
	return int32(p), ok && err == nil
}

func (l *ledger) endOwner(p int32, c fakezk.Change) {
	kind := history.Release
	switch {
	case c.Kind == fakezk.Expired:
		kind = history.Expire
	case c.Session == l.owners[p]:
	case c.Session == 0 || l.history.Peers[l.names[c.Session]]:
		kind = history.Evict
	default:
		return // one member has deleted another's node: the next claim shows as a second owner
	}
	l.add(history.Entry{Kind: kind, Partition: p, Member: l.names[l.owners[p]]})
	delete(l.owners, p)
}

func (l *ledger) assigned(a fakekafka.Assignment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.late = nil
	switch l.phase {
	case znodes.InKafka, znodes.LeavingKafka:
		l.enter(a)
	case znodes.CopyingToZooKeeper:
		l.late = &a
	default: // it gives no right to read
	}
}

// opened counts an assignment that came in a rollback's copy, once it is used. A
// member that is cut off from ZooKeeper may read until the offsets are sealed, and
// they cannot be while it is in the group.
func (l *ledger) opened() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.late != nil && l.phase == znodes.CopyingToZooKeeper {
		l.enter(*l.late)
	}
	l.late = nil
}

func (l *ledger) enter(a fakekafka.Assignment) {
	l.protocol = a.Protocol
	given := map[int32]fakekafka.Member{}
	for _, m := range a.Members {
		for _, tp := range m.Partitions {
			given[tp.Partition] = m
		}
	}
	for p, h := range l.holders {
		_, taken := given[p]
		h.leaving = h.leaving || !taken
	}
	for _, p := range slices.Sorted(maps.Keys(given)) {
		// A generation comes twice when a static member's next process takes its place.
		if h := l.holders[p]; h != nil && h.ID == given[p].ID && (a.Protocol == cooperative || a.Generation == h.generation) {
			h.gone, h.leaving, h.generation = "", false, a.Generation
			continue
		}
		l.endHolder(p)
		l.holders[p] = &holder{Member: given[p], generation: a.Generation}
		l.add(history.Entry{Kind: history.Claim, Partition: p, Member: given[p].ClientID})
	}
}

const cooperative = "cooperative-sticky"

// checkLeaving fails the run if a member of a cooperative group stops reading a
// partition that the group has left with it.
func (l *ledger) checkLeaving(member string, revoked []kafka.TopicPartition) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.phaseAt) < sessionTimeout {
		return // it may have begun to hand over for a move that was then called off
	}
	for _, tp := range revoked {
		if h := l.holders[tp.Partition]; l.protocol == cooperative && l.phase == znodes.InKafka && h != nil && h.ClientID == member && !h.leaving && h.gone == "" {
			l.fail(fmt.Sprintf("%s gives up partition %d, which stays with it", member, tp.Partition))
		}
	}
}

// removed is not told whether the member left or timed out. One that no fault
// has touched is taken to have left, which holds it to a clean handover.
func (l *ledger) removed(_ string, m fakekafka.Member) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, h := range l.holders {
		if h.ID != m.ID {
			continue
		}
		switch {
		case within(l.doubledUntil, m.ClientID):
			h.gone = history.Evict
		case within(l.troubledUntil, m.ClientID):
			h.gone = history.Expire
		default:
			h.gone = history.Release
		}
	}
}

func (l *ledger) endHolder(p int32) {
	h := l.holders[p]
	if h == nil {
		return
	}
	if h.gone == "" {
		h.gone = history.Release // it has joined the next generation
	}
	l.add(history.Entry{Kind: h.gone, Partition: p, Member: h.ClientID})
	delete(l.holders, p)
}

func (l *ledger) committed(c fakekafka.Commit) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := c.Partition.Partition
	if l.inKafka[p] = c.Offset.Offset; c.Offset.Offset < 0 {
		delete(l.inKafka, p)
	}
	// Kafka fences no commit from outside the group, nor one of a member's own
	// that its next has overtaken.
	l.update(history.Entry{Partition: p, Member: c.ClientID, Late: within(l.heldUntil, c.ClientID)}, l.storage != znodes.ZooKeeperStorage || l.onKafkaSide())
}

// forgetKafka notes that the offsets in Kafka are gone.
func (l *ledger) forgetKafka() {
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.inKafka)
	for _, p := range slices.Sorted(maps.Keys(l.stored)) {
		if h := l.holders[p]; h != nil && h.gone != "" {
			l.endHolder(p)
		}
		if offset, ok := l.counting(p); !ok || offset != l.stored[p] {
			l.add(history.Entry{Kind: history.Forget, Partition: p})
			delete(l.stored, p)
		}
	}
	l.updateAll()
}

func (l *ledger) onKafkaSide() bool {
	return l.phase == znodes.InKafka || l.phase == znodes.LeavingKafka || l.phase == znodes.CopyingToZooKeeper
}

// counting returns the offset at which a new owner has to begin.
func (l *ledger) counting(p int32) (int64, bool) {
	inKafka, kafkaHas := l.inKafka[p]
	inZooKeeper, zooKeeperHas := l.inZooKeeper[p]
	switch {
	case l.onKafkaSide() || l.storage == znodes.KafkaStorage:
		return inKafka, kafkaHas
	case l.storage == znodes.DualStorage:
		return max(inKafka, inZooKeeper), kafkaHas || zooKeeperHas
	}
	return inZooKeeper, zooKeeperHas
}

// update enters a write, if it went to a store that counts.
func (l *ledger) update(e history.Entry, counts bool) {
	offset, ok := l.counting(e.Partition)
	if !ok || !counts {
		return
	}
	if l.phase == znodes.CopyingToKafka || l.phase == znodes.CopyingToZooKeeper {
		e.Member = "" // the copier owns nothing
	}
	e.Kind, e.Offset, l.stored[e.Partition] = history.Commit, offset, offset
	l.add(e)
}

// updateAll enters the offsets that differ now that another store counts.
func (l *ledger) updateAll() {
	for p := range int32(maxPartitions) {
		stored, had := l.stored[p]
		if offset, has := l.counting(p); has && (!had || offset != stored) {
			l.update(history.Entry{Partition: p}, true)
		} else if had && !has {
			l.fail(fmt.Sprintf("partition %d has lost its offset in the move", p))
		}
	}
}

// offset returns the offset that counts, or -1.
func (l *ledger) offset(p int32) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if offset, ok := l.stored[p]; ok {
		return offset
	}
	return -1
}

func (l *ledger) presentPhase() (phase znodes.Phase) {
	l.locked(func() { phase = l.phase })
	return phase
}

// close ends the last claims, once all members have gone.
func (l *ledger) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range slices.Sorted(maps.Keys(l.holders)) {
		l.endHolder(p)
	}
}
