package mutants

import (
	"encoding/json"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
)

var runFlag = flag.Bool("mutants", false, "build each mutant, and expect a test to catch it")

// mutant is the product with one fault.
type mutant struct {
	name string
	// file, from the root of the repository, has from exactly once, and gets to in its place.
	file, from, to string
	// by is the package whose short tests must catch it.
	by string
}

var root = filepath.Join("..", "..")

func TestPatternsMatch(t *testing.T) {
	for _, m := range mutants {
		m.source(t)
	}
}

var failedTest = regexp.MustCompile(`(?m)^--- FAIL: (\S+)`)

func TestMutants(t *testing.T) {
	if !*runFlag {
		t.Skip("make mutants runs this")
	}
	// A package that fails anyway would seem to catch everything.
	controls := map[string]func() (string, error){}
	for _, m := range mutants {
		controls[m.by] = sync.OnceValues(func() (string, error) { return runTests(t, m.by) })
	}
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			if output, err := controls[m.by](); err != nil {
				t.Fatalf("the tests of %s fail without a mutant: %v\n%s", m.by, err, output)
			}
			output, err := runTests(t, m.by, "-overlay", m.overlay(t))
			switch failed := failedTest.FindStringSubmatch(output); {
			case err == nil:
				t.Errorf("it survives the tests of %s", m.by)
			case failed == nil:
				t.Errorf("no test of %s has failed by name, so it does not build or makes them hang: %v\n%.2000s", m.by, err, output)
			default:
				t.Logf("caught by %s in %s", failed[1], m.by)
			}
		})
	}
}

func runTests(t *testing.T, dir string, flags ...string) (string, error) {
	args := append([]string{"test", "-C", filepath.Join(root, dir), "-short", "-failfast", "-vet=off", "-count=1", "-timeout=5m"}, flags...)
	output, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
	return string(output), err
}

// source returns the file with the fault in it.
func (m mutant) source(t *testing.T) string {
	data, err := os.ReadFile(filepath.Join(root, m.file))
	if n := strings.Count(string(data), m.from); n != 1 {
		t.Errorf("the mutant %q needs %q once in %s, not %d times (%v): bring it in line with the code", m.name, m.from, m.file, n, err)
	}
	return strings.Replace(string(data), m.from, m.to, 1)
}

// overlay returns the argument for -overlay.
func (m mutant) overlay(t *testing.T) string {
	dir := t.TempDir()
	patched, overlay := filepath.Join(dir, "patched.go"), filepath.Join(dir, "overlay.json")
	original, absErr := filepath.Abs(filepath.Join(root, m.file))
	replace, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: patched}})
	if err = errors.Join(absErr, err, os.WriteFile(patched, []byte(m.source(t)), 0o600), os.WriteFile(overlay, replace, 0o600)); err != nil {
		t.Fatal(err)
	}
	return overlay
}
