package broker

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxHandshakeReply keeps a server that is not Kafka from making us allocate
// whatever its first four bytes spell.
const maxHandshakeReply = 16 << 20

var errNotKafka = errors.New("the answer is not in Kafka's protocol")

// exchange sends one request of a version without tagged fields, and decodes
// the answer into resp. It serves a connection that is still being set up.
func (c *Cluster) exchange(ctx context.Context, conn net.Conn, req kmsg.Request, resp kmsg.Response) error {
	const correlationID = 1
	frame := kmsg.NewRequestFormatter(kmsg.FormatterClientID(c.opts.ClientID)).AppendRequest(nil, req, correlationID)
	reply, err := roundTrip(ctx, conn, frame)
	if err != nil {
		return err
	}
	if len(reply) < 4 || binary.BigEndian.Uint32(reply) != correlationID {
		return errNotKafka
	}
	resp.SetVersion(req.GetVersion())
	if err := resp.ReadFrom(reply[4:]); err != nil {
		return fmt.Errorf("%w: %w", errNotKafka, err)
	}
	return nil
}

// roundTrip writes one frame and reads one. It closes conn if ctx ends first.
func roundTrip(ctx context.Context, conn net.Conn, frame []byte) (reply []byte, err error) {
	unhook := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer func() {
		if !unhook() {
			reply, err = nil, context.Cause(ctx)
		}
	}()
	_, writeErr := conn.Write(frame)
	// Read even after a failed write: a TLS alert with the reason may be waiting.
	var head [4]byte
	if _, err := io.ReadFull(conn, head[:]); err != nil {
		return nil, err
	}
	if writeErr != nil {
		return nil, writeErr
	}
	const tlsAlert, tlsMajor = 0x15, 3
	if head[0] == tlsAlert && head[1] == tlsMajor {
		return nil, fmt.Errorf("%w: this listener expects TLS; see security.protocol", ErrTLS)
	}
	size := binary.BigEndian.Uint32(head[:])
	if size > maxHandshakeReply {
		return nil, errNotKafka
	}
	reply = make([]byte, size)
	_, err = io.ReadFull(conn, reply)
	return reply, err
}
