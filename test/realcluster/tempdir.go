package realcluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// tempDir makes a directory whose name holds this process's id, so that a later
// process can remove it if this one is killed.
func tempDir(kind string) (string, error) {
	sweepOnce.Do(func() { sweep(os.TempDir()) })
	return os.MkdirTemp("", fmt.Sprintf("realcluster-%d-%s-", os.Getpid(), kind))
}

var sweepOnce sync.Once

// sweep removes the directories that dead processes left in root.
func sweep(root string) {
	entries, _ := os.ReadDir(root) // at worst, nothing is tidied
	for _, entry := range entries {
		var pid int
		if _, err := fmt.Sscanf(entry.Name(), "realcluster-%d-", &pid); err == nil && gone(pid) {
			_ = os.RemoveAll(filepath.Join(root, entry.Name()))
		}
	}
}

func gone(pid int) bool {
	p, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer p.Release() //nolint:errcheck // nothing to be done about it
	return errors.Is(p.Signal(syscall.Signal(0)), os.ErrProcessDone)
}
