package offsetnodes

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
	"github.com/zkconsumer/zkconsumer/internal/fake/memnet"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const billing znodes.Group = "billing"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func orders(partition int) kafka.TopicPartition {
	return kafka.TopicPartition{Topic: "orders", Partition: int32(partition)}
}

type member struct {
	*Store
	t      *testing.T
	server *fakezk.Server
	zk     *zksession.Session
}

func firstMember(t *testing.T) *member {
	t.Helper()
	server, err := fakezk.Start()
	check(t, err)
	t.Cleanup(server.Close)
	return join(t, server)
}

func join(t *testing.T, server *fakezk.Server) *member {
	t.Helper()
	return joinWith(t, server, zksession.Options{})
}

func joinWith(t *testing.T, server *fakezk.Server, opts zksession.Options) *member {
	t.Helper()
	opts.Connect, opts.SessionTimeout = server.Addr(), time.Minute
	zk, err := zksession.Dial(t.Context(), opts)
	check(t, err)
	t.Cleanup(zk.Close)
	store := NewStore(billing, func(context.Context) (*zksession.Session, error) { return zk, nil })
	return &member{Store: store, t: t, server: server, zk: zk}
}

// claim takes a partition as a member of ours does.
func (m *member) claim(partition int) *group.Claim { return m.claimOf(orders(partition)) }

func (m *member) claimOf(tp kafka.TopicPartition) *group.Claim {
	m.t.Helper()
	check(m.t, m.zk.EnsurePath(m.t.Context(), billing.TopicOwners(tp.Topic), billing.Epoch(tp)))
	stats, err := m.zk.Multi(m.t.Context(), billing.ClaimOps(tp, "thread-0", true)...)
	check(m.t, err)
	c := group.NewClaim(group.NewLease(), tp, 0)
	c.Epoch = stats[len(stats)-1].Version
	return c
}

func (m *member) commit(c *group.Claim, offset int64) error {
	return m.Commit(m.t.Context(), map[*group.Claim]kafka.Position{c: {Offset: offset}})[c]
}

func (m *member) wantStored(partition int, want string) {
	m.t.Helper()
	if got, _ := m.server.Get("/consumers/billing/offsets/orders/" + strconv.Itoa(partition)); string(got) != want {
		m.t.Fatalf("partition %d holds %q, want %q", partition, got, want)
	}
}

func TestOutsideChangesAreNoLossOfOwnership(t *testing.T) {
	m := firstMember(t)
	c := m.claim(0)
	for i, interfere := range []func() error{
		func() error { return nil },
		func() error { return m.server.Put(billing.Offset(orders(0)), []byte("junk")) },
		func() error { return m.server.Delete(billing.Offset(orders(0))) },
		func() error { return m.zk.DeleteTree(t.Context(), billing.Offsets()) },
	} {
		check(t, interfere())
		check(t, m.commit(c, int64(i)))
		m.wantStored(0, strconv.Itoa(i))
	}
}

func TestFence(t *testing.T) {
	owner := billing.Owner(orders(0))
	for name, successor := range map[string]func(*testing.T, *member){
		"nobody":      func(*testing.T, *member) {},
		"a JVM peer":  func(t *testing.T, m *member) { check(t, m.zk.Create(t.Context(), owner, nil, zksession.Ephemeral)) },
		"one of ours": func(_ *testing.T, m *member) { m.claim(0) },
	} {
		t.Run(name, func(t *testing.T) {
			m := firstMember(t)
			taken, kept := m.claim(0), m.claim(1)
			check(t, m.commit(taken, 5))
			check(t, m.server.Delete(owner))
			successor(t, join(t, m.server))

			failed := m.Commit(t.Context(), map[*group.Claim]kafka.Position{taken: {Offset: 6}, kept: {Offset: 7}})
			if len(failed) != 1 || !errors.Is(failed[taken], group.ErrNotOwner) || !taken.Lost() || kept.Lost() {
				t.Fatalf("failed %v; lost %v and %v", failed, taken.Lost(), kept.Lost())
			}
			m.wantStored(0, "5")
			m.wantStored(1, "7")
		})
	}
}

