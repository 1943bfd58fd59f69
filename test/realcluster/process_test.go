//go:build unix

package realcluster

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// self returns a command that runs one test of this binary with more variables.
func self(test string, env ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+test+"$")
	cmd.Env = append(append(os.Environ(), "GORACE=atexit_sleep_ms=0"), env...)
	return cmd
}

func TestChildDiesWithAKilledParent(t *testing.T) {
	if os.Getenv("REALCLUSTER_PARENT") != "" {
		child := exec.Command("sleep", "120")
		child.Stdout = os.Stdout
		p := must(spawn(child))(t)
		fmt.Println("directory", must(tempDir("test"))(t))
		<-p.done
		return
	}
	root := t.TempDir()
	parent := self(t.Name(), "REALCLUSTER_PARENT=1", "TMPDIR="+root)
	output, stdout, err := os.Pipe()
	check(t, err)
	defer output.Close()
	parent.Stdout = stdout
	p := must(spawn(parent))(t)
	defer p.kill()
	stdout.Close()
	check(t, output.SetReadDeadline(time.Now().Add(time.Minute)))
	var dir string
	for lines, found := bufio.NewReader(output), false; !found; {
		dir, found = strings.CutPrefix(strings.TrimSpace(must(lines.ReadString('\n'))(t)), "directory ")
	}
	sweep(root)
	equal(t, "a live process keeps its directory", exists(dir), true)

	p.kill()
	must(io.ReadAll(output))(t) // ends only when the child, too, has let go of the pipe
	sweep(root)
	equal(t, "a dead process keeps its directory", exists(dir), false)
}

func TestRequireWithoutJava(t *testing.T) {
	if os.Getenv("REALCLUSTER_REQUIRE") != "" {
		Require(t)
		return
	}
	for ci, want := range map[string]string{"": "--- SKIP", "true": "--- FAIL"} {
		result := must(capture(t.Context(), self(t.Name(), "REALCLUSTER_REQUIRE=1", "PATH="+t.TempDir(), "CI="+ci)))(t)
		if !strings.Contains(result.Stdout, want) || !strings.Contains(result.Stdout, "java is not on PATH") {
			t.Errorf("CI=%q: want %s and the reason, got\n%s", ci, want, result.Stdout)
		}
	}
}

func TestCacheIsFilledOnceAndWhole(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	_, err := cached("entry", nil, func(dir string) error {
		return errors.Join(os.WriteFile(filepath.Join(dir, "half"), nil, 0o600), errors.New("interrupted"))
	})
	refused(t, err, "interrupted")

	var fills atomic.Int32
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			dir, err := cached("entry", nil, func(dir string) error {
				fills.Add(1)
				return os.WriteFile(filepath.Join(dir, "whole"), nil, 0o600)
			})
			if err != nil || !exists(filepath.Join(dir, "whole")) || exists(filepath.Join(dir, "half")) {
				t.Errorf("entry %s is not just what the fill made: %v", dir, err)
			}
		})
	}
	callers.Wait()
	equal(t, "fills", fills.Load(), 1)
}

func TestPortsAreNeverHandedOutTwice(t *testing.T) {
	var holders [2]ports
	seen := map[int]bool{}
	for i := range 600 { // enough that random choice alone would collide
		port := must(holders[i%2].reserve())(t)
		equal(t, "handed out before", seen[port], false)
		seen[port] = true
	}
	holders[0].release()
	holders[1].release()
}
