package rig

import (
	"archive/zip"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

// lastRelease is the commit whose members must be able to share a group with today's.
const lastRelease = "0e9c22f"

// BuildFlags makes the go command build as it has built this test, so that it
// finds the dependencies compiled. Debug information would only slow the linker.
func BuildFlags() []string {
	flags := []string{"-buildvcs=false", "-ldflags=-w"}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		flags = append(flags, "-race")
	}
	return flags
}

// Build compiles commands of the module in dir, and returns the directory that has them.
func Build(t *testing.T, dir string, packages ...string) (bin string) {
	t.Helper()
	bin = t.TempDir()
	args := append([]string{"build", "-C", dir, "-o", bin}, BuildFlags()...)
	if out, err := exec.CommandContext(t.Context(), "go", append(args, packages...)...).CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	return bin
}

// LastRelease returns the last release's source, as a zip archive.
func LastRelease(ctx context.Context) ([]byte, error) {
	top, _ := exec.CommandContext(ctx, "git", "rev-parse", "--show-toplevel").Output() // the next command fails too
	archive, err := exec.CommandContext(ctx, "git", "-C", strings.TrimSpace(string(top)), "archive", "--format=zip", lastRelease).Output()
	if err != nil {
		return nil, fmt.Errorf("this clone lacks the last release, commit %s", lastRelease)
	}
	return archive, nil
}

// BuildLastRelease is Build for the last release, which it takes from git. It skips
// the test in a shallow clone, or in a copy of the files without their history.
func BuildLastRelease(t *testing.T, packages ...string) (bin string) {
	t.Helper()
	archive, err := LastRelease(t.Context())
	if err != nil {
		t.Skip(err)
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	Check(t, err)
	dir := filepath.Join(t.TempDir(), "source")
	Check(t, os.CopyFS(dir, files))
	return Build(t, dir, packages...)
}
