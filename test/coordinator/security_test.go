package coordinator

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/scenario"
)

const user, password = "ann", "open-sesame"

// identity is the PEM files of a self-signed certificate.
type identity struct{ certificate, withKey string }

func newIdentity(t *testing.T, name string) identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	template.Subject.CommonName = name
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))
	return identity{
		certificate: writeFile(t, certificate),
		withKey:     writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})), certificate),
	}
}

type keys struct{ server, client, stranger identity }

// The stranger has the client's name, or it would not be offered to the broker.
func newKeys(t *testing.T) keys {
	return keys{newIdentity(t, "broker"), newIdentity(t, "client"), newIdentity(t, "client")}
}

// secure adds listeners whose names do not tell their protocols.
func (k keys) secure(opts realcluster.Options) realcluster.Options {
	opts.Listeners = []realcluster.Listener{
		{Name: "A", Protocol: "SSL"}, {Name: "B", Protocol: "SASL_PLAINTEXT"}, {Name: "C", Protocol: "SASL_SSL"},
	}
	opts.Properties = map[string]string{
		"ssl.keystore.type": "PEM", "ssl.keystore.location": k.server.withKey,
		"ssl.truststore.type": "PEM", "ssl.truststore.location": k.client.certificate,
		"ssl.client.auth": "required", "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
	}
	const scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
	for _, prefix := range []string{"listener.name.b.", "listener.name.c."} {
		opts.Properties[prefix+"plain.sasl.jaas.config"] = `org.apache.kafka.common.security.plain.PlainLoginModule required user_` + user + `="` + password + `";`
		opts.Properties[prefix+"scram-sha-256.sasl.jaas.config"] = scram
		opts.Properties[prefix+"scram-sha-512.sasl.jaas.config"] = scram
	}
	return opts
}

// addScramUser returns once every broker lets the user in.
func (r rig) addScramUser(t *testing.T) {
	admin, err := sarama.NewClusterAdmin(r.real.Addrs(), r.real.SaramaConfig())
	check(t, err)
	defer admin.Close()
	for _, mechanism := range []sarama.ScramMechanismType{sarama.SCRAM_MECHANISM_SHA_256, sarama.SCRAM_MECHANISM_SHA_512} {
		_, err = admin.UpsertUserScramCredentials([]sarama.AlterUserScramCredentialsUpsert{
			{Name: user, Mechanism: mechanism, Iterations: 4096, Salt: []byte("salt"), Password: []byte(password)},
		})
		check(t, err)
		for _, b := range r.real.Brokers {
			login := broker.SASL{Mechanism: mechanism.String(), User: user, Password: password}
			client := broker.NewCluster(broker.Options{SASL: login}, broker.Seeds())
			scenario.Eventually(t, "the broker to know the user", func() bool {
				conn, _, err := client.Dial(r.ctx, b.ListenerAddr("B"))
				return err == nil && conn.Close() == nil
			})
			client.Close()
		}
	}
}

func (r rig) security(t *testing.T, k keys) {
	r.addScramUser(t)
	trust := "ssl.truststore.location=" + k.server.certificate
	tls := func(more ...string) []string { return append(more, "security.protocol=SSL") }
	sasl := func(protocol, mechanism, password string) []string {
		return []string{"security.protocol=" + protocol, "sasl.mechanism=" + mechanism, "sasl.username=" + user, "sasl.password=" + password, trust}
	}
	const wrong = "let-me-in"
	cases := map[string]struct {
		listener   string
		properties []string
		refusal    string
	}{
		"client certificate":     {"A", tls(trust, "ssl.keystore.location="+k.client.withKey), ""},
		"PLAIN":                  {"B", sasl("SASL_PLAINTEXT", "PLAIN", password), ""},
		"SCRAM-SHA-256":          {"B", sasl("SASL_PLAINTEXT", "SCRAM-SHA-256", password), ""},
		"SCRAM-SHA-512 over TLS": {"C", sasl("SASL_SSL", "SCRAM-SHA-512", password), ""},

		"no certificate":      {"A", tls(trust), "certificate"},
		"unknown certificate": {"A", tls(trust, "ssl.keystore.location="+k.stranger.withKey), "certificate"},
		"untrusted broker":    {"A", tls("ssl.truststore.location="+k.stranger.certificate, "ssl.keystore.location="+k.client.withKey), "unknown authority"},
		"wrong PLAIN":         {"B", sasl("SASL_PLAINTEXT", "PLAIN", wrong), "user name or password"},
		"wrong SCRAM":         {"C", sasl("SASL_SSL", "SCRAM-SHA-512", wrong), "user name or password"},
	}
	for name, c := range cases {
		play := func(t *testing.T, membership ...string) {
			s := scenario.NewScene(t, r.inZooKeeper())
			cfg := loadConfig(t, append(append(membership, "group.id="+s.Topic), c.properties...)...)
			if c.refusal != "" {
				member, err := connector.Create(r.ctx, cfg)
				if err == nil {
					member.Abort()
					t.Fatal("Create succeeded")
				}
				if text := err.Error(); !strings.Contains(text, c.refusal) || strings.Contains(text, wrong) || strings.Contains(text, "\n") {
					t.Errorf("got %q, want one line about %q, without the password", text, c.refusal)
				}
				return
			}
			s.CreateTopic(2) // one on each broker
			s.Produce(10)
			m := s.JoinWith(cfg)
			s.AwaitCommits(m)
			s.ExpectAllOnce()
			s.Leave(m)
		}
		together(t, tests{
			name + "/ZooKeeper":   func(t *testing.T) { play(t, "zookeeper.connect="+r.real.Connect(), inKafka) },
			name + "/coordinator": func(t *testing.T) { play(t, "bootstrap.servers="+r.real.Brokers[0].ListenerAddr(c.listener)) },
		})
	}
}
