package realcluster

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// process is a child that cannot outlive this program.
type process struct {
	cmd  *exec.Cmd
	done chan struct{} // closed once it has been reaped
}

func spawn(cmd *exec.Cmd) (*process, error) {
	p := &process{cmd: cmd, done: make(chan struct{})}
	cmd.WaitDelay = 5 * time.Second
	started := make(chan error)
	go func() {
		defer close(p.done)
		// Linux sends the parent-death signal when the starting thread ends,
		// so no other goroutine may get this thread while the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		untie, err := startTied(cmd)
		started <- err
		if err == nil {
			_ = cmd.Wait() // the outcome is in cmd.ProcessState
			untie()
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", cmd.Path, err)
	}
	return p, nil
}

func (p *process) alive() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended
	<-p.done
}

// stop asks the process to end, and kills it if ctx ends first.
func (p *process) stop(ctx context.Context) error {
	defer p.kill()
	if p.cmd.Process.Signal(syscall.SIGTERM) == nil {
		select {
		case <-p.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Result is what a program printed and how it ended.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// capture runs cmd to its end. A non-zero exit is not an error.
func capture(ctx context.Context, cmd *exec.Cmd) (Result, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	p, err := spawn(cmd)
	if err != nil {
		return Result{}, err
	}
	select {
	case <-p.done:
	case <-ctx.Done():
		p.kill()
		err = fmt.Errorf("%s killed: %w\n%s", cmd.Path, ctx.Err(), lastLines(stderr.String()))
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}, err
}
