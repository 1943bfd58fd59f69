package offsetnodes

import (
	"slices"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

var (
	mark  = kafka.Landmark{HasEntry: true, Offset: 99, Checksum: 7}
	newer = kafka.Landmark{TopicIsNewer: true}
)

func (m *member) put(path, data string) { check(m.t, m.server.Put(path, []byte(data))) }

func (m *member) createTopic() {
	m.put(znodes.PartitionStatePath(orders(0)), `{"leader":1,"leader_epoch":0}`)
}

func (m *member) recreateTopic() {
	check(m.t, m.zk.DeleteTree(m.t.Context(), znodes.TopicPath("orders")))
	m.createTopic()
}

// claimInTopic is claim, with the topic as it is now.
func (m *member) claimInTopic() *group.Claim {
	c := m.claim(0)
	_, stat, err := m.zk.Exists(m.t.Context(), znodes.TopicPath("orders"))
	check(m.t, err)
	c.TopicCreated = stat.Czxid
	return c
}

func (m *member) commitAt(c *group.Claim, landmark kafka.Landmark) {
	check(m.t, m.Commit(m.t.Context(), map[*group.Claim]kafka.Position{c: {Offset: 100, Landmark: landmark}})[c])
}

// want requires offset 100 with the landmark, from the store's cache and without it.
func (m *member) want(landmark kafka.Landmark) {
	m.t.Helper()
	asked, want := []kafka.TopicPartition{orders(0)}, group.Stored{Found: true, Position: kafka.Position{Offset: 100, Landmark: landmark}}
	for _, got := range []map[kafka.TopicPartition]group.Stored{m.Read(m.t.Context(), asked), Read(m.t.Context(), m.zk, billing, asked)} {
		if got[orders(0)] != want {
			m.t.Fatalf("read %+v, want %+v", got[orders(0)], want)
		}
	}
	m.wantStored(0, "100")
}

func TestLandmarkCountsOnlyForTheCommitThatWroteIt(t *testing.T) {
	m := firstMember(t)
	m.createTopic()
	c := m.claimInTopic()
	for _, interfere := range []func(){
		func() { m.put(billing.Offset(orders(0)), "100") }, // a JVM peer or an earlier release, with the same number
		func() { m.put(billing.Landmark(orders(0)), "2 a format of the future") },
		func() { m.put(billing.Landmark(orders(0)), "") },
		func() { check(t, m.server.Delete(billing.Landmark(orders(0)))) },
	} {
		m.commitAt(c, mark)
		m.want(mark)
		interfere()
		join(t, m.server).want(kafka.Landmark{})
	}
	m.commitAt(c, mark)
	m.put(billing.Offset(orders(0)), "100")
	m.want(kafka.Landmark{})
}

func TestRecordKeepsItsFormat(t *testing.T) {
	const stored = "1 100 5.k2 42 "
	r, ok := decodeRecord([]byte(stored))
	if !ok || r != (record{offset: 100, tree: "5.k2", topicCreated: 42}) || string(r.encode()) != stored {
		t.Fatalf("%+v, %v, %q", r, ok, r.encode())
	}
}

func TestWhetherTheTopicIsNewerThanTheOffset(t *testing.T) {
	asJVM := func(m *member) { m.put(billing.Offset(orders(0)), "100") }
	for name, tc := range map[string]struct {
		history func(*member)
		want    kafka.Landmark
	}{
		"after our commit":                        {func(m *member) { m.commitAt(m.claimInTopic(), kafka.Landmark{}); m.recreateTopic() }, newer},
		"after a JVM peer's":                      {func(m *member) { asJVM(m); m.recreateTopic() }, newer},
		"before a JVM peer's":                     {func(m *member) { m.commitAt(m.claimInTopic(), mark); m.recreateTopic(); asJVM(m) }, kafka.Landmark{}},
		"before a claim":                          {func(m *member) { m.recreateTopic(); m.commitAt(m.claimInTopic(), mark) }, mark},
		"between claim and commit":                {func(m *member) { c := m.claimInTopic(); m.recreateTopic(); m.commitAt(c, kafka.Landmark{}) }, newer},
		"and the stale offset is committed again": {func(m *member) { m.recreateTopic(); m.commitAt(m.claimInTopic(), newer) }, newer},
		"only changed":                            {func(m *member) { asJVM(m); m.put(znodes.TopicPath("orders"), "more partitions") }, kafka.Landmark{}},
	} {
		t.Run(name, func(t *testing.T) {
			m := firstMember(t)
			m.createTopic()
			tc.history(m)
			m.want(tc.want)
		})
	}
}

// A tool copies a tree node by node, in any order, and the brokers start on the copy.
func TestCopiedTreeHasNoNewTopic(t *testing.T) {
	for _, roots := range [][]string{{"/consumers", "/brokers"}, {"/brokers", "/consumers"}} {
		for _, landmark := range []kafka.Landmark{mark, {}} {
			m := firstMember(t)
			m.createTopic()
			m.commitAt(m.claimInTopic(), mark)
			if landmark != mark {
				check(t, m.server.Delete(billing.Landmark(orders(0))))
			}
			server, err := fakezk.Start()
			check(t, err)
			t.Cleanup(server.Close)
			restored := join(t, server)
			for _, root := range roots {
				tree, err := m.zk.Tree(t.Context(), root)
				check(t, err)
				for _, path := range slices.Backward(tree) {
					data, _ := m.server.Get(path)
					restored.put(path, string(data))
				}
			}
			restored.put(znodes.BrokersPath, "")
			check(t, restored.zk.Create(t.Context(), znodes.BrokerPath(1), nil, zksession.Ephemeral))
			restored.want(landmark)

			restored.recreateTopic()
			landmark.TopicIsNewer = true
			restored.want(landmark)
		}
	}
}

func TestWriteCarriesALandmarkOrVoidsTheOldOne(t *testing.T) {
	m := firstMember(t)
	for _, landmark := range []kafka.Landmark{mark, {}, mark} {
		nodes, err := Look(t.Context(), m.zk, []Key{{billing, orders(0)}})
		check(t, err)
		_, _, err = Write(t.Context(), m.zk, []Change{{Node: nodes[0], New: 100, Landmark: landmark}}, nil)
		check(t, err)
		m.want(landmark)
	}
}
