package stream

import (
	"errors"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/kafka/records"
	"github.com/zkconsumer/zkconsumer/internal/queue"
)

// Test for these with errors.Is.
var (
	// ErrClosed is returned by a stream or connector that is shut down.
	ErrClosed = queue.ErrClosed
	// ErrTimeout says that consumer.timeout.ms has passed without a message.
	// The stream stays usable.
	ErrTimeout = queue.ErrTimeout
	// ErrConcurrentUse refuses a read while another is under way.
	ErrConcurrentUse = queue.ErrConcurrentUse
	// ErrNotOwner refuses an ack, commit, seek or pause for a partition that the
	// member does not hold. It also refuses an ack or position from before the
	// partition left and came back, or from before a seek.
	ErrNotOwner = group.ErrNotOwner
	// ErrCorrupt is the cause in an [Error] for a wrong checksum or a broken format.
	ErrCorrupt = records.ErrCorrupt
	// ErrTooLarge is the cause in an [Error] for a message beyond a size limit.
	// The text names the property to raise.
	ErrTooLarge = records.ErrTooLarge
	// ErrNoOffset is the cause in an [Error] for a partition that has no stored
	// offset while auto.offset.reset is none. It waits for a seek.
	ErrNoOffset = queue.ErrNoOffset
)

// Error is a message that cannot be read or decoded.
//
// A corrupt or oversized message is never skipped. It holds up its partition,
// which is tried again at growing intervals of up to 30 s, while the stream's
// other partitions go on. To give it up, call the connector's Skip.
// A decoder's error holds nothing up.
type Error struct {
	Topic     string
	Partition int32
	Offset    int64
	Err       error
}

// Error names the topic, partition, offset and cause.
func (e *Error) Error() string { return (*queue.MessageError)(e).Error() }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// exported turns the queue's errors into this package's.
func exported(err error) error {
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*queue.MessageError](err); ok {
		return (*Error)(failure)
	}
	return err
}
