//go:build unix

package chaos

import (
	"encoding/json"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zkconsumer/zkconsumer/test/history"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

var mutantsFlag = flag.Bool("chaos.mutants", false, "build members without a safeguard, and expect the checker to catch them")

// mutant is the product with one safeguard patched out.
type mutant struct {
	name string
	file string // from the module's root
	// patch replaces each key, which must occur once, with its value.
	patch  map[string]string
	fault  fault[*group]
	breaks history.Rule
}

var mutants = []mutant{
	{
		name: "no fence", file: "internal/zookeeper/znodes/fence.go",
		patch: map[string]string{
			"{zksession.CheckOp(g.Owner(tp), claimedVersion), zksession.CheckOp(g.Epoch(tp), epoch)}": "{}",
		},
		fault: eviction, breaks: history.StaleCommit,
	},
	{
		name: "no lease", file: "internal/group/lease.go",
		patch: map[string]string{"return int64(time.Since(origin)+d) < l.until.Load()": "return true"},
		fault: silence, breaks: history.TwoOwners,
	},
}

// TestMutantsApply keeps the patches in step with the code, even where they are not built.
func TestMutantsApply(t *testing.T) {
	for _, m := range mutants {
		m.overlay(t)
	}
}

// TestMutants repeats a fault that TestZooKeeper shows to be harmless, until the
// checker sees the harm. One is nearly always enough.
func TestMutants(t *testing.T) {
	if !*mutantsFlag {
		t.Skip("make chaos runs this, with -chaos.mutants")
	}
	t.Parallel()
	const attempts = 10
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			r := newRun(t, calmScenario(t), seed(t))
			r.binary = m.build(t)
			g, err := r.newGroup(r.ctx, map[string]string{"auto.offset.reset": "smallest"})
			if err != nil {
				t.Fatal(err)
			}
			var report history.Report
			for range attempts {
				inject(r, g.name, g, m.fault)
				if err := g.settle(r.ctx); err != nil {
					t.Fatal(err)
				}
				if report, err = g.check(r.ctx); err != nil {
					t.Fatal(err)
				}
				if found := report.Violations[m.breaks]; len(found) > 0 {
					t.Logf("caught after %s: %s (%d), such as %s", r.tally(), m.breaks, len(found), found[0])
					return
				}
			}
			t.Errorf("no %q after %s: %v", m.breaks, r.tally(), report)
		})
	}
}

// overlay writes the patched file, and returns the argument for go's -overlay.
func (m mutant) overlay(t *testing.T) string {
	original, err := filepath.Abs(filepath.Join("..", "..", m.file))
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(original)
	if err != nil {
		t.Fatal(err)
	}
	text := string(source)
	for from, to := range m.patch {
		if n := strings.Count(text, from); n != 1 {
			t.Fatalf("the patch for %q no longer applies: %s has %q %d times; bring it in line with the code", m.name, m.file, from, n)
		}
		text = strings.Replace(text, from, to, 1)
	}
	dir := t.TempDir()
	patched, overlay := filepath.Join(dir, "patched.go"), filepath.Join(dir, "overlay.json")
	replace, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: patched}})
	if err = errors.Join(err, os.WriteFile(patched, []byte(text), 0o600), os.WriteFile(overlay, replace, 0o600)); err != nil {
		t.Fatal(err)
	}
	return overlay
}

// build returns this test binary with the patch applied.
func (m mutant) build(t *testing.T) string {
	binary := filepath.Join(t.TempDir(), "member")
	args := append([]string{"test", "-c", "-vet=off", "-overlay", m.overlay(t), "-o", binary}, rig.BuildFlags()...)
	if output, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput(); err != nil {
		t.Fatalf("build the member with %s: %v\n%s", m.name, err, output)
	}
	return binary
}
