package fetch

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

const (
	// readBuffer is for headers and small chunks. Large chunks bypass it.
	readBuffer = 32 << 10
	// A large chunk is read readBatchBytes at a time, not packet by packet, unless
	// those take longer than readBatchWait to arrive.
	readBatchBytes = 256 << 10
	readBatchWait  = 20 * time.Millisecond
	// progressEvery is how often a slow answer is said to be still coming.
	progressEvery = 250 * time.Millisecond
)

// socket is one connection to a broker.
type socket struct {
	conn    net.Conn
	unhook  func() bool
	version int16
	in      *bufio.Reader
	// patience is how long the next read may take. It limits silence, not the
	// whole response, which a slow link may need long for.
	patience time.Duration
	lowWater int // how many bytes must have come to wake a read
	// onProgress, if set, is called now and then while bytes keep coming.
	onProgress func()
	progressAt time.Time

	format      *kmsg.RequestFormatter
	frame       []byte
	correlation int32
}

// dial returns a connection that is closed when ctx ends.
func dial(ctx context.Context, cluster *broker.Cluster, addr, clientID string) (*socket, error) {
	conn, versions, err := cluster.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	c := &socket{conn: conn, lowWater: 1, format: kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID))}
	c.in = bufio.NewReaderSize(c, readBuffer)
	c.unhook = context.AfterFunc(ctx, c.interrupt)
	if c.version, err = versions.Pick(kmsg.Fetch, maxVersion); err != nil {
		c.close()
		return nil, fmt.Errorf("broker %s: %w", addr, err)
	}
	return c, nil
}

// interrupt may be called from any goroutine.
func (c *socket) interrupt() { _ = c.conn.Close() }

func (c *socket) close() {
	c.unhook()
	c.interrupt()
}

// Read is given more than readBuffer only for bytes that the broker has announced.
func (c *socket) Read(p []byte) (int, error) {
	if len(p) > readBuffer && c.wakeAt(min(len(p), readBatchBytes)) == nil {
		if n, err := c.readWithin(p, readBatchWait); !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
	if err := c.wakeAt(1); err != nil {
		return 0, err
	}
	return c.readWithin(p, c.patience)
}

func (c *socket) wakeAt(n int) error {
	if n == c.lowWater {
		return nil
	}
	err := setLowWater(c.conn, n)
	if err == nil {
		c.lowWater = n
	}
	return err
}

func (c *socket) readWithin(p []byte, limit time.Duration) (int, error) {
	now := time.Now()
	if err := c.conn.SetReadDeadline(now.Add(limit)); err != nil {
		return 0, err
	}
	n, err := c.conn.Read(p)
	if c.onProgress == nil {
		c.progressAt = now
	} else if n > 0 && now.Sub(c.progressAt) > progressEvery {
		c.progressAt = now
		c.onProgress()
	}
	return n, err
}

// send writes req and waits for the answer to begin, which the broker may put
// off by wait. It returns the size of the body, which is next to be read.
func (c *socket) send(req kmsg.Request, timeout, wait time.Duration) (int, error) {
	c.correlation++
	c.frame = c.format.AppendRequest(c.frame[:0], req, c.correlation)
	if err := c.conn.SetWriteDeadline(time.Now().Add(timeout)); err != nil {
		return 0, err
	}
	if _, err := c.conn.Write(c.frame); err != nil {
		return 0, err
	}
	c.patience = timeout + wait
	const headerSize = 8 // the frame's size and the correlation id
	header, err := c.in.Peek(headerSize)
	if err != nil {
		return 0, hungUp(err)
	}
	c.patience = timeout
	size, correlation := int32(binary.BigEndian.Uint32(header)), int32(binary.BigEndian.Uint32(header[4:]))
	if size < 4 || correlation != c.correlation {
		return 0, errMalformed
	}
	_, err = c.in.Discard(headerSize)
	return int(size) - 4, err
}

// hungUp puts a bare EOF into words.
func hungUp(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("it closed the connection (%w)", io.ErrUnexpectedEOF)
	}
	return err
}
