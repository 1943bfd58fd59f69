package config

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
)

func TestCredentials(t *testing.T) {
	const sasl = classic + "security.protocol=sasl_ssl\nsasl.mechanism=scram-sha-512\n"
	for lines, password := range map[string]string{
		"sasl.username=al\nsasl.password=p#\"w": `p#"w`,
		"sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\n username=\"al\" \\\n password=\"a; username=\\\\\"b\";": `a; username="b`,
		"sasl.jaas.config=PlainLoginModule required password='x y' username=al;":                                                                        "x y",
	} {
		s, warnings := mustResolve(t, sasl+lines)
		opts := s.Broker(nil)
		if want := (broker.SASL{Mechanism: "SCRAM-SHA-512", User: "al", Password: password}); !reflect.DeepEqual(opts.SASL, want) || opts.TLS == nil || warnings != nil {
			t.Errorf("%q: got %+v, %v", lines, opts, warnings)
		}
	}

	s, warnings := mustResolve(t, classic+"sasl.mechanism=PLAIN\nzookeeper.auth.digest=al:pw\nzookeeper.set.acl=true")
	if zk, b := s.ZooKeeper(nil), s.Broker(nil); zk.Digest != "al:pw" || !zk.SecureACL || zk.TLSFor != nil || b.SASL.Mechanism != "" || b.TLS != nil || len(warnings) != 1 {
		t.Errorf("got %+v, %+v, %v", zk, b, warnings)
	}

	for text, want := range map[string]string{
		sasl:                      "sasl.username: required",
		sasl + "sasl.username=al": "sasl.password: required",
		sasl + "sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required;":           "needs a PlainLoginModule or ScramLoginModule entry",
		sasl + "sasl.jaas.config=PlainLoginModule required username=a;":                            "both a username and a password",
		sasl + "sasl.username=a\nsasl.jaas.config=PlainLoginModule required username=a password=b": "not both",
		classic + "security.protocol=SASL_SSL\nsasl.username=a\nsasl.password=b":                   "sasl.mechanism: required",
		classic + "sasl.mechanism=NTLM":                                                            "want PLAIN, SCRAM-SHA-256,",
		classic + "zookeeper.set.acl=true":                                                         "needs zookeeper.auth.digest",
	} {
		wantProblem(t, text, want)
	}
}

func TestSecretsAreNeverShown(t *testing.T) {
	const secret = "hunter2"
	for _, lines := range []string{
		"security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=al\nsasl.password=hunter2\nzookeeper.auth.digest=al:hunter2",
		"sasl.pasword=hunter2",
		"db.credential=hunter2",
		"ssl.keystore.password=hunter2",
		"security.protocol=SSL\nssl.keystore.location=keystore/testdata/both.jks\nssl.keystore.password=hunter2\nssl.key.password=hunter2",
		"security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\n" + tokenEndpoint + "=https://al:hunter2@a.invalid\n" + oauthClient + "=al\n" + oauthSecret + "=hunter2",
		"sasl.password=hunter2\nsasl.password=hunter22",
		"zookeeper.auth.digest=hunter2",
		"sasl.password=\nhunter2",
		"sasl.jaas.config=PlainLoginModule required password=\"hunter2",
		"sasl.jaas.config=PlainLoginModule required\n username=\"al\"\n password=\"hunter2\";",
		"security.protocol=SSL\nssl.keystore.key=-----BEGIN PRIVATE KEY-----\nMII/hunter2\nhunter2==\n-----END PRIVATE KEY-----",
		"security.protocol=SSL\nssl.key.location=-----BEGIN PRIVATE KEY----- hunter2",
		"socket.timeout.ms=1\\\nsasl.password=hunter2",
		"client.id=a\\\nsasl.password=hunter2",
		"zookeeper.connect=al:hunter2@zk1:2181",
	} {
		p := parse(t, classic+lines)
		s, warnings, err := Resolve(p)
		var out strings.Builder
		for _, v := range []any{p, &p, s, &s, warnings, err, Explain(p), struct{ p Props }{p}, struct{ s *Settings }{&s}} {
			for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q"} {
				fmt.Fprintf(&out, verb+"\n", v)
			}
			slog.New(slog.NewTextHandler(&out, nil)).Info("", "v", v)
			slog.New(slog.NewJSONHandler(&out, nil)).Info("", "v", v)
		}
		for line := range strings.Lines(out.String()) {
			if strings.Contains(line, secret) {
				t.Errorf("%q shows in %s", lines, line)
				break
			}
		}
	}
}

// identity is a self-signed certificate for the host "kafka".
type identity struct{ cert, key string }

func newIdentity(t *testing.T) identity {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{DNSNames: []string{"kafka"}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	key, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		t.Fatal(err)
	}
	return identity{
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}
}

func tempFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return filepath.ToSlash(path)
}

// handshake connects to a server that insists on a client certificate.
func handshake(t *testing.T, server identity, config *tls.Config) error {
	t.Helper()
	pair, err := tls.X509KeyPair([]byte(server.cert), []byte(server.key))
	if err != nil {
		t.Fatal(err)
	}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAnyClientCert})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = conn.Write([]byte{1})
			conn.Close()
		}
	}()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, err = io.ReadFull(tls.Client(conn, config), make([]byte, 1))
	return err
}

