package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/stream"
)

// Order says which messages must be handled one after the other.
type Order int

// The orders. The zero value means ByKey or, with Config.StartAt, ByPartition,
// because an offset that the application stores must not pass an unhandled message.
const (
	// ByKey keeps the order of messages that have the same partition and key.
	// Those without a key keep theirs only if there is a single worker.
	ByKey Order = iota + 1
	// ByPartition keeps the order of each partition.
	ByPartition
	// Unordered keeps none.
	Unordered
)

// Options say what to read and how. Only Topics or Filter must be set.
type Options struct {
	// Topics are the topics to read.
	Topics []string
	// Filter, in place of Topics, reads all topics that it chooses, now or later.
	Filter stream.TopicFilter
	// Streams is how many consumer threads the group counts for this member in each
	// topic, and so decides its share of the partitions. The default is 1.
	Streams int

	// Workers is how many calls of the handler may run at once, however few the
	// partitions. The default is 1.
	Workers int
	Order   Order
	// MaxBytes bounds the messages that wait for a worker or for another try. A
	// partition that would crowd the others out is paused. The default is 64 MiB.
	MaxBytes int

	// Backoff is the pause after a first failure. It doubles with each further one,
	// up to MaxBackoff. The defaults are 100 ms and 10 s.
	Backoff, MaxBackoff time.Duration
	// MaxTries is how often a message is tried before OnFailure decides. The
	// default, 0, is for ever.
	MaxTries int
	// OnFailure decides on a message that has used up MaxTries, or whose error is
	// [Permanent]. If it returns nil, the message is given up and counts as done.
	// If it returns an error, the message is tried again, and it is asked again.
	// [DeadLetter] returns a ready one. Workers may call it at the same time.
	// Without it, the runner stops at such a message and returns the error.
	//
	// It also decides on a corrupt or oversized message. That has only its place,
	// and the cause is a [*stream.Error]. Without OnFailure its partition waits.
	OnFailure func(ctx context.Context, m stream.Message, cause error) error

	// A batch is handed over when it has BatchSize messages (500), when their keys,
	// values and headers reach BatchBytes (8 MiB), or BatchWait (1 s) after its
	// first message; and at once at a rebalance and at the end. Only for Batches.
	BatchSize, BatchBytes int
	BatchWait             time.Duration

	// ShutdownTimeout is how long handlers may take to finish once the runner's
	// context has ended. Then their own contexts end. The default is 10 s.
	ShutdownTimeout time.Duration
	// Monitor, if set, shows the runner's problems and health while it runs.
	Monitor *Monitor
}

// complete checks the options and fills in the defaults.
func (o Options) complete(cfg *connector.Config, batches bool) (Options, error) {
	for name, value := range map[string]int64{
		"Streams": int64(o.Streams), "Workers": int64(o.Workers), "MaxBytes": int64(o.MaxBytes), "MaxTries": int64(o.MaxTries),
		"Backoff": int64(o.Backoff), "MaxBackoff": int64(o.MaxBackoff), "ShutdownTimeout": int64(o.ShutdownTimeout),
		"BatchSize": int64(o.BatchSize), "BatchBytes": int64(o.BatchBytes), "BatchWait": int64(o.BatchWait),
	} {
		if value < 0 {
			return o, fmt.Errorf("runner: Options.%s must not be negative", name)
		}
	}
	switch {
	case cfg == nil:
		return o, errors.New("runner: the Config is nil: make one with connector.LoadConfig or NewConfig")
	case (len(o.Topics) == 0) == (o.Filter == stream.TopicFilter{}):
		return o, errors.New("runner: set either Options.Topics or Options.Filter")
	case o.Order < 0 || o.Order > Unordered:
		return o, fmt.Errorf("runner: Options.Order is %d, not ByKey, ByPartition or Unordered", o.Order)
	case o.MaxBackoff > 0 && o.MaxBackoff < o.Backoff:
		return o, fmt.Errorf("runner: Options.MaxBackoff (%v) is less than Backoff (%v)", o.MaxBackoff, o.Backoff)
	case !batches && (o.BatchSize != 0 || o.BatchBytes != 0 || o.BatchWait != 0):
		return o, errors.New("runner: Each makes no batches: call Batches, or leave out Options.BatchSize, BatchBytes and BatchWait")
	case !batches:
		o.BatchSize = 1
	}
	if o.Order == 0 && cfg.StartAt != nil {
		o.Order = ByPartition
	}
	o.Order, o.Streams, o.Workers = cmp.Or(o.Order, ByKey), cmp.Or(o.Streams, 1), cmp.Or(o.Workers, 1)
	o.MaxBytes, o.ShutdownTimeout = cmp.Or(o.MaxBytes, 64<<20), cmp.Or(o.ShutdownTimeout, 10*time.Second)
	o.MaxBackoff = cmp.Or(o.MaxBackoff, max(o.Backoff, 10*time.Second))
	o.Backoff = cmp.Or(o.Backoff, min(o.MaxBackoff, 100*time.Millisecond))
	if limit := maxPending(cfg); limit > 0 && o.BatchSize > limit {
		return o, fmt.Errorf("runner: a batch of %d can never fill, because ack.max.pending is %d", o.BatchSize, limit)
	} else if limit > 0 {
		o.BatchSize = cmp.Or(o.BatchSize, min(limit, 500))
	}
	o.BatchSize, o.BatchBytes, o.BatchWait = cmp.Or(o.BatchSize, 500), cmp.Or(o.BatchBytes, 8<<20), cmp.Or(o.BatchWait, time.Second)
	return o, nil
}

// maxPending returns ack.max.pending, or 0 if it is not set.
func maxPending(cfg *connector.Config) int {
	text, _ := cfg.Get("ack.max.pending")
	n, _ := strconv.Atoi(strings.TrimSpace(text)) // Create refuses a bad value
	return n
}

// maxWaiting is how many messages may wait, and how far a partition may go on
// beyond one that is not done, unless ack.max.pending says otherwise.
const maxWaiting = 100_000

// takeOver sets the properties that the runner's promises rest on.
func takeOver(cfg *connector.Config, o Options) error {
	var errs []error
	for _, p := range []struct {
		key, value string
		always     bool
	}{
		{"ack.mode", "manual", true}, {"auto.commit.enable", "true", true},
		{"enable.auto.commit", "true", false}, {"consumer.timeout.ms", "-1", false},
	} {
		old, given := cfg.Get(p.key)
		if given && !strings.EqualFold(strings.TrimSpace(old), p.value) && cfg.Logger != nil {
			cfg.Logger.Warn(fmt.Sprintf("%s=%s has no effect: the runner reads until it is stopped, and commits what its handler has finished", p.key, old))
		}
		if given || p.always {
			errs = append(errs, cfg.Set(p.key, p.value))
		}
	}
	if _, given := cfg.Get("ack.max.pending"); !given {
		inBatches := min(int64(o.Workers+1)*int64(min(o.BatchSize, 1<<30)), 1<<30)
		errs = append(errs, cfg.Set("ack.max.pending", strconv.FormatInt(maxWaiting+inBatches, 10)))
	}
	return errors.Join(errs...)
}

// Permanent marks a handler's error as one that no further try will mend, so that
// Options.OnFailure decides at once. It returns nil for nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }
