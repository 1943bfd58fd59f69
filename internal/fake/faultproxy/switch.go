package faultproxy

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Switch stands at the address that a Kafka broker advertises, which all
// clients share, and lets a test give one client a link of its own. That
// client's fetches bypass the link, so breaking it cuts the client off from its
// group and leaves it its messages.
type Switch struct {
	listener net.Listener
	target   string
	cancel   context.CancelFunc
	wg       sync.WaitGroup

	mu    sync.Mutex
	links map[string]string // addresses, by client id
}

// StartSwitch listens on a free loopback port and forwards to target, a
// broker's PLAINTEXT host:port.
func StartSwitch(target string) (*Switch, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("switch for %s: %w", target, err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	s := &Switch{listener: listener, target: target, cancel: cancel, links: map[string]string{}}
	s.wg.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			s.wg.Go(func() { s.serve(ctx, client) })
		}
	})
	return s, nil
}

// Addr is the host:port that clients dial.
func (s *Switch) Addr() string { return s.listener.Addr().String() }

// Target is the broker's own address, to which a link should lead.
func (s *Switch) Target() string { return s.target }

// Divert sends the new connections of a client.id to the address of a link.
func (s *Switch) Divert(clientID, link string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.links[clientID] = link
}

// Close ends all connections and waits for the goroutines. It may be called twice.
func (s *Switch) Close() {
	s.cancel()
	_ = s.listener.Close()
	s.wg.Wait()
}

// serve lets the first request choose the way, but for those by which a client
// learns the broker's version: any connection may begin with them.
func (s *Switch) serve(ctx context.Context, client net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = client.Close() })
	for {
		request, err := readFrame(client)
		if err != nil {
			return
		}
		key, link := s.classify(request)
		addr, probe := s.target, isProbe(key, request)
		if link != "" && !probe && key != kmsg.Fetch {
			addr = link
		}
		server, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return
		}
		context.AfterFunc(ctx, func() { _ = server.Close() })
		if _, err := server.Write(request); err != nil {
			return
		}
		if link == "" || !probe {
			s.wg.Go(func() {
				defer cancel()
				_, _ = io.Copy(client, server)
			})
			_, _ = io.Copy(server, client)
			return
		}
		reply, err := readFrame(server)
		if err = errors.Join(err, server.Close()); err != nil {
			return
		}
		if _, err := client.Write(reply); err != nil {
			return
		}
	}
}

// isProbe knows ApiVersions, and a Metadata or Fetch of version 1 that names no topic.
func isProbe(key kmsg.Key, request []byte) bool {
	if key != kmsg.Metadata && key != kmsg.Fetch {
		return key == kmsg.ApiVersions
	}
	return binary.BigEndian.Uint16(request[6:]) == 1 && binary.BigEndian.Uint32(request[len(request)-4:]) == 0
}

// classify reads a request's header: size, key, version, correlation id, client id.
func (s *Switch) classify(request []byte) (key kmsg.Key, link string) {
	const clientID = 14
	if len(request) < clientID {
		return 0, ""
	}
	end := min(clientID+int(binary.BigEndian.Uint16(request[clientID-2:])), len(request))
	s.mu.Lock()
	defer s.mu.Unlock()
	return kmsg.Key(binary.BigEndian.Uint16(request[4:])), s.links[string(request[clientID:end])]
}

// readFrame returns one request or response, with its size.
func readFrame(r io.Reader) ([]byte, error) {
	const limit = 100 << 20 // a broker's own
	frame := make([]byte, 4)
	if _, err := io.ReadFull(r, frame); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(frame)
	if size > limit {
		return nil, errors.New("this is not Kafka's protocol")
	}
	frame = append(frame, make([]byte, size)...)
	_, err := io.ReadFull(r, frame[4:])
	return frame, err
}
