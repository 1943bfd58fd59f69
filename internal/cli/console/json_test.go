package console

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/zkconsumer/zkconsumer/stream"
)

func TestJSONLine(t *testing.T) {
	m := stream.Message{
		Topic: "t", Partition: 2, Offset: 7, Value: []byte("a\n\"é\"\x1b"), Timestamp: time.UnixMilli(5),
		Headers: []stream.Header{{Key: "", Value: []byte{}}, {Key: "b", Value: []byte{0xff}}, {Key: "c"}},
	}
	const want = `{"id":3,"topic":"t","partition":2,"offset":7,"key":null,"value":"a\n\"é\"\u001b","timestamp":5,"timestamp_type":"CreateTime",` +
		`"headers":[{"key":"","value":""},{"key":"b","value":"/w==","value_encoding":"base64"},{"key":"c","value":null}]}` + "\n"
	if got := string(AppendJSON(nil, 3, &m)); got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestAnyValueSurvivesJSON(t *testing.T) {
	pieces := []string{"a", "\x00", "\r\n", `\`, `"`, "\x7f", "\u0085", "\u2028", "\ufffd", "\U000e0001", "😀", "\xc3", "\xed\xa0\x80"}
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		value := []byte{}
		for range random.IntN(5) {
			value = append(value, pieces[random.IntN(len(pieces))]...)
		}
		line := strings.TrimSuffix(string(AppendJSON(nil, 1, &stream.Message{Value: value})), "\n")
		var read struct {
			Value    string `json:"value"`
			Encoding string `json:"value_encoding"`
		}
		err := json.Unmarshal([]byte(line), &read)
		got := []byte(read.Value)
		if err == nil && read.Encoding == "base64" {
			got, err = base64.StdEncoding.DecodeString(read.Value)
		}
		if err != nil || !bytes.Equal(got, value) || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Fatalf("%q became %q and then %q: %v", value, line, got, err)
		}
	}
}
