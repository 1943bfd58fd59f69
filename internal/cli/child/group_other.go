//go:build !unix

package child

import (
	"os"
	"os/exec"
)

func isolate(*exec.Cmd) {}

// kill ends the command, which may be gone already.
func kill(p *os.Process) { _ = p.Kill() }
