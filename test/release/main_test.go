package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

const (
	module = "github.com/zkconsumer/zkconsumer"
	root   = "../.."
)

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	return string(must(os.ReadFile(filepath.Join(root, name)))(t))
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

// output runs a command in dir and returns its standard output.
func output(t *testing.T, dir string, cmd *exec.Cmd) string {
	t.Helper()
	cmd.Dir, cmd.Stderr = dir, t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v", cmd, err)
	}
	return string(out)
}

func goTool(t *testing.T, dir string, args ...string) string {
	t.Helper()
	return output(t, dir, exec.CommandContext(t.Context(), "go", args...))
}