func TestTLS(t *testing.T) {
	server, client := newIdentity(t), newIdentity(t)
	inline := strings.NewReplacer("\n", " \\\n").Replace
	trust := "ssl.truststore.location=" + tempFile(t, server.cert) + "\n"
	keystore := "ssl.keystore.location=" + tempFile(t, client.key+client.cert) + "\n"
	const anyName = "ssl.endpoint.identification.algorithm="
	for name, tc := range map[string]struct {
		lines, host string
		ok          bool
	}{
		"one key file":            {trust + keystore, "kafka", true},
		"two key files":           {trust + "ssl.keystore.location=" + tempFile(t, client.cert) + "\nssl.key.location=" + tempFile(t, client.key), "kafka", true},
		"inline":                  {"ssl.truststore.certificates=" + inline(server.cert) + "\nssl.keystore.certificate.chain=" + inline(client.cert) + "\nssl.keystore.key=" + inline(client.key), "kafka", true},
		"JKS":                     {trust + "ssl.keystore.location=keystore/testdata/both.jks\nssl.keystore.password=store-secret\nssl.key.password=key-secret", "kafka", true},
		"encrypted key":           {trust + "ssl.keystore.location=keystore/testdata/client.pem\nssl.key.location=keystore/testdata/key-aes.pem\nssl.key.password=key-sécret", "kafka", true},
		"a suite for this server": {trust + keystore + "ssl.enabled.protocols=TLSv1.2,TLSv1\nssl.cipher.suites=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", "kafka", true},
		"a suite for others":      {trust + keystore + "ssl.enabled.protocols=TLSv1.2\nssl.cipher.suites=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "kafka", false},
		"no client certificate":   {trust, "kafka", false},
		"wrong host":              {trust + keystore, "other", false},
		"wrong host, unchecked":   {trust + keystore + anyName, "other", true},
		"untrusted, unchecked":    {"ssl.truststore.location=" + tempFile(t, client.cert) + "\n" + keystore + anyName, "kafka", false},
	} {
		s, _ := mustResolve(t, classic+"security.protocol=SSL\n"+tc.lines)
		if err := handshake(t, server, s.Broker(nil).TLS(tc.host)); (err == nil) != tc.ok {
			t.Errorf("broker, %s: got %v", name, err)
		}
		s, _ = mustResolve(t, classic+"zookeeper.ssl.client.enable=true\n"+strings.ReplaceAll(tc.lines, "ssl.", "zookeeper.ssl."))
		if err := handshake(t, server, s.ZooKeeper(nil).TLSFor(tc.host)); (err == nil) != tc.ok {
			t.Errorf("ZooKeeper, %s: got %v", name, err)
		}
	}

	jks := tempFile(t, "\xfe\xed\xfe\xed\x00\x00\x00\x02")
	for lines, want := range map[string]string{
		"ssl.truststore.location=" + jks:                                                                                   "c.properties:4: ssl.truststore.location: is a damaged JKS store",
		"ssl.keystore.location=" + tempFile(t, "text"):                                                                     "is not PEM text, nor a JKS or PKCS12 store",
		"ssl.truststore.location=keystore/testdata/trust.p12":                                                              "see ssl.truststore.password",
		"ssl.truststore.location=" + jks + ".absent":                                                                       "file.absent",
		"ssl.truststore.location=" + tempFile(t, client.key):                                                               "holds no valid certificate",
		"ssl.keystore.location=" + tempFile(t, client.cert):                                                                "holds no private key",
		"ssl.key.location=" + tempFile(t, client.key):                                                                      "needs its certificate",
		"ssl.keystore.location=" + tempFile(t, client.cert+server.key):                                                     "does not match",
		"ssl.keystore.location=" + tempFile(t, client.cert+strings.ReplaceAll(client.key, "PRIVATE", "ENCRYPTED PRIVATE")): "see ssl.key.password",
	} {
		wantProblem(t, classic+"security.protocol=SSL\n"+lines, want)
	}
}

func TestReplacedCertificatesArePickedUp(t *testing.T) {
	first, second, client := newIdentity(t), newIdentity(t), newIdentity(t)
	trust, keys := tempFile(t, first.cert), tempFile(t, client.key+client.cert)
	s, _ := mustResolve(t, classic+"security.protocol=SSL\nssl.truststore.location="+trust+"\nssl.keystore.location="+keys)
	var log strings.Builder
	configFor := s.Broker(slog.New(slog.NewTextHandler(&log, nil))).TLS
	for _, step := range []struct {
		path, content    string
		trusted, offered identity
		warnings         int
	}{
		{trust, first.cert, first, client, 0},
		{trust, second.cert, second, client, 0},
		{keys, client.key + first.cert, second, client, 1}, // half replaced
		{keys, "", second, client, 1},
		{keys, first.key + first.cert, second, first, 1},
	} {
		if err := os.WriteFile(step.path, []byte(step.content), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, server := range []identity{first, second} {
			if err := handshake(t, server, configFor("kafka")); (err == nil) != (server == step.trusted) {
				t.Errorf("trusted: %t, got %v", server == step.trusted, err)
			}
		}
		want, _ := pem.Decode([]byte(step.offered.cert))
		if !bytes.Equal(configFor("kafka").Certificates[0].Certificate[0], want.Bytes) {
			t.Error("another certificate is offered")
		}
		if n := strings.Count(log.String(), "WARN"); n != step.warnings {
			t.Errorf("%d warnings, want %d: %s", n, step.warnings, &log)
		}
	}
}
