// Package wire is the least that it takes to ask a broker something.
package wire

import (
	"context"
	"encoding/binary"
	"io"
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Conn makes one request at a time.
type Conn struct {
	net.Conn
	frame []byte
}

// Dial returns a connection that is closed when ctx ends, if not before.
func Dial(ctx context.Context, addr string) (*Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	return &Conn{Conn: socket}, nil
}

var format = kmsg.NewRequestFormatter(kmsg.FormatterClientID("bench"))

// Ask takes only versions without tagged fields. The response's bytes point
// into a new buffer.
func (c *Conn) Ask(request kmsg.Request, response kmsg.Response) error {
	c.frame = format.AppendRequest(c.frame[:0], request, 0)
	if _, err := c.Write(c.frame); err != nil {
		return err
	}
	var header [8]byte // the size and the correlation id
	if _, err := io.ReadFull(c, header[:]); err != nil {
		return err
	}
	body := make([]byte, binary.BigEndian.Uint32(header[:])-4)
	if _, err := io.ReadFull(c, body); err != nil {
		return err
	}
	response.SetVersion(request.GetVersion())
	return response.ReadFrom(body)
}
