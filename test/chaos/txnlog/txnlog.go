// Package txnlog reads the transaction logs of a ZooKeeper ensemble: every
// write that it accepted, in order, with its session. Watches show less, since
// they merge changes and name no writer.
package txnlog

import (
	"encoding/binary"
	"fmt"
	"hash/adler32"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

// Kind is a kind of change.
type Kind string

// The kinds of change. The end of a session deletes its ephemeral nodes without
// a Delete for each.
const (
	Create Kind = "create"
	Set    Kind = "set"
	Delete Kind = "delete"
	Close  Kind = "close"  // by the session's client
	Expire Kind = "expire" // by the leader
)

// Change is one operation that took effect.
type Change struct {
	Kind    Kind
	Session int64
	// At is when the leader proposed it, rounded down to the millisecond.
	At         time.Time
	Path, Data string
}

// Read returns the changes that the ensemble with these data directories has
// committed. The servers may be running, but must not have purged their logs.
//
// No one log will do. That of a deposed leader can keep proposals that failed,
// and has a gap where it caught up from a snapshot. So Read takes what a majority
// has logged, and fails if that is not an unbroken sequence.
//
// An epoch's last proposals may be in the next leader's log alone. ZooKeeper 3.4
// applies them on the followers without logging them, and then takes a snapshot.
// So whatever lies before a snapshot in its epoch counts too.
func Read(dataDirs ...string) ([]Change, error) {
	applied, err := latestSnapshots(dataDirs)
	if err != nil {
		return nil, err
	}
	txns, votes := map[uint64][]Change{}, map[uint64]int{}
	for _, dir := range dataDirs {
		logged, err := readServer(dir)
		if err != nil {
			return nil, err
		}
		for zxid, changes := range logged {
			if votes[zxid]++; votes[zxid] > len(dataDirs)/2 || zxid <= applied[zxid>>32] {
				txns[zxid] = changes
			}
		}
	}
	var all []Change
	var last uint64
	for _, zxid := range slices.Sorted(maps.Keys(txns)) {
		if firstOfEpoch := uint32(zxid) == 1; zxid != last+1 && !firstOfEpoch {
			return nil, fmt.Errorf("no majority has logged the transactions between %#x and %#x", last, zxid)
		}
		all, last = append(all, txns[zxid]...), zxid
	}
	return all, nil
}

// latestSnapshots returns, by epoch, the last transaction that a snapshot is named after.
func latestSnapshots(dataDirs []string) (map[uint64]uint64, error) {
	latest := map[uint64]uint64{}
	for _, dir := range dataDirs {
		paths, err := filepath.Glob(filepath.Join(dir, "version-2", "snapshot.*"))
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			if zxid, err := strconv.ParseUint(filepath.Ext(path)[1:], 16, 64); err == nil {
				latest[zxid>>32] = max(latest[zxid>>32], zxid)
			}
		}
	}
	return latest, nil
}

func readServer(dir string) (map[uint64][]Change, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "version-2", "log.*"))
	if err != nil {
		return nil, err
	}
	txns := map[uint64][]Change{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		file := decoder{rest: data}
		file.take(16) // magic, version, database id
		for {
			sum, body := file.long(), file.buffer()
			file.take(1)
			if file.short || len(body) == 0 || sum != uint64(adler32.Checksum(body)) {
				break // the padding, or a record that is not yet whole
			}
			zxid, changes, ok := decodeTxn(body)
			if !ok {
				return nil, fmt.Errorf("%s: transaction %#x is not in a known format", path, zxid)
			}
			txns[zxid] = changes
		}
	}
	return txns, nil
}

// ZooKeeper's operation codes.
const (
	opCreate       = 1
	opDelete       = 2
	opSetData      = 5
	opMulti        = 14
	opCreate2      = 15
	opError        = -1
	opCloseSession = -11
)

func decodeTxn(body []byte) (zxid uint64, changes []Change, ok bool) {
	d := &decoder{rest: body}
	session, request := int64(d.long()), d.int()
	zxid = d.long()
	base := Change{Session: session, At: time.UnixMilli(int64(d.long()))}
	switch op := d.int(); op {
	case opCloseSession:
		if base.Kind = Close; request == 0 {
			base.Kind = Expire
		}
		changes = append(changes, base)
	case opMulti:
		for n := d.int(); n > 0 && !d.short; n-- {
			op, inner := d.int(), &decoder{rest: d.buffer()}
			if op == opError {
				return zxid, nil, !d.short // none of it took effect
			}
			changes = appendWrite(changes, base, op, inner)
			d.short = d.short || inner.short
		}
	default:
		changes = appendWrite(changes, base, op, d)
	}
	return zxid, changes, !d.short
}

func appendWrite(changes []Change, c Change, op int32, d *decoder) []Change {
	switch op {
	case opCreate, opCreate2:
		c.Kind, c.Path, c.Data = Create, string(d.buffer()), string(d.buffer())
	case opSetData:
		c.Kind, c.Path, c.Data = Set, string(d.buffer()), string(d.buffer())
	case opDelete:
		c.Kind, c.Path = Delete, string(d.buffer())
	default:
		return changes
	}
	return append(changes, c)
}

// decoder reads ZooKeeper's big-endian encoding, and zeros once it has run short.
type decoder struct {
	rest  []byte
	short bool
}

func (d *decoder) take(n int) []byte {
	if n > len(d.rest) {
		d.rest, d.short = nil, true
		return make([]byte, 8)
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) int() int32     { return int32(binary.BigEndian.Uint32(d.take(4))) }
func (d *decoder) long() uint64   { return binary.BigEndian.Uint64(d.take(8)) }
func (d *decoder) buffer() []byte { return d.take(max(int(d.int()), 0)) }
