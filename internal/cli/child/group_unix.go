//go:build unix

package child

import (
	"os"
	"os/exec"
	"syscall"
)

// isolate gives the command a process group of its own. Ctrl-C then reaches only
// us, and the command can finish the messages that it has.
func isolate(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

// kill ends the command and all that it has started. They may be gone already.
func kill(p *os.Process) { _ = syscall.Kill(-p.Pid, syscall.SIGKILL) }
