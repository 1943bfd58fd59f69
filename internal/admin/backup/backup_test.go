package backup

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/zkconsumer/zkconsumer/internal/admin/groupview"
	"github.com/zkconsumer/zkconsumer/zkoffsets"
)

func TestAnyNameAndNodeSurvive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		group := rapid.OneOf(rapid.StringN(1, 20, -1), rapid.SampledFrom([]string{".", "..", " a ", "a/b", "a%2Fb", "#"})).Draw(t, "group")
		want := &Backup{
			Offsets: []Offset{
				{Entry: zkoffsets.Entry{Group: "plain", Topic: "t", Offset: 4}},
				{zkoffsets.Entry{Group: group, Topic: "u", Partition: 1, Offset: 9}, groupview.Kafka},
			},
			Nodes: []Node{{"/consumers/spout/partition_0", rapid.SliceOfN(rapid.Byte(), 1, 20).Draw(t, "data")}},
		}
		asJSON, _ := json.Marshal(want)
		powerShell := []byte{0xff, 0xfe}
		for _, unit := range utf16.Encode([]rune(strings.ReplaceAll(string(want.Text()), "\n", "\r\n"))) {
			powerShell = append(powerShell, byte(unit), byte(unit>>8))
		}
		for _, file := range [][]byte{want.Text(), asJSON, powerShell, slices.Concat(want.Text(), want.Text())} {
			if got, err := Read(bytes.NewReader(file)); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("%q gives %+v, %v", file, got, err)
			}
		}
	})
}

func TestBadFilesAreRefused(t *testing.T) {
	for file, want := range map[string]string{
		`# zkconsumer/2 kafka "g"`:                                            "later release",
		`# zkconsumer/1 node "/brokers/ids/1" "x"`:                            "does not lie below a group",
		`# zkconsumer/1 node "/consumers/g/ids/a" "x"`:                        "belongs to the group's members",
		`# zkconsumer/1 node "/consumers/g/offsets/t/0" "x"`:                  "belongs to the group's members",
		`{"offsets":[{"group":"g","topic":"t","partition":0}]}`:               "needs a partition and an offset",
		`{"offsets":[{"group":"g/h","topic":"t","partition":0,"offset":1}]}`:  "cannot be the name",
		`{"offsets":[{"group":"g","topic":"t","partition":0,"offset":1}`:      "not the JSON of offsets export",
		`{"group":"g","partitions":[{"topic":"t","partition":0,"offset":1}]}`: "not the JSON of offsets export",
		"/consumers/g/offsets/t/0:1\n\n/consumers/g/offsets/t/0:2":            "line 3",
	} {
		if b, err := Read(strings.NewReader(file)); b != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", file, err)
		}
	}
	for file, want := range map[string]string{"t,0,1\nt,0,2": "line 2", "topic,partition,offset": "line 1", "t;0;1": "want topic,", "t,0,-1": "not negative"} {
		if _, err := ReadCSV(strings.NewReader(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", file, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add("/consumers/g/offsets/t/0:1\n\n# zkconsumer/1 kafka \"a/b\"\n/consumers/a%2Fb/offsets/t/0:2\n# zkconsumer/1 node \"/consumers/s/p\" \"x\"\n")
	f.Add(`{"offsets":[{"group":"g","topic":"t","partition":0,"offset":1,"store":"kafka"}],"problems":[]}`)
	f.Add("g,t,0,1\n")
	f.Fuzz(func(t *testing.T, file string) {
		_, _ = ReadCSV(strings.NewReader(file))
		b, err := Read(strings.NewReader(file))
		if err != nil {
			return
		}
		if again, err := Read(bytes.NewReader(b.Text())); err == nil && len(again.Nodes) != len(b.Nodes) {
			t.Errorf("%+v comes back as %+v", b, again)
		}
	})
}
