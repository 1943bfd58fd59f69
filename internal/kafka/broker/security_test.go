package broker_test

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/zkconsumer/internal/fake/fakekafka"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

// selfSigned returns a certificate for 127.0.0.1, and a pool that trusts it.
func selfSigned(t *testing.T) ([]tls.Certificate, *x509.CertPool) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		t.Fatal(err)
	}
	pool := x509.NewCertPool()
	pool.AddCert(leaf)
	return []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}, pool
}

func always(base *tls.Config) func(string) *tls.Config {
	return func(host string) *tls.Config {
		config := base.Clone()
		config.ServerName = cmp.Or(config.ServerName, host)
		return config
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	server, trustServer := selfSigned(t)
	client, trustClient := selfSigned(t)
	fake, err := fakekafka.StartWith(nil, fakekafka.Options{Brokers: 1, Listen: func() (net.Listener, error) {
		return tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: server, ClientCAs: trustClient, ClientAuth: tls.RequireAndVerifyClientCert})
	}})
	check(t, err)
	t.Cleanup(fake.Close)
	check(t, fake.CreateTopic("a", 1))
	good := broker.Options{TLS: always(&tls.Config{RootCAs: trustServer, Certificates: client})}
	if ids, err := connect(t, good, fake.Addrs()...).Partitions(testContext(t), "a"); err != nil || len(ids) != 1 {
		t.Errorf("got %v, %v; want one partition", ids, err)
	}
	for name, config := range map[string]*tls.Config{
		"unknown authority":     {RootCAs: trustClient, Certificates: client},
		"another host":          {RootCAs: trustServer, Certificates: client, ServerName: "other.invalid"},
		"no client certificate": {RootCAs: trustServer},
	} {
		_, err := connect(t, broker.Options{TLS: always(config)}, fake.Addrs()...).Topics(testContext(t))
		if !broker.Fatal(err) || !errors.Is(err, broker.ErrTLS) || !strings.Contains(err.Error(), "certificate") {
			t.Errorf("%s: got %v, want a fatal error about the certificate", name, err)
		}
	}
}

// secured serves b below TLS, and returns the client's side of that.
func secured(t *testing.T, b *changing, maxVersion uint16) (addr string, client func(string) *tls.Config) {
	certificates, trust := selfSigned(t)
	return serve(t, func(conn net.Conn) {
		conn = tls.Server(conn, &tls.Config{Certificates: certificates, MaxVersion: maxVersion})
		for open := true; open; {
			open = answerOne(conn, b.answer)
		}
	}), always(&tls.Config{RootCAs: trust})
}

var ann = broker.SASL{Mechanism: "PLAIN", User: "ann", Password: "hunter2"}

func TestLoginIsKeptFromAnOldPortWithoutSASL(t *testing.T) {
	t.Parallel()
	var b changing
	b.fetch.Store(1)
	sslPort, client := secured(t, &b, tls.VersionTLS12)
	for port, c := range map[string]*broker.Cluster{
		"PLAINTEXT": connect(t, broker.Options{SASL: ann}, scripted(t, b.answer)),
		"SSL":       connect(t, broker.Options{SASL: ann, TLS: client}, sslPort),
	} {
		err := c.Ping(testContext(t), time.Second)
		if harm := b.harm.Swap(0); !broker.Fatal(err) || !strings.Contains(err.Error(), "does not use SASL") || harm > 0 {
			t.Errorf("%s: got %v, after %d requests that the broker cannot parse", port, err, harm)
		}
	}
}

// The broker would count the probe as a failed login.
func TestPortWithTLS13IsNotProbedBeforeALogin(t *testing.T) {
	t.Parallel()
	var b changing
	b.fetch.Store(11)
	addr, client := secured(t, &b, tls.VersionTLS13)
	_, _, err := connect(t, broker.Options{SASL: ann, TLS: client}).Dial(testContext(t), addr)
	if !errors.Is(err, broker.ErrAuthentication) || b.probes.Load() > 0 { // b offers no login
		t.Errorf("got %v, after %d probes", err, b.probes.Load())
	}
}

func TestSASLBeforeKafka1(t *testing.T) {
	t.Parallel()
	addr := serve(t, func(conn net.Conn) {
		answerOne(conn, kmsg.Key.Response)
		if token, _ := readFrame(conn); string(token) == "\x00ann\x00hunter2" {
			writeFrame(conn, nil)
			silent(conn)
		}
	})
	opts := broker.Options{Version: "0.10.2", SASL: ann}
	dialFetch(t, connect(t, opts), addr)
	opts.SASL.Password = "hunter3"
	_, _, err := connect(t, opts).Dial(testContext(t), addr)
	if !errors.Is(err, broker.ErrAuthentication) || !strings.Contains(err.Error(), `"ann"`) {
		t.Errorf("got %v, want ErrAuthentication and the user", err)
	}
	if text := fmt.Sprintf("%v %+v %#v", err, opts, opts.SASL); strings.Contains(text, "hunter") {
		t.Errorf("the password shows: %s", text)
	}
}
