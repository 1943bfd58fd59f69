package realcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/fake/faultproxy"
)

// ZooKeeperOptions describes an ensemble. The zero value is one 3.9.4 server
// that grants sessions of 1 to 60 seconds and does not sync its log to disk.
type ZooKeeperOptions struct {
	Version ZooKeeperVersion
	// Servers is the size of the ensemble; 0 means 1.
	Servers int
	// Config overrides zoo.cfg, for example forceSync=yes or tickTime. An empty
	// value takes a key out.
	Config map[string]string
	// Secure adds a TLS port, SecureAddr, beside the plain one. Config must
	// name the stores: ssl.keyStore.location and so on.
	Secure bool
	JVM    JVM
}

// ZooKeeper is a running ensemble.
type ZooKeeper struct {
	Version ZooKeeperVersion
	Servers []*ZooKeeperServer

	opts      ZooKeeperOptions
	classpath string
	dir       string
	ports     ports
	clientMu  sync.Mutex
	client    *Znodes
}

// ZooKeeperServer is one server of an ensemble.
type ZooKeeperServer struct {
	server
	ID int // from 1

	ensemble                                         *ZooKeeper
	clientPort, securePort, quorumPort, electionPort int
	links                                            []*faultproxy.Proxy // to and from its peers
}

// StartZooKeeper returns once every server serves clients.
func StartZooKeeper(ctx context.Context, opts ZooKeeperOptions) (*ZooKeeper, error) {
	z := &ZooKeeper{Version: cmp.Or(opts.Version, ZooKeeper39), opts: opts}
	if err := z.start(ctx); err != nil {
		z.Close()
		return nil, err
	}
	return z, nil
}

func (z *ZooKeeper) start(ctx context.Context) (err error) {
	switch {
	case z.opts.Secure && z.Version != ZooKeeper39:
		return fmt.Errorf("ZooKeeper %s has no TLS", z.Version)
	case z.opts.Servers > 1 && z.Version == ZooKeeper33:
		return fmt.Errorf("ZooKeeper %s runs alone only: an ensemble would listen on every interface", z.Version)
	}
	libraries, err := jars(ctx, z.Version.pom())
	if err != nil {
		return err
	}
	logging, err := loggingDir()
	if err != nil {
		return err
	}
	z.classpath = libraries + string(os.PathListSeparator) + logging
	if z.dir, err = tempDir("zookeeper"); err != nil {
		return err
	}
	for id := 1; id <= max(z.opts.Servers, 1); id++ {
		s := &ZooKeeperServer{ID: id, ensemble: z}
		s.name, s.dir = fmt.Sprint("ZooKeeper server ", id), filepath.Join(z.dir, strconv.Itoa(id))
		if err := z.ports.fill(&s.clientPort, &s.securePort, &s.quorumPort, &s.electionPort); err != nil {
			return err
		}
		z.Servers = append(z.Servers, s)
	}
	for _, s := range z.Servers {
		if err := errors.Join(s.Wipe(), s.configure()); err != nil {
			return err
		}
	}
	return z.Start(ctx)
}