// The member hears of the deletion of its owner node only with the answer to its commit.
func TestFenceHoldsWhenEpochsBeginAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New()
		server, err := fakezk.StartOn(network.Listen)
		check(t, err)
		t.Cleanup(server.Close)
		host, other := network.Host(), joinWith(t, server, zksession.Options{Dial: network.Dial})
		var stale *group.Claim
		m := joinWith(t, server, zksession.Options{Dial: host.Dial, OnEvent: func(zksession.Event) { stale.Lose() }})
		m.put(znodes.TopicPath("kept"), "")
		kept := m.claimOf(kafka.TopicPartition{Topic: "kept"})
		stale = m.claim(0)
		check(t, errors.Join(m.commit(stale, 1), m.commit(kept, 1)))
		_, _, err = m.zk.ExistsW(t.Context(), billing.Owner(orders(0)))
		check(t, err)

		host.StallReplies()
		check(t, server.Delete(billing.Owner(orders(0))))
		znodes.Prune(t.Context(), other.zk, billing, func(string) bool { return false })
		successor := other.claim(0)
		check(t, other.commit(successor, 50))
		time.AfterFunc(time.Second, host.Restore)
		failed := m.Commit(t.Context(), map[*group.Claim]kafka.Position{stale: {Offset: 2}, kept: {Offset: 2}})
		if successor.Epoch != stale.Epoch || len(failed) != 1 || !errors.Is(failed[stale], group.ErrNotOwner) {
			t.Fatalf("the epochs are %d and %d; failed %v", stale.Epoch, successor.Epoch, failed)
		}
		m.wantStored(0, "50")
	})
}

func TestClaimLostWhileWaitingForTheSessionIsRefused(t *testing.T) {
	m := firstMember(t)
	c := m.claim(0)
	m.Store = NewStore(billing, func(context.Context) (*zksession.Session, error) {
		c.Lose()
		return m.zk, nil
	})
	if err := m.commit(c, 1); !errors.Is(err, group.ErrNotOwner) {
		t.Fatal(err)
	}
	m.wantStored(0, "")
}

func TestFailuresThatKeepTheClaim(t *testing.T) {
	m := firstMember(t)
	c := m.claim(0)
	if err := m.commit(c, -1); err == nil {
		t.Error("a negative offset was accepted")
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := m.Commit(ctx, map[*group.Claim]kafka.Position{c: {Offset: 1}})[c]; !errors.Is(err, context.Canceled) || c.Lost() {
		t.Errorf("lost %v: %v", c.Lost(), err)
	}
	m.wantStored(0, "")
}

func TestLostReplyIsRetried(t *testing.T) {
	m := firstMember(t)
	c := m.claim(0)
	var once sync.Once
	m.server.Observe(func(path string) {
		if path == billing.Offset(orders(0)) {
			once.Do(m.server.Disconnect)
		}
	})
	check(t, m.commit(c, 9))
	m.wantStored(0, "9")
}

func TestLargeCommitsTakeFewTransactions(t *testing.T) {
	m := firstMember(t)
	offsets := map[*group.Claim]kafka.Position{}
	var paths []string
	for p := range 1000 {
		offsets[m.claim(p)] = kafka.Position{Offset: int64(p)}
		paths = append(paths, billing.Offset(orders(p)))
	}
	for _, round := range []string{"first", "second"} {
		before := m.server.Requests()
		if failed := m.Commit(t.Context(), offsets); len(failed) > 0 {
			t.Fatal(failed)
		}
		if used := m.server.Requests() - before; round == "second" && used > 4 {
			t.Errorf("the second commit took %d requests", used)
		}
		transactions := map[int64]bool{}
		for p, node := range m.zk.GetAll(t.Context(), paths) {
			m.wantStored(p, strconv.Itoa(p))
			transactions[node.Stat.Mzxid] = true
		}
		if len(transactions) > 4 {
			t.Errorf("the %s commit took %d transactions", round, len(transactions))
		}
	}
}

func TestReadNamesDamageBesideGoodOffsets(t *testing.T) {
	m := firstMember(t)
	partitions := []kafka.TopicPartition{orders(99)}
	for p, data := range []string{"0", "9223372036854775807", "-1", "", "12\n", "1e3"} {
		check(t, m.server.Put(billing.Offset(orders(p)), []byte(data)))
		partitions = append(partitions, orders(p))
	}
	got, err := group.Offsets(m.Read(t.Context(), partitions))
	if want := map[kafka.TopicPartition]int64{orders(0): 0, orders(1): 1<<63 - 1}; !maps.Equal(got, want) || err == nil {
		t.Fatalf("%v, %v", got, err)
	}
	for _, tp := range partitions {
		damaged := tp.Partition >= 3 && tp.Partition <= 5
		if strings.Contains(err.Error(), billing.Offset(tp)+":") != damaged {
			t.Errorf("%v: damaged is %v, but the error is: %v", tp, damaged, err)
		}
	}
}
