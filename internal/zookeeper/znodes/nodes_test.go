package znodes

import (
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

const ourKey = `,"zkconsumer":{"version":1,"features":[]}`

// recorded is a node as real Kafka software wrote it.
type recorded struct {
	Name, Kafka, Kind, Path, Data string
	Given                         struct {
		Pattern      group.Pattern
		Subscription map[string]int
	}
}

func TestRecordedNodes(t *testing.T) {
	data, err := os.ReadFile("testdata/znodes.json")
	if err != nil {
		t.Fatal(err)
	}
	var nodes []recorded
	if err := json.Unmarshal(data, &nodes); err != nil || len(nodes) == 0 {
		t.Fatalf("%d nodes, %v", len(nodes), err)
	}
	for _, n := range nodes {
		t.Run(n.Name, func(t *testing.T) {
			switch data := []byte(n.Data); n.Kind {
			case "registration":
				checkRegistration(t, n)
			case "broker":
				b, err := DecodeBroker(1, data)
				if addr, _ := b.Addr(""); err != nil || !strings.HasPrefix(addr, "127.0.0.1:2309") || n.Path != BrokerPath(1) {
					t.Errorf("%+v, %v", b, err)
				}
			case "topic":
				topic, err := DecodeTopic(data)
				const want = `{"version":1,"partitions":{"0":[1],"1":[1],"2":[1]}}`
				if err != nil || string(EncodeTopic(topic)) != want || n.Path != TopicPath("orders") {
					t.Errorf("%v, %v", topic, err)
				}
			default:
				state, err := DecodePartitionState(data)
				if err != nil || state.Leader != 1 || n.Path != PartitionStatePath(kafka.TopicPartition{Topic: "orders"}) {
					t.Errorf("%+v, %v", state, err)
				}
			}
		})
	}
}

func checkRegistration(t *testing.T, n recorded) {
	r, err := DecodeRegistration([]byte(n.Data))
	if err != nil || r.Ours || r.Pattern != n.Given.Pattern {
		t.Fatalf("%+v, %v", r, err)
	}
	order := map[group.Pattern][]string{
		group.Static: {"orders", "clicks"}, group.Whitelist: {`orders\.eu|a/b`}, group.Blacklist: {"logs|audit.*"},
	}[r.Pattern]
	escapedTwice := n.Kafka == "1.1.1" && r.Pattern == group.Whitelist
	if escapedTwice {
		order = []string{`orders\\.eu|a\/b`}
	}
	if !slices.Equal(r.Order, order) {
		t.Errorf("keys %q, want %q", r.Order, order)
	}
	want := strings.Replace(n.Data, `"orders":2,"clicks":1`, `"clicks":1,"orders":2`, 1)
	want = strings.TrimSuffix(want, "}") + ourKey + "}"
	got := EncodeRegistration(group.Subscription{Pattern: n.Given.Pattern, Streams: n.Given.Subscription}, r.Timestamp)
	if !escapedTwice && string(got) != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func TestRegistrationRoundTrip(t *testing.T) {
	sub := group.Subscription{Pattern: group.Whitelist, Streams: map[string]int{"a\"\\/\t\x01\u0085é\\": 7}}
	r, err := DecodeRegistration(EncodeRegistration(sub, time.UnixMilli(1420070400000), "x", "y"))
	if err != nil || !maps.Equal(r.Streams, sub.Streams) || !r.Ours || !slices.Equal(r.Features, []string{"x", "y"}) {
		t.Errorf("%+v, %v", r, err)
	}
}

func TestDecodeRegistrationIsLenient(t *testing.T) {
	for data, key := range map[string]string{
		`{ "pattern":"white_list", "subscription":{ "a\.b\w\u12": 1 }, "version":1 }`: `a\.b\w\u12`,
		`{"pattern":"white_list","subscription":{"a\\.b\w":1},"timestamp":[]}`:        `a\.b\w`,
		`{"pattern":"novel","subscription":{"t":2,"t":1},"Pattern":3}`:                "t",
	} {
		r, err := DecodeRegistration([]byte(data))
		if err != nil || r.Streams[key] != 1 || len(r.Order) != 1 || r.Pattern == "novel" {
			t.Errorf("%s: %+v, %v", data, r, err)
		}
	}
}

func TestDecodeRegistrationRefuses(t *testing.T) {
	for data, cause := range map[string]string{
		``:                                       "not a JSON object",
		`null`:                                   `"pattern"`,
		`{"pattern":"static","subscription":[]}`: `"subscription"`,
		`{"pattern":"static","subscription":{"t":0}}`:           "stream count",
		`{"pattern":"static","subscription":{"t":"1"}}`:         "stream count",
		`{"pattern":"static","subscription":{"t":2147483647}}`:  "from 1 to 10000",
		`{"pattern":"black_list","subscription":{"a":1,"b":1}}`: "want one",
	} {
		if _, err := DecodeRegistration([]byte(data)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: %v", data, err)
		}
	}
}

func TestBrokerListenerFollowsProtocol(t *testing.T) {
	const v2 = `{"version":2,"host":null,"port":-1,"rack":null,"endpoints":["SSL://[::1]:9093","PLAINTEXT://:9092"]}`
	const v4 = `{"version":4,"endpoints":["IN://a:1","OUT://b:2","ALT://c:3"],
		"listener_security_protocol_map":{"IN":"SASL_SSL","OUT":"PLAINTEXT","ALT":"PLAINTEXT"}}`
	for _, c := range []struct{ data, protocol, want string }{
		{v2, "SSL", "[::1]:9093"}, {v2, "PLAINTEXT", ""}, {v4, "PLAINTEXT", "b:2"}, {v4, "SASL_SSL", "a:1"}, {v4, "SSL", ""},
	} {
		b, err := DecodeBroker(1, []byte(c.data))
		if err != nil {
			t.Fatal(err)
		}
		if addr, err := b.Addr(c.protocol); addr != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%s in %s: %q, %v", c.protocol, c.data, addr, err)
		}
	}
	for _, data := range []string{``, `{}`, `{"endpoints":["a:1"]}`} {
		if b, err := DecodeBroker(1, []byte(data)); err == nil {
			t.Errorf("%q was read as %+v", data, b)
		}
	}
}

func TestIDs(t *testing.T) {
	if id := ConsumerID("g", "me"); id != "g_me" {
		t.Error(id)
	}
	id := ConsumerID("g", "")
	if !regexp.MustCompile(`^g_.+-\d{13}-[0-9a-f]{8}$`).MatchString(id) {
		t.Error(id)
	}
	if member, n, ok := SplitThreadID(ThreadID(id, 12)); member != id || n != 12 || !ok {
		t.Error(member, n, ok)
	}
	for _, bad := range []string{"", "a", "a-", "a-01", "a-+1"} {
		if _, _, ok := SplitThreadID(bad); ok {
			t.Errorf("%q passed as a thread id", bad)
		}
	}
}

func FuzzDecodeRegistration(f *testing.F) {
	f.Add([]byte(`{"pattern":"static","subscription":{"a\.\u00e9":1,"b":2}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := DecodeRegistration(data)
		if err != nil || r.Pattern != group.Static {
			return
		}
		again, err := DecodeRegistration(EncodeRegistration(r.Subscription, time.Now()))
		if err != nil || !maps.Equal(again.Streams, r.Streams) {
			t.Errorf("%v became %v, %v", r.Streams, again.Streams, err)
		}
	})
}
