// Package job is what the benchmark and its readers share: the order that a
// reader gets, the reports that it prints, and the handler of its messages.
//
// A reader takes a Job as JSON in its one argument, prints each Report as a
// line of JSON, and ends when its standard input does.
package job

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime/pprof"
	"time"
)

// These are the JVM consumer's defaults. Every reader fetches that size. FetchWait
// is for readers that make a new partition wait for the poll in flight.
const (
	FetchSize = 1 << 20
	FetchWait = 100 * time.Millisecond
)

// Streams is the usual number of streams of a group member.
const Streams = 4

// Mode is a kind of job.
type Mode string

const (
	// Drain reads a backlog and reports once.
	Drain Mode = "drain"
	// Latency is Drain, then reads Live more messages a partition and reports again.
	Latency Mode = "latency"
	// Commit commits and reports after the backlog, and after each further
	// message a partition.
	Commit Mode = "commit"
	// Group starts Members members together and reports when they have settled.
	// For each line of input it adds one more, and reports again.
	Group Mode = "group"
	// Start subscribes to the topics that match Topic, and reports when all
	// Partitions have delivered their one message, and again after a commit.
	Start Mode = "start"
)

// Job is a reader's order.
type Job struct {
	Mode                       Mode
	ZooKeeper, Broker, Version string
	Group, Topic               string
	Partitions                 int
	// Backlog and Live count messages per partition.
	Backlog, Live int64
	// Ignored are partitions whose messages are not waited for.
	Ignored []int32
	Streams int
	// Stall leaves the first stream unread.
	Stall   bool
	Members int
	// Workers, Batches and the handler's time are for package runner and its peer.
	Workers int
	Batches bool
	Work    time.Duration
	// PauseEvery has each stream pause and resume a partition after so many messages.
	PauseEvery int
	Borrowed   bool
	// Trust, if set, is the PEM file of the certificate of Broker, which speaks TLS.
	Trust string
	// Profile is a file for a Go reader's CPU profile.
	Profile string
}

// TLS returns the configuration for Broker, or nil if it speaks none.
func (j Job) TLS() *tls.Config {
	if j.Trust == "" {
		return nil
	}
	certificate, err := os.ReadFile(j.Trust)
	Check(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	return &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
}

// Report is what a reader has measured. The times of a backlog count from when
// the client is set up or, in the JVM, from its first message.
type Report struct {
	Elapsed time.Duration
	// Digest is the sum of Fingerprint over the backlog.
	Digest uint64
	// AllBegun is when every partition had delivered, and FirstEnded when one
	// had delivered its whole backlog.
	AllBegun, FirstEnded time.Duration
	// Allocations is the number made by the process so far. Only Go readers count.
	Allocations uint64
	Latencies   []time.Duration
}

// Print sends the report to the benchmark.
func (r Report) Print() { Check(json.NewEncoder(os.Stdout).Encode(r)) }

// Check ends the reader if err is set.
func Check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Main runs a reader, which must return once ctx has ended. The channel gets a
// value for each line of input.
func Main(read func(ctx context.Context, j Job, input <-chan struct{}) error) {
	if len(os.Args) != 2 {
		Check(errors.New("this program is run by make bench"))
	}
	var j Job
	Check(json.Unmarshal([]byte(os.Args[1]), &j))
	if j.Profile != "" {
		f, err := os.Create(j.Profile)
		Check(err)
		Check(pprof.StartCPUProfile(f))
		defer pprof.StopCPUProfile()
	}
	ctx, cancel := context.WithCancel(context.Background())
	input := make(chan struct{})
	go func() {
		defer cancel()
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			input <- struct{}{}
		}
	}()
	if err := read(ctx, j, input); !errors.Is(err, context.Canceled) {
		Check(err)
	}
}
