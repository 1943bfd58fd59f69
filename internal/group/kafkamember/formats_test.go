package kafkamember

import "testing"

// Brokers keep these texts, so every later release must go on reading them.
func TestStoredFormats(t *testing.T) {
	if got, want := (baseline{"orders": 12}).metadata("orders"), "zkconsumer:baseline=12"; got != want {
		t.Errorf("the commit metadata is %q, want %q", got, want)
	}
	n := decodeNote([]byte(`{"zkconsumer":1,"baseline":{"orders":12},"data":"aGk=","partitions":14}`), nil)
	if !n.ours() || n.Baseline["orders"] != 12 || string(n.UserData) != "hi" {
		t.Errorf("the user data reads as %+v", n)
	}
}
