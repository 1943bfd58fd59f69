package znodes

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
)

const plaintext = "PLAINTEXT"

// ErrNoListener means that a broker cannot be reached with the security protocol.
var ErrNoListener = errors.New("no listener")

// Broker is the registration of one live broker.
type Broker struct {
	ID int32
	// Version is that of the registration's format, which tells the broker's era:
	// 1 up to Kafka 0.8.2, 2 for 0.9, 3 for 0.10.0 and 0.10.1, 4 from 0.10.2 and 5
	// from 2.7. A later broker whose inter.broker.protocol.version is below 0.10
	// writes 2.
	Version   int
	Rack      string
	Endpoints []Endpoint
}

// Endpoint is one listener of a broker.
type Endpoint struct {
	Listener string
	// Protocol is PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL.
	Protocol string
	// Host is empty if the broker advertises none.
	Host string
	Port int
}

// DecodeBroker reads a broker's node, in any version from 1 to 5.
func DecodeBroker(id int32, data []byte) (Broker, error) {
	var node struct {
		Version   int               `json:"version"`
		Host      string            `json:"host"`
		Port      int               `json:"port"`
		Rack      string            `json:"rack"`
		Endpoints []string          `json:"endpoints"`
		Protocols map[string]string `json:"listener_security_protocol_map"`
	}
	if err := json.Unmarshal(data, &node); err != nil {
		return Broker{}, fmt.Errorf("unreadable registration of broker %d: %w", id, err)
	}
	if len(node.Endpoints) == 0 {
		node.Endpoints = []string{plaintext + "://" + net.JoinHostPort(node.Host, strconv.Itoa(node.Port))}
	}
	b := Broker{ID: id, Version: node.Version, Rack: node.Rack}
	for _, text := range node.Endpoints {
		e, err := parseEndpoint(text)
		if err != nil {
			return Broker{}, fmt.Errorf("broker %d registered the endpoint %.200q: %w", id, text, err)
		}
		e.Protocol = cmp.Or(node.Protocols[e.Listener], e.Listener)
		b.Endpoints = append(b.Endpoints, e)
	}
	return b, nil
}

func parseEndpoint(text string) (Endpoint, error) {
	listener, addr, _ := strings.Cut(text, "://")
	host, portText, err := net.SplitHostPort(addr)
	if err != nil {
		return Endpoint{}, errors.New("want NAME://host:port")
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return Endpoint{}, errors.New("want a port from 1 to 65535")
	}
	return Endpoint{Listener: listener, Host: host, Port: int(port)}, nil
}

// Addr returns host:port of the broker's first listener that speaks the
// security protocol. An empty protocol means PLAINTEXT.
func (b Broker) Addr(protocol string) (string, error) {
	protocol = cmp.Or(protocol, plaintext)
	var offered []string
	for _, e := range b.Endpoints {
		switch {
		case !strings.EqualFold(e.Protocol, protocol):
			offered = append(offered, e.Protocol)
		case e.Host == "":
			offered = append(offered, e.Protocol+" without a host name")
		default:
			return net.JoinHostPort(e.Host, strconv.Itoa(e.Port)), nil
		}
	}
	return "", fmt.Errorf("broker %d has %w for security.protocol=%s; it offers %q", b.ID, ErrNoListener, protocol, offered)
}

// ListenerAddr is Addr for the listener with the given name, in any case. An
// empty name leaves the choice to Addr.
func (b Broker) ListenerAddr(protocol, listener string) (string, error) {
	if listener == "" {
		return b.Addr(protocol)
	}
	var names []string
	for _, e := range b.Endpoints {
		if strings.EqualFold(e.Listener, listener) {
			addr, err := Broker{ID: b.ID, Endpoints: []Endpoint{e}}.Addr(protocol)
			if err != nil {
				err = fmt.Errorf("under the name %s, %w", e.Listener, err)
			}
			return addr, err
		}
		names = append(names, e.Listener)
	}
	return "", fmt.Errorf("broker %d has %w named %s; it offers %q", b.ID, ErrNoListener, listener, names)
}