// Start starts the servers that are down and waits until all serve clients.
func (z *ZooKeeper) Start(ctx context.Context) error {
	for _, s := range z.Servers {
		if !s.Running() {
			if err := s.Launch(); err != nil {
				return err
			}
		}
	}
	for _, s := range z.Servers {
		if err := s.WaitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Kill kills every server.
func (z *ZooKeeper) Kill() {
	for _, s := range z.Servers {
		s.Kill()
	}
}

// Restart kills every server and starts them again on the same data.
func (z *ZooKeeper) Restart(ctx context.Context) error {
	z.Kill()
	return z.Start(ctx)
}

// RestartEmpty kills every server and starts them again with no data.
func (z *ZooKeeper) RestartEmpty(ctx context.Context) error {
	z.closeClient() // the new servers would refuse a client that has seen later data
	z.Kill()
	for _, s := range z.Servers {
		if err := s.Wipe(); err != nil {
			return err
		}
	}
	return z.Start(ctx)
}

// Addrs lists the servers' client addresses.
func (z *ZooKeeper) Addrs() []string {
	addrs := make([]string, len(z.Servers))
	for i, s := range z.Servers {
		addrs[i] = s.Addr()
	}
	return addrs
}

// Connect is the value for zookeeper.connect, without a chroot.
func (z *ZooKeeper) Connect() string { return strings.Join(z.Addrs(), ",") }

// Leader waits for a server that leads, or stands alone.
func (z *ZooKeeper) Leader(ctx context.Context) (*ZooKeeperServer, error) {
	return z.inMode(ctx, "leader", "standalone")
}

// Follower waits for a server that follows.
func (z *ZooKeeper) Follower(ctx context.Context) (*ZooKeeperServer, error) {
	return z.inMode(ctx, "follower")
}

func (z *ZooKeeper) inMode(ctx context.Context, modes ...string) (found *ZooKeeperServer, err error) {
	err = await(ctx, "a ZooKeeper "+modes[0], func() error {
		for _, s := range z.Servers {
			if mode, err := s.Mode(ctx); err == nil && slices.Contains(modes, mode) {
				found = s
				return nil
			}
		}
		return errors.New("there is none")
	})
	return found, err
}

// LogTails returns the end of each server's log.
func (z *ZooKeeper) LogTails() string {
	var text strings.Builder
	for _, s := range z.Servers {
		text.WriteString(s.logTail())
	}
	return text.String()
}

// Close kills the servers and removes their data. It may be called twice.
func (z *ZooKeeper) Close() {
	z.closeClient()
	z.Kill()
	for _, s := range z.Servers {
		for _, link := range s.links {
			link.Close()
		}
	}
	z.ports.release()
	_ = os.RemoveAll(z.dir)
}

func (s *ZooKeeperServer) configure() error {
	z := s.ensemble
	config := map[string]string{
		"dataDir":                s.DataDir(),
		"clientPort":             strconv.Itoa(s.clientPort),
		"clientPortAddress":      loopback,
		"tickTime":               "500",
		"maxSessionTimeout":      "60000",
		"initLimit":              "20",
		"syncLimit":              "10",
		"maxClientCnxns":         "0",
		"forceSync":              "no",
		"preAllocSize":           "1024",
		"admin.enableServer":     "false",
		"4lw.commands.whitelist": "*",
	}
	if z.opts.Secure {
		config["secureClientPort"] = strconv.Itoa(s.securePort)
		config["secureClientPortAddress"] = loopback
		config["serverCnxnFactory"] = "org.apache.zookeeper.server.NettyServerCnxnFactory"
	}
	if len(z.Servers) > 1 {
		for _, peer := range z.Servers {
			route, err := s.routeTo(peer)
			if err != nil {
				return err
			}
			config[fmt.Sprint("server.", peer.ID)] = route
		}
	}
	return writeProperties(s.configPath(), config, z.opts.Config)
}

// routeTo returns host:quorumPort:electionPort of peer as s sees it: through
// proxies of their own, so that Isolate can break just these links.
func (s *ZooKeeperServer) routeTo(peer *ZooKeeperServer) (string, error) {
	if peer == s {
		return fmt.Sprintf("%s:%d:%d", loopback, s.quorumPort, s.electionPort), nil
	}
	route := loopback
	for _, port := range []int{peer.quorumPort, peer.electionPort} {
		link, err := faultproxy.Start(hostPort(port))
		if err != nil {
			return "", err
		}
		// A follower often dials just before the new leader listens. It would
		// retry a refusal, but takes a closed connection for a lost leader.
		link.WaitForTarget(2 * time.Second)
		s.links, peer.links = append(s.links, link), append(peer.links, link)
		route += strings.TrimPrefix(link.Addr(), loopback)
	}
	return route, nil
}

// Addr is the server's plain client address.
func (s *ZooKeeperServer) Addr() string { return hostPort(s.clientPort) }

// SecureAddr is the server's TLS address, if ZooKeeperOptions.Secure is set.
func (s *ZooKeeperServer) SecureAddr() string { return hostPort(s.securePort) }

// Launch starts a stopped server without waiting for it to find a quorum.
func (s *ZooKeeperServer) Launch() error {
	jvm := s.ensemble.opts.JVM
	jvm.Flags = append([]string{
		"-Dlog.level=INFO", // before 3.9, which reads the next three
		"-Dslf4j.provider=org.slf4j.simple.SimpleServiceProvider",
		"-Dorg.slf4j.simpleLogger.showDateTime=true",
		"-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
		"-Dzookeeper.jmx.log4j.disable=true",
	}, jvm.Flags...)
	return s.launch(jvm.command(s.ensemble.classpath, "org.apache.zookeeper.server.quorum.QuorumPeerMain", s.configPath()))
}

// WaitReady waits until the server serves clients.
func (s *ZooKeeperServer) WaitReady(ctx context.Context) error {
	return s.awaitReady(ctx, func() error {
		_, err := s.Mode(ctx)
		return err
	})
}

// Start starts a stopped server and waits until it serves clients.
func (s *ZooKeeperServer) Start(ctx context.Context) error {
	if err := s.Launch(); err != nil {
		return err
	}
	return s.WaitReady(ctx)
}

// Restart kills the server and starts it again.
func (s *ZooKeeperServer) Restart(ctx context.Context) error {
	s.Kill()
	return s.Start(ctx)
}

// Wipe empties the data directory of a stopped server.
func (s *ZooKeeperServer) Wipe() error {
	if s.Running() {
		return fmt.Errorf("cannot wipe %s while it runs", s.name)
	}
	return errors.Join(
		os.RemoveAll(s.DataDir()),
		os.MkdirAll(s.DataDir(), 0o750),
		os.WriteFile(filepath.Join(s.DataDir(), "myid"), []byte(strconv.Itoa(s.ID)), 0o600),
	)
}

// Isolate silently cuts the server off from its peers. Clients still reach it,
// and it serves them until syncLimit (5 s by default) runs out.
func (s *ZooKeeperServer) Isolate() {
	for _, link := range s.links {
		link.BlackHole()
	}
}

// Rejoin ends Isolate.
func (s *ZooKeeperServer) Rejoin() {
	for _, link := range s.links {
		link.Restore()
	}
}

// Mode returns "leader", "follower" or "standalone", or an error if the server
// does not serve clients.
func (s *ZooKeeperServer) Mode(ctx context.Context) (string, error) {
	answer, err := s.FourLetter(ctx, "srvr")
	if err != nil {
		return "", err
	}
	_, rest, ok := strings.Cut(answer, "Mode: ")
	if !ok {
		return "", fmt.Errorf("%s answers %q", s.name, answer)
	}
	mode, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(mode), nil
}

// FourLetter returns the answer to a command such as mntr, cons or wchs.
func (s *ZooKeeperServer) FourLetter(ctx context.Context, word string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Addr())
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := io.WriteString(conn, word); err != nil {
		return "", err
	}
	answer, err := io.ReadAll(conn)
	return string(answer), err
}
