package broker

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/retry"
)

const (
	// pieceSize is the least by which the buffer for an answer grows. It grows only
	// as bytes arrive, so a server that is not Kafka cannot make us allocate
	// whatever its first four bytes spell.
	pieceSize = 64 << 10
	// maxWrite is the most that is written at a time.
	maxWrite = 1 << 20
	// A transfer that has gone on for slowTransfer counts as work in progress.
	// A quick one does not, because it may be one of a loop of refusals.
	slowTransfer = 100 * time.Millisecond
)

// produceFrames has empty buffers, so that a writer does not allocate all that it sends.
var produceFrames = sync.Pool{New: func() any { return new([]byte) }}

var errNotKafka = errors.New("the answer is not in Kafka's protocol")

// exchange sends req in the version that it has, and returns the answer.
func exchange[R kmsg.Response](ctx context.Context, w *wire, req kmsg.Request) (none R, err error) {
	resp, ok := req.ResponseKind().(R)
	if !ok {
		return none, fmt.Errorf("%T is not the answer to %T", none, req)
	}
	body, err := w.send(ctx, req)
	if err != nil {
		return none, err
	}
	if err := resp.ReadFrom(body); err != nil {
		return none, fmt.Errorf("%w: %w", errNotKafka, err)
	}
	return resp, nil
}

// send returns the answer to req without its header.
func (w *wire) send(ctx context.Context, req kmsg.Request) ([]byte, error) {
	w.correlation++
	var room []byte
	if size := recordBytes(req); size > 0 {
		kept, _ := produceFrames.Get().(*[]byte)
		defer produceFrames.Put(kept)
		*kept = slices.Grow(*kept, size)
		room = *kept
	}
	frame := w.format.AppendRequest(room, req, w.correlation)
	if len(w.cluster.opts.ClientID) > math.MaxInt16 || len(frame) > math.MaxInt16 && w.versions.legacy() && !wellFormed(req) {
		return nil, fmt.Errorf("%w: a name is longer than the protocol's %d bytes", errOptions, math.MaxInt16)
	}
	body, err := w.roundTrip(ctx, frame, binary.BigEndian.AppendUint32(nil, uint32(w.correlation)))
	if err != nil || !req.IsFlexible() || req.Key() == kmsg.ApiVersions.Int16() {
		return body, err
	}
	body, ok := skipTags(body)
	if !ok {
		return nil, errNotKafka
	}
	return body, nil
}

// wellFormed finds a string whose length has overflowed. Kafka 0.9 would meet it
// as it meets ApiVersions, at the cost of its other clients.
func wellFormed(req kmsg.Request) bool {
	sent, read := req.AppendTo(nil), kmsg.RequestForKey(req.Key())
	read.SetVersion(req.GetVersion())
	return read.ReadFrom(sent) == nil && slices.Equal(read.AppendTo(nil), sent)
}

// skipTags passes over the tagged fields of a response's header.
func skipTags(b []byte) (rest []byte, ok bool) {
	next := func() uint64 {
		value, n := binary.Uvarint(b)
		ok, b = n > 0, b[max(n, 0):]
		return value
	}
	for count := next(); ok && count > 0; count-- {
		next() // the tag
		size := next()
		if size > uint64(len(b)) {
			return nil, false
		}
		b = b[size:]
	}
	return b, ok
}

// roundTrip writes one frame and reads one, which must begin with prefix, and
// returns the rest of it. It closes the socket if ctx ends first.
func (w *wire) roundTrip(ctx context.Context, frame, prefix []byte) (body []byte, err error) {
	unhook := context.AfterFunc(ctx, w.close)
	defer func() {
		if !unhook() {
			body, err = nil, context.Cause(ctx)
		}
	}()
	writeErr := w.write(ctx, frame)
	// Read even after a failed write: a TLS alert with the reason may be waiting.
	var head [4]byte
	if _, err := io.ReadFull(w, head[:]); err != nil {
		return nil, err
	}
	if writeErr != nil {
		return nil, writeErr
	}
	const tlsAlert, tlsMajor = 0x15, 3
	if head[0] == tlsAlert && head[1] == tlsMajor {
		return nil, fmt.Errorf("%w: this listener expects TLS; see security.protocol", ErrTLS)
	}
	size := int(int32(binary.BigEndian.Uint32(head[:])))
	if size < len(prefix) {
		return nil, errNotKafka
	}
	for began := time.Now(); len(body) < size; {
		if len(body) == cap(body) {
			body = slices.Grow(body, min(size-len(body), max(len(body), pieceSize)))
		}
		n, err := w.Read(body[len(body):min(size, cap(body))])
		body = body[:len(body)+n]
		switch seen := min(len(body), len(prefix)); {
		case !slices.Equal(body[:seen], prefix[:seen]):
			return nil, errNotKafka
		case err != nil && len(body) < size:
			if errors.Is(err, io.EOF) {
				err = io.ErrUnexpectedEOF
			}
			return nil, err
		case time.Since(began) > slowTransfer:
			retry.Progress(ctx)
		}
	}
	return body[len(prefix):], nil
}

// write sends large pieces on a quick link, because each may wake the broker, and
// small ones on a slow link, so that the time for one does not pass for silence.
func (w *wire) write(ctx context.Context, frame []byte) error {
	for began := time.Now(); len(frame) > 0; {
		size, before := max(w.writeSize, pieceSize), time.Now()
		n, err := w.Write(frame[:min(size, len(frame))])
		if err != nil {
			return err
		}
		frame = frame[n:]
		if time.Since(before) > slowTransfer {
			w.writeSize = 0
		} else if n == size {
			w.writeSize = min(2*size, maxWrite)
		}
		if time.Since(began) > slowTransfer {
			retry.Progress(ctx)
		}
	}
	return nil
}

// recordBytes is about the size of a Produce request, whose frame would otherwise
// be copied each time that it outgrows its room. It is 0 for any other request.
func recordBytes(req kmsg.Request) (size int) {
	const overhead = 512 // for a name, a header or a partition's fields
	if produce, ok := req.(*kmsg.ProduceRequest); ok {
		for _, topic := range produce.Topics {
			for _, p := range topic.Partitions {
				size += len(p.Records) + overhead
			}
		}
	}
	return size
}
