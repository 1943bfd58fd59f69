package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

// plan is what stays the same throughout a run.
type plan struct {
	seed        uint64
	coordinator bool // the members have no ZooKeeper
	storage     znodes.Storage
	era         fakekafka.Era
	reset       string
	strategy    string
	latency     time.Duration // of every member's link
	moves       bool          // the group is switched and rolled back
	static      bool          // most members have a group.instance.id
	theme       theme
}

// theme keeps apart the faults that no member could survive together. A JVM
// peer, for one, skips a truncated log in silence.
type theme string

const (
	plain theme = "plain"
	// gentle has only what happens in ordinary use, so no handover may repeat a message.
	gentle    theme = "gentle"
	jvmPeers  theme = "jvm"
	retention theme = "retention"
	replaced  theme = "replaced"
	expiry    theme = "expiry"
)

func newPlan(seed uint64) plan {
	r := rand.New(rand.NewPCG(seed, 0))
	p := plan{
		seed:        seed,
		coordinator: r.IntN(3) == 0,
		storage:     pick(r, znodes.ZooKeeperStorage, znodes.ZooKeeperStorage, znodes.KafkaStorage, znodes.DualStorage),
		era:         pick(r, fakekafka.Eras()...),
		reset:       pick(r, "smallest", "largest"),
		strategy:    pick(r, "range", "roundrobin"),
		latency:     pick(r, 0, 0, time.Millisecond, 5*time.Millisecond),
		moves:       r.IntN(3) == 0,
		theme:       pick(r, plain, plain, plain, gentle, jvmPeers, retention, replaced, expiry),
	}
	switch {
	case p.theme == jvmPeers:
		p.coordinator, p.moves, p.storage = false, false, znodes.ZooKeeperStorage
	case p.coordinator:
		p.moves, p.storage = false, znodes.KafkaStorage
		p.strategy = pick(r, p.strategy, p.strategy, "sticky", cooperative, cooperative, cooperative)
		if p.static = r.IntN(3) == 0; p.static {
			p.era = fakekafka.Kafka39
		}
	case p.moves:
		p.strategy = pick(r, p.strategy, cooperative)
	}
	if p.era == fakekafka.Kafka08 && p.usesCoordinator() {
		p.era = fakekafka.Kafka39
	}
	return p
}

func (p plan) usesCoordinator() bool { return p.coordinator || p.moves }

func (p plan) String() string {
	membership := "zookeeper"
	if p.coordinator {
		if membership = "coordinator"; p.static {
			membership += " static"
		}
	} else if p.moves {
		membership = "moves"
	}
	return fmt.Sprintf("%s offsets=%s kafka=%v %s %s latency=%v %s", membership, p.storage, p.era, p.reset, p.strategy, p.latency, p.theme)
}

// has reports whether all of the words are in the plan's description.
func (p plan) has(words []string) bool {
	own := strings.Fields(p.String())
	return !slices.ContainsFunc(words, func(word string) bool { return !slices.Contains(own, word) })
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// upTo returns a time below limit, in whole milliseconds.
func upTo(r *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(r.Int64N(limit.Milliseconds())) * time.Millisecond
}

// branch returns a source for another goroutine.
func branch(r *rand.Rand) *rand.Rand { return rand.New(rand.NewPCG(r.Uint64(), 0)) }
