package connector_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/stream"
)

func TestHandoverWaitsForTheMessageInHandAndRepeatsNothing(t *testing.T) {
	simulate(t, 2, func(t *testing.T, b *bench) {
		b.fill(2000)
		slow := newGate()
		a := b.join("a", noTimedCommit, "fetch.message.max.bytes=2000", "rebalance.release.timeout.ms=60000").read(slow.at(1, 700))
		b.await(slow.reached)
		z := b.join("z").read()
		a.waitState(connector.StateRebalancing)
		if status := z.Status(); !slices.Equal(status.Waiting, []stream.TopicPartition{tp(1)}) || len(status.Partitions) > 0 {
			t.Fatalf("the newcomer is at %+v while a message is in hand", status)
		}
		slow.open()
		z.waitHandled(1)
		a.wantCalls("assigned [t-0 t-1]", "revoked [t-1]")
		a.shutdown()
		b.wantEachOnce(a, z)
	})
}

func TestPartitionsThatStayNeverPause(t *testing.T) {
	simulate(t, 2, func(_ *testing.T, b *bench) {
		b.Produce(topic, 1, "held")
		a := b.join("a", manual, "rebalance.release.timeout.ms=60000")
		held := a.next(0)
		b.join("z")
		a.waitState(connector.StateRebalancing)
		b.Produce(topic, 0, "flows")
		b.check(a.next(0).Ack())
		b.waitOffsets(map[int32]int64{0: 1, 1: 0})
		b.check(held.Ack())
		b.WaitOwners(group, topic, 2)
		b.wantOffsets(map[int32]int64{0: 1, 1: 1})
	})
}

func TestHandoverIsBoundedWhateverTheReaderDoes(t *testing.T) {
	simulate(t, 2, func(_ *testing.T, b *bench) {
		b.Produce(topic, 1, "0", "1", "2")
		a := b.configure("a", "rebalance.release.timeout.ms=50")
		a.cfg.OnRevoked = func(ctx context.Context, _ []stream.TopicPartition) {
			_, _ = a.CommitOffsets(ctx)
			<-a.b.t.Context().Done() // and this hangs too
		}
		a.start(1).next(0)
		stuck := a.next(1)
		z := b.join("z", noTimedCommit)
		z.next(1)
		b.await(stuck.Context().Done())
		b.wantError(stuck.Ack(), stream.ErrNotOwner)
		a.waitError("t-1", "rebalance.release.timeout.ms", "delivered again")
		a.waitError("OnRevoked did not return")
	})
}

func TestMembersStartingTogetherSettle(t *testing.T) {
	for _, strategy := range []string{"range", "roundrobin"} {
		t.Run(strategy, func(t *testing.T) {
			simulate(t, 12, func(t *testing.T, b *bench) {
				b.fill(200)
				var members []*member
				for i := range 6 {
					members = append(members, b.configure(fmt.Sprint("m", i), "partition.assignment.strategy="+strategy).create())
				}
				slow := newGate()
				start := func(m *member) {
					streams, err := m.CreateMessageStreams(b.ctx, map[string]int{topic: 2})
					if err != nil {
						t.Error(err)
					}
					m.streams = streams[topic]
					m.read(slow.at(11, 5))
				}
				start(members[0])
				b.await(slow.reached)
				var starting sync.WaitGroup
				for _, m := range members[1:] {
					starting.Go(func() { start(m) })
				}
				starting.Wait()
				slow.open()
				for _, m := range members {
					m.waitHolding(2)
				}
				b.wantEachOnce(members...)
			})
		})
	}
}

func TestBlockedClaimIsReportedAndWonLater(t *testing.T) {
	simulate(t, 2, func(_ *testing.T, b *bench) {
		b.fill(1)
		other := b.outsider()
		b.put(other, owners, "1", "someone-0")
		a := b.join("a", quickAudit).read()
		a.waitHandled(1)
		a.waitError("t-1", `"someone"`, "not a registered member")
		other.Close()
		b.wantEachOnce(a)
	})
}

func TestClaimsOutsideANewAssignmentAreReleased(t *testing.T) {
	simulate(t, 2, func(t *testing.T, b *bench) {
		b.put(b.outsider(), owners, "0", "someone-0")
		z := b.join("z")
		z.wantCalls("assigned [t-1]")
		b.join("zz").waitHolding(1)
		if got, want := b.Owners(group, topic), (map[int32]string{0: "someone", 1: "g_zz"}); !maps.Equal(got, want) {
			t.Errorf("the owners are %v, want %v", got, want)
		}
		z.wantCalls("assigned [t-1]", "revoked [t-1]")
	})
}

func TestAddedPartitionsAreReadFromTheirBeginning(t *testing.T) {
	simulate(t, 2, func(_ *testing.T, b *bench) {
		a := b.join("a", largest).read()
		b.CutLink(a.cfg) // so that the messages are there before it hears of the partitions
		b.GrowTopic(topic, 4)
		b.fill(3)
		b.RestoreLink(a.cfg)
		b.wantEachOnce(a)

		a.shutdown()
		b.GrowTopic(topic, 5)
		b.fill(3)
		b.wantEachOnce(a, b.join("z", largest).read())
	})
}

