package zkoffsets_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/zkconsumer/zkconsumer/zkoffsets"
)

var sample = []zkoffsets.Entry{
	{Group: "billing", Topic: "orders", Partition: 0, Offset: 1200},
	{Group: "billing", Topic: "orders", Partition: 10, Offset: 9007199254740993},
	{Group: "audit.v2", Topic: "logs_app-1", Partition: 3, Offset: -1},
}

func samples(t testing.TB) map[string][]byte {
	t.Helper()
	names, _ := filepath.Glob("testdata/*.txt")
	files := map[string][]byte{}
	for _, name := range names {
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		files[filepath.Base(name)] = data
	}
	if len(files) == 0 {
		t.Fatal("no samples")
	}
	return files
}

func TestReadExportTakesFilesAsPeopleSaveThem(t *testing.T) {
	for name, data := range samples(t) {
		if got, err := zkoffsets.ReadExport(bytes.NewReader(data)); err != nil || !slices.Equal(got, sample) {
			t.Errorf("%s: %v, %v", name, got, err)
		}
	}
}

func TestWriteExport(t *testing.T) {
	var out bytes.Buffer
	if err := zkoffsets.WriteExport(&out, sample); err != nil || !bytes.Equal(out.Bytes(), samples(t)["plain.txt"]) {
		t.Fatalf("%q, %v", out.Bytes(), err)
	}
	out.Reset()
	bad := append(slices.Clone(sample), zkoffsets.Entry{Group: "a\nb", Topic: "t"})
	if err := zkoffsets.WriteExport(&out, bad); err == nil || out.Len() > 0 {
		t.Fatalf("%q, %v", out.Bytes(), err)
	}
}

func TestReadExportNamesWhatIsWrong(t *testing.T) {
	const good = "/consumers/g/offsets/t/0:1\r\n\r\n"
	for line, want := range map[string]string{
		"/consumers/g/offsets/t/1":                      "has no offset",
		"/consumers/g/offsets/t/1:":                     "not a whole number",
		"/consumers/g/offsets/t/1:1,200":                "not a whole number",
		"/consumers/g/offsets/t/1:1.2E+06":              "not a whole number",
		"/consumers/g/offsets/t/1:99999999999999999999": "not a whole number",
		"/consumers/g/offsets/t/1:5:6":                  "not a partition",
		"/consumers/g/offsets/t/01:5":                   "not a partition",
		"/consumers/g/offsets/t/-1:5":                   "not a partition",
		"/consumers/g/owners/t/1:5":                     "not an offset path",
		"/brokers/ids/1:5":                              "not an offset path",
		"/kafka/consumers/g/offsets/t/1:5":              "chroot belongs in the connect string",
		"/consumers/../offsets/t/1:5":                   "relative",
		"/consumers/ g/offsets/t/1:5":                   "cannot be the name",
		"/consumers/g\x1b[2J/offsets/t/1:5":             "U+001B",
		"/consumers/g/offsets/t/0:2":                    "is 2 here but 1 on line 1",
	} {
		got, err := zkoffsets.ReadExport(strings.NewReader(good + line))
		if got != nil || err == nil || !strings.HasPrefix(err.Error(), "line 3: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, %v; want %q", line, got, err, want)
		}
	}
	if _, err := zkoffsets.ReadExport(strings.NewReader(strings.Repeat("x\n", 500))); err == nil || strings.Count(err.Error(), "\n") != 10 {
		t.Errorf("a file of nonsense: %v", err)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestReadExportStopsAtItsLimit(t *testing.T) {
	if _, err := zkoffsets.ReadExport(endless{}); err == nil || !strings.Contains(err.Error(), "larger than 64 MB") {
		t.Fatal(err)
	}
}

func FuzzReadExport(f *testing.F) {
	for _, data := range samples(f) {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, err := zkoffsets.ReadExport(bytes.NewReader(data))
		if err != nil {
			return
		}
		var out bytes.Buffer
		if err := zkoffsets.WriteExport(&out, entries); err != nil {
			t.Fatal(err)
		}
		if again, err := zkoffsets.ReadExport(&out); err != nil || !slices.Equal(again, entries) {
			t.Fatalf("%v became %v, %v", entries, again, err)
		}
	})
}

// Move a group's offsets to another group.
func ExampleReadExport() {
	var file io.Reader = strings.NewReader("/consumers/billing/offsets/orders/0:1200\n")
	entries, err := zkoffsets.ReadExport(file)
	if err != nil {
		fmt.Println(err)
		return
	}
	for i := range entries {
		entries[i].Group = "billing-v2"
	}
	if err := zkoffsets.WriteExport(os.Stdout, entries); err != nil {
		fmt.Println(err)
	}
	// Output: /consumers/billing-v2/offsets/orders/0:1200
}
