package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/zkconsumer/zkconsumer/bench/internal/job"
)

// patience bounds the life of a reader.
const patience = 10 * time.Minute

// process is a running reader. Whoever starts one must call stop.
type process struct {
	cmd     *exec.Cmd
	input   io.WriteCloser
	reports *json.Decoder
	stderr  bytes.Buffer
	kill    context.CancelFunc
}

// startProcess reads reports from cmd unless its Stdout is set.
func startProcess(ctx context.Context, cmd *exec.Cmd) (p *process, err error) {
	p = &process{cmd: cmd}
	cmd.Stderr = &p.stderr
	if p.input, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if cmd.Stdout == nil {
		out, err := cmd.StdoutPipe()
		if err != nil {
			return nil, err
		}
		p.reports = json.NewDecoder(out)
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	ctx, p.kill = context.WithTimeout(ctx, patience)
	context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })
	return p, nil
}

func (p *process) report() (r job.Report, err error) {
	if err := p.reports.Decode(&r); err != nil {
		p.kill()
		return r, errors.Join(fmt.Errorf("no report: %w", err), p.wait())
	}
	return r, nil
}

// wait asks the reader to end, and waits until it has.
func (p *process) wait() error {
	_ = p.input.Close()
	if err := p.cmd.Wait(); err != nil {
		return fmt.Errorf("%w\n%s", err, p.stderr.Bytes())
	}
	return nil
}

func (p *process) stop() {
	p.kill()
	_ = p.wait() // it fails if the process was killed, or has been waited for
}

// totalCPU is for a process that has ended.
func (p *process) totalCPU() time.Duration {
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}

// cpu returns what the living threads have used so far.
func (p *process) cpu() (time.Duration, error) { return cpuOf(p.cmd.Process.Pid) }

func cpuOf(pid int) (total time.Duration, err error) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, path := range threads {
		var used time.Duration
		if text, err := os.ReadFile(path); err == nil {
			if _, err := fmt.Sscan(string(text), &used); err != nil {
				return 0, fmt.Errorf("%s: %w", path, err)
			}
		}
		total += used
	}
	if total == 0 {
		return 0, errors.New("/proc gives no CPU time for the process")
	}
	return total, nil
}

// transferred returns the bytes that a process has read and written, on sockets
// and files alike.
func transferred(pid int) (read, written float64, err error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", pid))
	if err == nil {
		_, err = fmt.Sscanf(string(text), "rchar: %f\nwchar: %f", &read, &written)
	}
	return read, written, err
}

// peakMB fails once the process has ended. The figure that wait4 gives is no
// substitute: it starts from the parent's.
func (p *process) peakMB() (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kB float64
	if _, err := fmt.Sscan(rest, &kB); err != nil {
		return 0, fmt.Errorf("read the peak memory: %w", err)
	}
	return kB / 1024, nil
}
