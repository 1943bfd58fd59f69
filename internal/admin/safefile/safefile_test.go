package safefile

import (
	"maps"
	"os"
	"path/filepath"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	check(t, err)
	files := map[string]string{}
	for _, e := range entries {
		data, err := os.ReadFile(filepath.Join(dir, e.Name()))
		check(t, err)
		files[e.Name()] = string(data)
	}
	return files
}

func TestEarlierContentIsKept(t *testing.T) {
	dir := t.TempDir()
	for _, data := range []string{"a", "a", "b", "c", "overwrite"} {
		_, err := Write(filepath.Join(dir, "f"), []byte(data), data == "overwrite")
		check(t, err)
	}
	if got, want := contents(t, dir), map[string]string{"f": "overwrite", "f.~1~": "a", "f.~2~": "b"}; !maps.Equal(got, want) {
		t.Fatal(got)
	}
}

func TestLinksAndPermissionsStay(t *testing.T) {
	dir := t.TempDir()
	file, link := filepath.Join(dir, "f"), filepath.Join(dir, "link")
	check(t, os.WriteFile(file, []byte("old"), 0o600))
	if err := os.Symlink(file, link); err != nil {
		t.Skip(err)
	}
	before, err := os.Stat(file)
	check(t, err)
	_, err = Write(link, []byte("new"), true)
	check(t, err)
	after, err := os.Stat(file)
	check(t, err)
	if got := contents(t, dir); got["f"] != "new" || len(got) != 2 || after.Mode() != before.Mode() {
		t.Fatal(got, after.Mode())
	}
}

func TestDirectoryIsRefused(t *testing.T) {
	dir := t.TempDir()
	if _, err := Write(dir, []byte("x"), true); err == nil || len(contents(t, dir)) > 0 {
		t.Fatal(err)
	}
}
