package mirror

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

const plainLogin = "org.apache.kafka.common.security.plain.PlainLoginModule required "

// certificate is that of the broker that startSecured has started, in PEM.
var certificate []byte

// startSecured starts Kafka 4.1.1 with a second listener that needs TLS and a login.
func startSecured(ctx context.Context) (*realcluster.Cluster, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "broker"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	certificate = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	oneLine := func(text []byte) string { return strings.ReplaceAll(string(text), "\n", " ") }
	return realcluster.Start(ctx, realcluster.Options{
		Version: realcluster.Kafka41, Listeners: []realcluster.Listener{{Name: "SASL_SSL"}},
		Properties: map[string]string{
			"group.initial.rebalance.delay.ms": "0", "log.cleaner.enable": "true", "log.cleaner.backoff.ms": "200",
			"ssl.keystore.type": "PEM", "ssl.keystore.certificate.chain": oneLine(certificate),
			"ssl.keystore.key":        oneLine(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})),
			"sasl.enabled.mechanisms": "PLAIN", "listener.name.sasl_ssl.plain.sasl.jaas.config": plainLogin + `user_mirror="right";`,
		},
	})
}

// securedFile writes the properties with which a client reaches that listener.
func securedFile(t *testing.T, c *realcluster.Cluster, password string) string {
	dir := t.TempDir()
	trust, file := filepath.Join(dir, "broker.pem"), filepath.Join(dir, "client.properties")
	rig.Check(t, os.WriteFile(trust, certificate, 0o600))
	rig.Check(t, os.WriteFile(file, fmt.Appendf(nil,
		"bootstrap.servers=%s\nsecurity.protocol=SASL_SSL\nssl.truststore.type=PEM\nssl.truststore.location=%s\n"+
			"sasl.mechanism=PLAIN\nsasl.jaas.config=%susername=\"mirror\" password=%q;\n",
		c.Brokers[0].ListenerAddr("SASL_SSL"), filepath.ToSlash(trust), plainLogin, password), 0o600))
	return file
}

func TestSecuredTarget(t *testing.T) {
	p := newPair(t)
	topic := p.source.NewTopic(t, 1)
	p.source.Fill(t, topic, 0, 10)
	p.drain(1, topic, "--producer.config "+securedFile(t, p.target, "wrong"), "the target:", "authentication failed")
	p.drain(0, topic, "--producer.config "+securedFile(t, p.target, "right"), "copied 10 messages")
	p.drain(1, topic, "--consumer.config "+securedFile(t, p.target, "right"), "the source itself")
}

// The markers of transactions take offsets, and an aborted one ends this log.
func TestSecuredSourceWithTransactions(t *testing.T) {
	t.Parallel()
	p := pair{t, kafka41.Get(t), kafka11.Get(t)}
	topic, source := p.source.NewTopic(t, 1), " --consumer.config "+securedFile(t, p.source, "right")
	producer, err := kgo.NewClient(kgo.SeedBrokers(p.source.Addrs()...), kgo.TransactionalID(topic), kgo.DefaultProduceTopic(topic))
	rig.Check(t, err)
	defer producer.Close()
	for i, commit := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		rig.Check(t, producer.BeginTransaction())
		rig.Check(t, producer.ProduceSync(t.Context(), &kgo.Record{
			Value: fmt.Append(nil, i), Headers: []kgo.RecordHeader{{Key: "h"}}, Timestamp: time.Now().Add(-time.Hour),
		}).FirstErr())
		rig.Check(t, producer.EndTransaction(t.Context(), commit))
	}
	rig.Await(t, func() error {
		ends, err := p.source.EndOffsets(t.Context(), topic)
		return rig.Unless(ends[0] == 8, "the source ends at %v: %v", ends, err)
	})
	p.drain(0, topic, source, "copied 2 messages")
	p.run(0, "mirror verify --whitelist "+topic+source, " 2 messages are equal")
	file := filepath.Join(t.TempDir(), "offsets")
	rig.Check(t, os.WriteFile(file, fmt.Appendf(nil, "%s,0,0\n%[1]s,0,2\n%[1]s,0,8\n", topic), 0o600))
	p.run(0, "migrate move --wait --offsets-file "+file+source, fmt.Sprintf("%s,0,0 %[1]s,0,1 %[1]s,0,2", topic))
}
