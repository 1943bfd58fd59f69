package realcluster

import (
	"os/exec"
	"syscall"
)

// startTied starts cmd so that it is killed when the calling thread ends.
func startTied(cmd *exec.Cmd) (untie func(), err error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return func() {}, cmd.Start()
}
