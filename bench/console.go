package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

// console has the command-line consumers print a topic into a file.
func console(ctx context.Context, r *rig) (*table, error) {
	readers := []string{ours, jvm, kcat}
	if _, err := exec.LookPath(kcat); err != nil {
		fmt.Println("\nkcat is not installed, and is left out.")
		readers = readers[:2]
	}
	data, err := r.newTopic(ctx, "console", shape{messages: r.scaled(3e6)})
	if err != nil {
		return nil, err
	}
	t := newTable(data.describe() + ", printed into a file")
	err = r.inTurn(readers, func(reader string) error { return r.print(ctx, reader, data, t) })
	t.atLeast("rate over kcat's", t.ratio(rate, kcat), 3)
	t.atLeast("rate over the JVM's", t.ratio(rate, jvm), 3)
	return t, err
}

func (r *rig) consoleCommand(ctx context.Context, reader string, data *topic) (*exec.Cmd, error) {
	count := fmt.Sprintf("%.0f", data.count())
	args := []string{"--zookeeper", r.cluster.Connect(), "--topic", data.name, "--from-beginning", "--max-messages", count}
	switch reader {
	case ours:
		return exec.Command(filepath.Join(r.dir, "zkconsumer"), append([]string{"consume"}, args...)...), nil
	case kcat:
		// With its default queue, librdkafka pauses for a second whenever that is full.
		return exec.Command(kcat, "-C", "-q", "-b", r.cluster.Bootstrap(), "-t", data.name, "-o", "beginning", "-c", count,
			"-X", "api.version.request=false", "-X", "broker.version.fallback="+string(data.version), "-X", "check.crcs=true",
			"-X", "fetch.wait.max.ms=100", "-X", "queued.min.messages=1000000"), nil
	default:
		config := filepath.Join(r.dir, "console.properties")
		if err := os.WriteFile(config, []byte(strings.Join(jvmTuning, "\n")), 0o600); err != nil {
			return nil, err
		}
		args = append(args, "--consumer.config", config)
		return realcluster.Tool{Version: data.version, Class: "kafka.tools.ConsoleConsumer", Args: args, JVM: fairJVM}.Command(ctx)
	}
}

func (r *rig) print(ctx context.Context, reader string, data *topic, t *table) error {
	cmd, err := r.consoleCommand(ctx, reader, data)
	if err != nil {
		return err
	}
	out, err := os.CreateTemp(r.dir, "printed")
	if err != nil {
		return err
	}
	defer os.Remove(out.Name())
	defer out.Close()
	cmd.Stdout = out
	p, err := startProcess(ctx, cmd)
	if err != nil {
		return err
	}
	defer p.stop()
	elapsed, peak, err := watchGrowth(p, out, int64(data.count())*int64(data.valueSize+1))
	if err := errors.Join(err, p.wait()); err != nil {
		return err
	}
	if err := checkLines(out.Name(), data); err != nil {
		return err
	}
	t.add(reader, rate, data.count()/elapsed.Seconds()/1e6)
	t.add(reader, cpu, float64(p.totalCPU())/data.count())
	t.add(reader, memory, peak)
	return nil
}

// watchGrowth times a file from its first byte until it has its full size, or
// its writer has ended.
func watchGrowth(p *process, out *os.File, full int64) (elapsed time.Duration, peak float64, err error) {
	for began := time.Now(); ; time.Sleep(4 * time.Millisecond) {
		now, gone := p.peakMB()
		peak = max(peak, now)
		info, err := out.Stat()
		switch {
		case err != nil:
			return 0, 0, err
		case gone != nil || info.Size() >= full:
			return time.Since(began), peak, nil //nolint:nilerr // how the writer ended is for wait to say
		case info.Size() == 0:
			began = time.Now()
		}
	}
}

func checkLines(path string, data *topic) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	var sum uint64
	lines := bufio.NewScanner(bufio.NewReaderSize(f, 1<<20))
	for lines.Scan() {
		sum += uint64(crc32.ChecksumIEEE(lines.Bytes()))
	}
	if lines.Err() == nil && sum != data.lines {
		return errOtherMessages
	}
	return lines.Err()
}
