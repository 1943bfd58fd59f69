//go:build !linux

package realcluster

import (
	"os/exec"
	"strconv"
)

// startTied starts cmd with a watchdog: a shell that kills it when a pipe from
// this process closes. Where there is no sh, cmd runs unwatched.
func startTied(cmd *exec.Cmd) (untie func(), err error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	watchdog := exec.Command("sh", "-c", `read -r _; kill -9 "$0"`, strconv.Itoa(cmd.Process.Pid))
	if _, err := watchdog.StdinPipe(); err == nil && watchdog.Start() == nil {
		return func() { _, _ = watchdog.Process.Kill(), watchdog.Wait() }, nil
	}
	return func() {}, nil
}
