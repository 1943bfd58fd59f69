package realcluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// server is what ZooKeeper servers, brokers and hosts have in common: a
// directory, and a JVM that logs there and can be started again.
type server struct {
	name string
	dir  string

	mu   sync.Mutex
	proc *process // the latest run; nil before the first
}

func (s *server) launch(cmd *exec.Cmd) error {
	log, err := os.OpenFile(s.logPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Dir, cmd.Stderr = s.dir, log
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.proc != nil && s.proc.alive() {
		return fmt.Errorf("%s is already running", s.name)
	}
	s.proc, err = spawn(cmd)
	return err
}

// running returns the live process, or nil.
func (s *server) running() *process {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.proc == nil || !s.proc.alive() {
		return nil
	}
	return s.proc
}

// Running reports whether the server's process is alive.
func (s *server) Running() bool { return s.running() != nil }

// Pid returns the id of the server's process, or 0 if it is not running.
func (s *server) Pid() int {
	if p := s.running(); p != nil {
		return p.cmd.Process.Pid
	}
	return 0
}

// Signal sends the server a signal, such as SIGSTOP or SIGCONT.
func (s *server) Signal(sig os.Signal) error {
	if p := s.running(); p != nil {
		return p.cmd.Process.Signal(sig)
	}
	return fmt.Errorf("%s is not running", s.name)
}

// Kill ends the server as kill -9 does, and waits until it is gone.
func (s *server) Kill() {
	if p := s.running(); p != nil {
		p.kill()
	}
}

// Stop shuts the server down cleanly, and kills it if ctx ends first.
func (s *server) Stop(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if p := s.running(); p != nil {
		if err := p.stop(ctx); err != nil {
			return fmt.Errorf("stop %s: %w", s.name, err)
		}
	}
	return nil
}

// DataDir is where the server keeps its data.
func (s *server) DataDir() string { return filepath.Join(s.dir, "data") }

// Log returns all that the server has logged, in all its runs.
func (s *server) Log() string {
	text, err := os.ReadFile(s.logPath())
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func (s *server) logPath() string    { return filepath.Join(s.dir, "server.log") }
func (s *server) configPath() string { return filepath.Join(s.dir, "server.properties") }

func (s *server) logTail() string {
	return fmt.Sprintf("--- end of the log of %s\n%s\n", s.name, lastLines(s.Log()))
}

// awaitReady polls ready while the process lives. Its error has the log's end.
func (s *server) awaitReady(ctx context.Context, ready func() error) error {
	err := await(ctx, s.name, func() error {
		if !s.Running() {
			return errExited
		}
		return ready()
	})
	if err != nil {
		return fmt.Errorf("%w\n%s", err, s.logTail())
	}
	return nil
}

func lastLines(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-25):], "\n")
}
