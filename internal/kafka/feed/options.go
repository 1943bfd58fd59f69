package feed

import (
	"log/slog"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/problem"
)

// Options configure a Source. A count, size or time left at zero takes the
// default of the property that it stands for, unless its comment says otherwise.
type Options struct {
	// ClientID is client.id.
	ClientID string
	// Fetchers is num.consumer.fetchers, the number of fetchers per broker.
	Fetchers int
	// FetchSize is fetch.message.max.bytes, the most that one request asks of
	// one partition.
	FetchSize int
	// MinBytes is fetch.min.bytes. Zero means what 1 means.
	MinBytes int
	// MaxWait is fetch.wait.max.ms, the length of a long poll.
	MaxWait time.Duration
	// StretchWait lets a long poll grow beyond MaxWait while nothing comes.
	StretchWait bool
	// QueueBytes is the room in an empty stream. Zero means three fetches.
	QueueBytes int64
	// GrowWindow lets a far broker be asked for more than the streams have room for.
	GrowWindow bool
	// SocketTimeout is socket.timeout.ms: how long a broker may stay silent,
	// on top of MaxWait.
	SocketTimeout time.Duration
	// LeaderBackoff is refresh.leader.backoff.ms.
	LeaderBackoff time.Duration
	// MetadataMaxAge is the longest that a leader is believed without a lookup.
	// Zero means five minutes.
	MetadataMaxAge time.Duration
	// Rack is client.rack. With it, a leader may send us to a nearer replica.
	Rack string
	// MaxDecompressed limits the bytes that one compressed batch may expand to.
	MaxDecompressed int
	// Reset is auto.offset.reset: kafka.Earliest or kafka.Latest. With zero,
	// an offset out of range fails the sink with ErrOutOfRange.
	Reset int64
	// ReadCommitted leaves out aborted and unfinished transactions.
	ReadCommitted bool

	// Buffers, if set, lends the memory for chunks.
	Buffers *Buffers

	// Logger may be nil.
	Logger *slog.Logger
	// Problems lists trouble for as long as it lasts. It may be nil.
	Problems *problem.Board
	// OnResponse, if set, is called after each fetch response, from several
	// goroutines at once. It must not block.
	OnResponse func(Response)
}

// Response describes one fetch response, for metrics.
type Response struct {
	// Broker is the address that answered.
	Broker string
	// Bytes is the size of the whole response.
	Bytes int
	// Elapsed runs from the request to the response's last byte.
	Elapsed time.Duration
	// Throttle is the delay that the broker's quota imposed.
	Throttle time.Duration
}
