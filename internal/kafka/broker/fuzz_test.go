package broker

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"testing"
)

// replay is a broker that answers whatever it is asked with the same bytes.
type replay struct {
	net.Conn
	io.Reader
}

func (r replay) Read(p []byte) (int, error) { return r.Reader.Read(p) }
func (replay) Write(p []byte) (int, error)  { return len(p), nil }
func (replay) Close() error                 { return nil }

func FuzzAnswers(f *testing.F) {
	answer := func(correlation uint32, body ...byte) []byte {
		head := binary.BigEndian.AppendUint32(nil, uint32(4+len(body)))
		return append(binary.BigEndian.AppendUint32(head, correlation), body...)
	}
	f.Add(append(answer(1, make([]byte, 8)...), answer(2, make([]byte, 4)...)...))  // 0.8
	f.Add(append(answer(1, make([]byte, 12)...), answer(2, make([]byte, 6)...)...)) // 0.10
	f.Add([]byte("HTTP/1.1 400 Bad Request\r\n\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		c := NewCluster(Options{Dial: func(context.Context, string, string) (net.Conn, error) {
			return replay{Reader: bytes.NewReader(data)}, nil
		}}, Seeds())
		defer c.Close()
		if _, versions, err := c.Dial(t.Context(), "broker:1"); (err == nil) != (versions.max != nil) {
			t.Errorf("versions %v beside %v", versions, err)
		}
		if rest, ok := skipTags(data); ok && !bytes.HasSuffix(data, rest) {
			t.Error("skipTags made up bytes")
		}
		if timed, whole := hasTimestamp(data); timed && !whole {
			t.Error("a timestamp without a header")
		}
	})
}
