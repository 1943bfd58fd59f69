package realcluster

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
)

// Ports come from below every system's ephemeral range, so that no outgoing
// connection or listener on port 0 takes one while its server is down.
const (
	firstPort = 12000
	portCount = 18000
	loopback  = "127.0.0.1"
)

// ports reserves TCP ports. The reservation is a UDP socket with the same
// number: it excludes other processes that use this package, does not hinder
// the server, and ends with this process.
type ports struct{ held []net.PacketConn }

func (p *ports) reserve() (int, error) {
	for range 1000 {
		port := firstPort + rand.IntN(portCount)
		lock, err := net.ListenPacket("udp", hostPort(port))
		if err != nil {
			continue
		}
		// Dial rather than listen: a child forked just now would hold a
		// listener open until it calls exec.
		if conn, err := net.Dial("tcp", hostPort(port)); err == nil {
			_, _ = conn.Close(), lock.Close()
			continue
		}
		p.held = append(p.held, lock)
		return port, nil
	}
	return 0, errors.New("no free loopback port")
}

// fill reserves a port for each variable.
func (p *ports) fill(vars ...*int) (err error) {
	for _, v := range vars {
		if *v, err = p.reserve(); err != nil {
			return err
		}
	}
	return nil
}

func (p *ports) release() {
	for _, lock := range p.held {
		_ = lock.Close()
	}
	p.held = nil
}

func hostPort(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }
