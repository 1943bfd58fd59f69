package znodes

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakezk"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// open returns a session under the chroot /k, where it has put nodes.
func open(t *testing.T, nodes map[string]string) (*zksession.Session, *fakezk.Server) {
	server, err := fakezk.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	for path, data := range nodes {
		if err := server.Put("/k"+path, []byte(data)); err != nil {
			t.Fatal(err)
		}
	}
	s, err := zksession.Dial(t.Context(), zksession.Options{Connect: server.Addr() + "/k", SessionTimeout: 30 * time.Second})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s, server
}

func mentions(err error, text string) bool { return err != nil && strings.Contains(err.Error(), text) }

func TestEmptyPlaceHintsAtChrootAndStaysEmpty(t *testing.T) {
	s, server := open(t, nil)
	if _, err := BrokerAddrs(t.Context(), s, ""); !errors.Is(err, ErrNoBrokers) || !mentions(err, "chroot") || !mentions(err, "/k") {
		t.Error(err)
	}
	if err := CreateTopic(t.Context(), s, NewTopic{Name: "t", Partitions: 1, ReplicationFactor: 1}); !errors.Is(err, ErrNoBrokers) {
		t.Error(err)
	}
	if members, err := Members(t.Context(), s, "g"); len(members) != 0 || err != nil {
		t.Error(members, err)
	}
	if _, created := server.Get("/k"); created {
		t.Error("the chroot was created")
	}
}

func TestDamageHidesNothingElse(t *testing.T) {
	s, _ := open(t, map[string]string{
		"/brokers/ids/1":                        `{"host":"a","port":1}`,
		"/brokers/ids/2":                        `junk`,
		"/brokers/topics/t":                     `{"partitions":{"10":[1],"2":[1]}}`,
		"/brokers/topics/t/partitions/2/state":  `{"leader":1}`,
		"/brokers/topics/t/partitions/10/state": `junk`,
		"/brokers/topics/broken":                `{}`,
		"/consumers/g/ids/g_a":                  `junk`,
		"/consumers/g/ids/g_b":                  `{"pattern":"static","subscription":{"t":1}}`,
		"/consumers/g/owners/t/2":               `g_b-0`,
		"/consumers/g/owners/t/not-a-partition": `g_b-0`,
	})
	ctx, t2 := t.Context(), kafka.TopicPartition{Topic: "t", Partition: 2}
	if addrs, err := BrokerAddrs(ctx, s, "PLAINTEXT"); !slices.Equal(addrs, []string{"a:1"}) || err != nil {
		t.Error(addrs, err)
	}
	if got, err := Partitions(ctx, s, "broken", "absent", "t"); len(got) != 1 || !slices.Equal(got["t"], []int32{2, 10}) || !mentions(err, "broken") {
		t.Error(got, err)
	}
	if got, err := PartitionStates(ctx, s, []kafka.TopicPartition{{Topic: "t", Partition: 10}, t2}); got[t2].Leader != 1 || !mentions(err, "/10/") {
		t.Error(got, err)
	}
	if got, err := Members(ctx, s, "g"); err != nil || len(got) != 2 || !mentions(got[0].Err, "g_a") || got[1].Streams["t"] != 1 {
		t.Error(got, err)
	}
	if got, err := Owners(ctx, s, "g"); !maps.Equal(got, map[kafka.TopicPartition]string{t2: "g_b-0"}) || !mentions(err, "not-a-partition") {
		t.Error(got, err)
	}
}

func TestCreateTopic(t *testing.T) {
	s, server := open(t, map[string]string{
		"/brokers/ids/1": `{"host":"a","port":1}`, "/brokers/ids/5": `{"host":"b","port":1}`, "/config/topics/a.b": "stale",
	})
	err := CreateTopic(t.Context(), s, NewTopic{Name: "a.b", Partitions: 2, ReplicationFactor: 2, Config: map[string]string{"k": "v"}})
	if err != nil {
		t.Fatal(err)
	}
	for cause, topic := range map[string]NewTopic{
		"already exists":   {Name: "a.b", Partitions: 1, ReplicationFactor: 1},
		"collides":         {Name: "a_b", Partitions: 1, ReplicationFactor: 1},
		"live brokers, 2":  {Name: "c", Partitions: 1, ReplicationFactor: 3},
		"partitions":       {Name: "c", ReplicationFactor: 1},
		"not a topic name": {Name: "c/d", Partitions: 1, ReplicationFactor: 1},
	} {
		if err := CreateTopic(t.Context(), s, topic); !mentions(err, cause) {
			t.Errorf("%+v: %v", topic, err)
		}
	}
	data, _ := server.Get("/k/brokers/topics/a.b")
	if got := string(data); got != `{"version":1,"partitions":{"0":[1,5],"1":[5,1]}}` && got != `{"version":1,"partitions":{"0":[5,1],"1":[1,5]}}` {
		t.Error(got)
	}
	if data, _ := server.Get("/k/config/topics/a.b"); string(data) != `{"version":1,"config":{"k":"v"}}` {
		t.Errorf("%s", data)
	}
}
