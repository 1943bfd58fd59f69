package znodes_test

import (
	"bytes"
	"errors"
	"os"
	"reflect"
	"testing"

	"github.com/zkconsumer/zkconsumer/internal/zookeeper/znodes"
)

func TestMarkerOfVersion1(t *testing.T) {
	sample, err := os.ReadFile("testdata/marker-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	want := znodes.Marker{Phase: znodes.InKafka, Storage: znodes.DualStorage, Baseline: map[string]int32{"orders": 6}, Reason: "the rollback was called off"}
	if got, err := znodes.DecodeMarker(sample); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, %v", got, err)
	}
	if got := znodes.EncodeMarker(want); !bytes.Equal(got, sample) {
		t.Errorf("wrote %s", got)
	}
}

func TestMarkersThatAreNotUnderstood(t *testing.T) {
	for _, data := range []string{
		"", "null", `{"phase":"kafka","storage":"dual"}`, `{"version":2,"phase":"kafka","storage":"dual"}`,
		`{"version":1,"phase":"later","storage":"dual"}`, `{"version":1,"phase":"kafka"}`,
	} {
		if _, err := znodes.DecodeMarker([]byte(data)); !errors.Is(err, znodes.ErrBadMarker) {
			t.Errorf("%s: %v", data, err)
		}
	}
}
