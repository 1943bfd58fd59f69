//go:build unix

package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/fake/faultproxy"
)

// member is one process that runs app.
type member struct {
	name     string
	instance string // group.instance.id, or ""
	started  time.Time
	manual   bool
	journal  string
	log      string
	// links are its own routes to the servers that keep the group.
	links []*faultproxy.Proxy

	cmd    *exec.Cmd
	stdin  io.Closer
	killed atomic.Bool
	exited chan struct{}
}

// route returns an address by which this member alone reaches target.
func (m *member) route(target string) (string, error) {
	link, err := faultproxy.Start(target)
	if err != nil {
		return "", err
	}
	m.links = append(m.links, link)
	return link.Addr(), nil
}

func (m *member) eachLink(change func(*faultproxy.Proxy)) {
	for _, link := range m.links {
		change(link)
	}
}

// start runs the process, with its files in dir. crashed hears of any end but a
// clean exit or kill.
func (m *member) start(binary, dir string, spec appSpec, crashed func(error)) error {
	m.journal, m.log = filepath.Join(dir, m.name+".journal"), filepath.Join(dir, m.name+".log")
	spec.Journal, spec.Manual = m.journal, m.manual
	encoded, err := json.Marshal(spec)
	if err = errors.Join(err, os.WriteFile(m.journal, nil, 0o600)); err != nil {
		return err
	}
	log, err := os.Create(m.log)
	if err != nil {
		return err
	}
	defer log.Close()
	m.cmd = exec.Command(binary)
	m.cmd.Env = append(os.Environ(), appVariable+"="+string(encoded), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	m.cmd.Stdout, m.cmd.Stderr = log, log
	// If the test dies, a running member sees its input end, and a frozen one
	// gets the SIGHUP that is sent to an orphaned process group.
	m.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if m.stdin, err = m.cmd.StdinPipe(); err != nil {
		return err
	}
	if err := m.cmd.Start(); err != nil {
		return err
	}
	m.exited = make(chan struct{})
	go func() {
		defer close(m.exited)
		if err := m.cmd.Wait(); err != nil && !m.killed.Load() {
			crashed(fmt.Errorf("member %s: %w\n%s", m.name, err, m.logTail()))
		}
		m.eachLink((*faultproxy.Proxy).Close)
	}()
	return nil
}

func (m *member) kill() {
	m.killed.Store(true)
	_ = m.cmd.Process.Kill() // fails only if it has ended
	<-m.exited
}

// leave shuts the member down cleanly.
func (m *member) leave(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_ = m.stdin.Close()
	select {
	case <-m.exited:
		return nil
	case <-ctx.Done():
		_ = m.cmd.Process.Signal(syscall.SIGQUIT) // for the stacks in its log
		<-m.exited
		return fmt.Errorf("member %s did not shut down: %w", m.name, context.Cause(ctx))
	}
}

func (m *member) logTail() string {
	text, err := os.ReadFile(m.log)
	if err != nil {
		return err.Error()
	}
	return string(text[max(len(text)-4000, 0):])
}
