package child

import (
	"encoding/json"
	"testing"
)

var answers = map[string]string{
	`{"id":7}`:                              "done",
	`{"id": 7, "error": null}`:              "done",
	`{"id":7,"error":""}`:                   "failed",
	`{"id":7,"error":"x","permanent":true}`: "failed",
	`{"id":7,"permanent":true}`:             "nonsense",
	`{"id":7,"eror":"x"}`:                   "nonsense",
	`{"id":7,"Error":"x"}`:                  "nonsense",
	`{"id":7,"error":false}`:                "nonsense",
	`{"id":"7"}`:                            "nonsense",
	`{"id":7.5}`:                            "nonsense",
	`{"id":null}`:                           "nonsense",
	`{"id":7}{"id":8}`:                      "nonsense",
	`{"id":7`:                               "nonsense",
	`null`:                                  "nonsense",
	`7`:                                     "nonsense",
}

func TestOnlyAPlainIDIsASuccess(t *testing.T) {
	for line, want := range answers {
		got := "done"
		if a, err := parseAnswer([]byte(line)); err != nil {
			got = "nonsense"
		} else if a.id != 7 {
			got = "of another message"
		} else if a.err != nil {
			got = "failed"
		}
		if got != want {
			t.Errorf("%s is %s, want %s", line, got, want)
		}
	}
}

func FuzzAnswer(f *testing.F) {
	for line := range answers {
		f.Add([]byte(line))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		a, err := parseAnswer(line)
		if err != nil || a.err != nil {
			return
		}
		var fields map[string]json.RawMessage
		if json.Unmarshal(line, &fields) != nil || fields["id"] == nil || fields["error"] != nil && string(fields["error"]) != "null" {
			t.Errorf("%q passes for a success", line)
		}
	})
}
