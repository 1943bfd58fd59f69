package zksession

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"unicode"
)

const (
	defaultPort    = "2181"
	connectExample = "zk1:2181,zk2:2181/kafka"
)

// Ensemble is a parsed connect string.
type Ensemble struct {
	// Hosts holds one host:port per server, in the order given.
	Hosts []string
	// Chroot is empty, or a path such as "/kafka".
	Chroot string
}

// String returns the connect string in its plain form.
func (e Ensemble) String() string { return strings.Join(e.Hosts, ",") + e.Chroot }

// ParseConnect reads a connect string such as "zk1,zk2:2182/kafka". It ignores
// white space around hosts and a trailing slash; the default port is 2181.
func ParseConnect(connect string) (Ensemble, error) {
	e, err := parseConnect(strings.TrimSpace(connect))
	if err != nil {
		return Ensemble{}, fmt.Errorf("invalid ZooKeeper connect string %q: %w", connect, err)
	}
	return e, nil
}

func parseConnect(s string) (Ensemble, error) {
	if strings.Contains(s, ";") {
		return Ensemble{}, errors.New("separate hosts with commas, not semicolons, as in " + connectExample)
	}
	if scheme, _, ok := strings.Cut(s, "://"); ok {
		return Ensemble{}, fmt.Errorf("leave out %q and write it as %s", scheme+"://", connectExample)
	}
	hosts, chroot, _ := strings.Cut(s, "/")
	if strings.Contains(chroot, ",") {
		return Ensemble{}, errors.New("write the chroot once, after the last host, as in " + connectExample)
	}
	var e Ensemble
	if chroot = strings.TrimRight(chroot, "/"); chroot != "" {
		e.Chroot = "/" + chroot
		if err := CheckPath(e.Chroot); err != nil {
			return Ensemble{}, fmt.Errorf("chroot: %w", err)
		}
	}
	for host := range strings.SplitSeq(hosts, ",") {
		if host = strings.TrimSpace(host); host == "" {
			continue
		}
		addr, err := parseHost(host)
		if err != nil {
			return Ensemble{}, err
		}
		e.Hosts = append(e.Hosts, addr)
	}
	if len(e.Hosts) == 0 {
		return Ensemble{}, errors.New("it names no host; write it as " + connectExample)
	}
	return e, nil
}

func parseHost(s string) (string, error) {
	if strings.ContainsFunc(s, unicode.IsSpace) {
		return "", fmt.Errorf("%q has a space in it; separate hosts with commas", s)
	}
	if strings.ContainsAny(s, `"'`) {
		return "", errors.New("leave out the quotes")
	}
	full := s
	if !strings.Contains(s, ":") || strings.HasSuffix(s, "]") {
		full += ":" + defaultPort
	}
	host, port, err := net.SplitHostPort(full)
	if err == nil && strings.Contains(host, ":") {
		_, err = netip.ParseAddr(host)
	}
	if err != nil || host == "" {
		return "", fmt.Errorf("%q is not host:port (an IPv6 address goes in brackets)", s)
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return "", fmt.Errorf("the port of %q is not a number from 1 to 65535", s)
	}
	return net.JoinHostPort(host, port), nil
}

// CheckPath applies the server's rules for paths, which the library skips in a multi.
func CheckPath(path string) error {
	if path == "/" {
		return nil
	}
	rest, ok := strings.CutPrefix(path, "/")
	if !ok {
		return fmt.Errorf("%w: %q does not start with a slash", ErrInvalidPath, path)
	}
	for name := range strings.SplitSeq(rest, "/") {
		if name == "" || name == "." || name == ".." {
			return fmt.Errorf("%w: %q has an empty or relative part", ErrInvalidPath, path)
		}
	}
	for _, r := range rest {
		if unicode.IsControl(r) || r >= 0xd800 && r <= 0xf8ff || r >= 0xfff0 {
			return fmt.Errorf("%w: %q has the character %U", ErrInvalidPath, path, r)
		}
	}
	return nil
}