func TestTopicThatDoesNotExistIsWaitedFor(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		a := b.configure("a", largest).create()
		streams, err := a.CreateMessageStreams(b.ctx, map[string]int{"later": 1})
		b.check(err)
		a.streams = streams["later"]
		a.waitError("later does not exist")
		b.CreateTopic("later", 1)
		b.Produce("later", 0, "x")
		a.next(0)
	})
}

func TestFilterFollowsTopics(t *testing.T) {
	b := newBench(t, 1)
	for _, name := range []string{"logs.a", "logs.skip", "logsXa", "__consumer_offsets"} {
		b.CreateTopic(name, 1)
	}
	a := b.configure("a").create()
	_, err := a.CreateMessageStreamsByFilter(b.ctx, stream.Whitelist(`logs\.(?!skip).*, __.*`), 2)
	b.check(err)
	a.wantCalls("assigned [logs.a-0]")
	b.CreateTopic("logs.b", 2)
	a.waitCall("assigned [logs.b-0 logs.b-1]")
	b.check(b.outsider().DeleteTree(b.ctx, "/brokers/topics/logs.a"))
	a.waitCall("revoked [logs.a-0]")

	z := b.configure("z").create()
	_, err = z.CreateMessageStreamsByFilter(b.ctx, stream.Blacklist(`logs\..*`), 1)
	b.check(err)
	z.wantCalls("assigned [logsXa-0 t-0]")
}

const jvmRegistration = `{"version":1,"subscription":{"t":1},"pattern":"static","timestamp":"1"}`

func TestUnreadableRegistrationIsNamedAndLeftOut(t *testing.T) {
	simulate(t, 2, func(_ *testing.T, b *bench) {
		b.put(b.outsider(), ids, "g_broken", `{"subscription":`)
		a := b.join("a")
		a.waitError(`"g_broken"`)
		a.waitHolding(2)
	})
}

func TestJVMPeerIsWokenABoundedNumberOfTimes(t *testing.T) {
	simulate(t, 3, func(t *testing.T, b *bench) {
		jvm := b.outsider()
		a, z := b.join("a", quickAudit), b.join("z", quickAudit)
		b.put(jvm, ids, "g_jvm", jvmRegistration)
		a.waitError("g_jvm", "woken 3 times", "partition.assignment.strategy")
		_, stat, err := jvm.Children(b.ctx, ids)
		b.check(err)
		if want := int32(3 + 2*3); stat.Cversion != want {
			t.Errorf("the list of members changed %d times, want %d", stat.Cversion, want)
		}
		z.wantCalls("assigned [t-2]")

		// A topic that grows makes the peer rebalance, and so perhaps give up, anew.
		b.GrowTopic(topic, 4)
		b.WaitFor("a further wake", func() bool {
			_, now, err := jvm.Children(b.ctx, ids)
			return err == nil && now.Cversion > stat.Cversion
		})
	})
}

func TestReleaseIsHurriedForAJVMPeer(t *testing.T) {
	simulate(t, 2, func(_ *testing.T, b *bench) {
		b.Produce(topic, 1, "held")
		a := b.join("a", "zookeeper.sync.time.ms=200", "rebalance.release.timeout.ms=3600000")
		a.next(0)
		b.put(b.outsider(), ids, "g_jvm", jvmRegistration)
		a.waitCall("revoked [t-1]")
	})
}

func TestAnotherStrategyIsNamed(t *testing.T) {
	simulate(t, 6, func(_ *testing.T, b *bench) {
		a := b.join("a", "partition.assignment.strategy=roundrobin")
		z := b.join("z", quickAudit)
		a.waitCall("revoked [t-1 t-3 t-5]")
		z.waitError("t-4", `"g_a"`, "roundrobin")
	})
}

func TestDamagedOffsetHoldsUpOnlyItsPartition(t *testing.T) {
	simulate(t, 3, func(_ *testing.T, b *bench) {
		b.fill(1)
		b.SetOffset(group, topic, 1, 0)
		zk := b.outsider()
		const path = "/consumers/g/offsets/t/1"
		_, err := zk.Set(b.ctx, path, []byte("1 "), zksession.AnyVersion)
		b.check(err)
		a := b.join("a").read()
		a.waitHandled(2)
		a.waitError(path)
		a.wantCalls("assigned [t-0 t-2]")
		b.SetOffset(group, topic, 1, 0)
		b.wantEachOnce(a)
	})
}

func TestUnreadStreamEarnsAWarningAndHoldsUpNoOther(t *testing.T) {
	simulate(t, 2, func(_ *testing.T, b *bench) {
		b.fill(500)
		a := b.configure("a", "fetch.message.max.bytes=1000", "rebalance.release.timeout.ms=1000").start(2)
		for offset := range int64(500) {
			a.next(offset)
		}
		a.waitError("stream 1 of topic t", "not read")
	})
}

// A group whose offsets are in Kafka has none in ZooKeeper either.
func TestAddedPartitionIsKnownWithoutOffsetsInZooKeeper(t *testing.T) {
	simulate(t, 1, func(_ *testing.T, b *bench) {
		a := b.join("a", largest, noAutoCommit)
		a.waitHolding(1)
		a.shutdown()
		b.GrowTopic(topic, 2)
		b.Produce(topic, 1, "early")
		z := b.join("z", largest, noAutoCommit)
		b.Produce(topic, 1, "late")
		z.next(0)
	})
}
