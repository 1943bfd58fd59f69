package fakekafka

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxRequest is a real broker's default socket.request.max.bytes.
const maxRequest = 100 << 20

var errUnsupported = errors.New("unsupported request")

// broker keeps its port while it is stopped, and hangs up on callers, so that
// no other test's server can appear at its address.
type broker struct {
	cluster  *Cluster
	id       int32
	listener net.Listener
	addr     netip.AddrPort
	running  bool
	conns    map[net.Conn]context.CancelFunc
}

func listen(c *Cluster, id int32) (*broker, error) {
	l, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IP{127, 0, 0, 1}})
	if err != nil {
		return nil, err
	}
	addr, err := netip.ParseAddrPort(l.Addr().String())
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return &broker{cluster: c, id: id, listener: l, addr: addr, conns: map[net.Conn]context.CancelFunc{}}, nil
}

func (b *broker) stop() {
	b.running = false
	for conn := range b.conns {
		b.hangUp(conn)
	}
}

func (b *broker) hangUp(conn net.Conn) {
	if cancel := b.conns[conn]; cancel != nil {
		cancel()
	}
	delete(b.conns, conn)
	_ = conn.Close()
}

func (b *broker) accept() {
	c := b.cluster
	for {
		conn, err := b.listener.Accept()
		if err != nil {
			return
		}
		ctx, cancel := context.WithCancel(context.Background())
		c.mu.Lock()
		if b.conns[conn] = cancel; !b.running {
			b.hangUp(conn)
		}
		c.mu.Unlock()
		c.wg.Go(func() {
			var err error
			for err == nil {
				err = b.serve(ctx, conn)
			}
			c.mu.Lock()
			defer c.mu.Unlock()
			b.hangUp(conn)
		})
	}
}

// serve reads one request and answers it.
func (b *broker) serve(ctx context.Context, conn net.Conn) error {
	var size uint32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return err
	}
	if size > maxRequest {
		return errUnsupported
	}
	r := kbin.Reader{Src: make([]byte, size)}
	if _, err := io.ReadFull(conn, r.Src); err != nil {
		return err
	}
	key, version, correlation := r.Int16(), r.Int16(), r.Int32()
	r.NullableString() // client id
	if err := r.Complete(); err != nil {
		return err
	}
	resp, err := b.answer(ctx, kmsg.Key(key), version, r.Src)
	if err != nil || resp == nil {
		return err
	}
	out := resp.AppendTo(kbin.AppendInt32(make([]byte, 4), correlation))
	binary.BigEndian.PutUint32(out, uint32(len(out)-4))
	_, err = conn.Write(out)
	return err
}

// answer returns nil for a request that gets no response.
func (b *broker) answer(ctx context.Context, key kmsg.Key, version int16, body []byte) (kmsg.Response, error) {
	if key == kmsg.ApiVersions {
		return apiVersions(version), nil
	}
	if highest, ok := maxVersions[key]; !ok || version < 0 || version > highest {
		return nil, errUnsupported
	}
	req := key.Request()
	req.SetVersion(version)
	if err := req.ReadFrom(body); err != nil {
		return nil, err
	}
	switch req := req.(type) {
	case *kmsg.MetadataRequest:
		return b.cluster.metadata(req), nil
	case *kmsg.ListOffsetsRequest:
		return b.listOffsets(req), nil
	case *kmsg.FetchRequest:
		return b.fetch(ctx, req)
	case *kmsg.ProduceRequest:
		if resp := b.produce(req); req.Acks != 0 {
			return resp, nil
		}
	}
	return nil, nil
}
