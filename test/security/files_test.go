package security

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/zkconsumer/zkconsumer/internal/config"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

const (
	samples = "../../internal/config/testdata/"
	stores  = "../../internal/config/keystore/testdata/"
)

// trust is a broker's certificate, which has a common name and no other.
type trust struct {
	withKey, store, clients string // files
}

func newTrust(t *testing.T) trust {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	rig.Check(t, err)
	template := &x509.Certificate{NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	template.Subject.CommonName = "localhost"
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	rig.Check(t, err)
	cert, err := x509.ParseCertificate(der)
	rig.Check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	rig.Check(t, err)
	store, err := pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{cert}, "trust-secret")
	rig.Check(t, err)
	clients, err := filepath.Abs(stores + "ca.pem")
	rig.Check(t, err)
	text := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return trust{withKey: writeFile(t, text("PRIVATE KEY", keyDER), text("CERTIFICATE", der)), store: writeFile(t, string(store)), clients: clients}
}

func (r trust) lines() []string {
	return []string{"ssl.truststore.location=" + r.store, "ssl.truststore.password=trust-secret"}
}

// guard adds listeners. Of the two for client certificates, the first has an
// address that the broker's certificate does not name.
func (r trust) guard(opts realcluster.Options) realcluster.Options {
	opts.Listeners = append(opts.Listeners,
		realcluster.Listener{Name: "BYADDRESS", Protocol: "SSL"},
		realcluster.Listener{Name: "BYNAME", Protocol: "SSL", Host: "localhost"},
		realcluster.Listener{Name: "PASSWORD", Protocol: "SASL_SSL", Host: "localhost"})
	maps.Copy(opts.Properties, map[string]string{
		"ssl.keystore.type": "PEM", "ssl.keystore.location": r.withKey,
		"ssl.truststore.type": "PEM", "ssl.truststore.location": r.clients, "ssl.client.auth": "required",
		"listener.name.password.sasl.enabled.mechanisms":        "PLAIN,SCRAM-SHA-512",
		"listener.name.password.plain.sasl.jaas.config":         `org.apache.kafka.common.security.plain.PlainLoginModule required user_KEY="SECRET";`,
		"listener.name.password.scram-sha-512.sasl.jaas.config": "org.apache.kafka.common.security.scram.ScramLoginModule required;",
	})
	return opts
}

func (r trust) tests(i *issuer) tests {
	jks := login{listener: "BYNAME"}.with(r.lines()...).with("security.protocol=SSL", "ssl.keystore.type=JKS",
		"ssl.keystore.location="+stores+"both.jks", "ssl.keystore.password=store-secret", "ssl.key.password=key-secret")
	byAddress := jks
	byAddress.listener = "BYADDRESS"

	// sample runs a file of testdata, with our addresses and stores.
	sample := func(name string, l login) func(*testing.T, *realcluster.Cluster) {
		return func(t *testing.T, c *realcluster.Cluster) {
			text, err := os.ReadFile(samples + name + ".properties")
			rig.Check(t, err)
			l.lines = append(append([]string{string(text)}, r.lines()...), l.lines...)
			l.works(t, c)
		}
	}
	return tests{
		"JKS":           jks.works,
		"encrypted PEM": jks.with("ssl.keystore.location="+stores+"client.pem", "ssl.key.location="+stores+"key-3des.pem", "ssl.key.password=key-sécret").works,
		"another name":  byAddress.refused("127.0.0.1"),

		"apache":    sample("apache", login{listener: "PLAINTEXT"}),
		"confluent": sample("confluent", login{listener: "PASSWORD"}),
		"strimzi":   sample("strimzi", login{listener: "BYNAME"}.with("ssl.keystore.location="+stores+"both.p12", "ssl.keystore.password=store-secret")),
		"msk":       sample("msk", login{listener: "OAUTH", hook: tokens(func() (string, error) { return i.token("kafka"), nil })}),
		"providers": func(t *testing.T, c *realcluster.Cluster) {
			r.addScramUser(t, c)
			sample("providers", login{listener: "PASSWORD"})(t, c)
		},
	}
}

// addScramUser returns once the broker lets the user of the environment in.
func (r trust) addScramUser(t *testing.T, c *realcluster.Cluster) {
	admin, err := sarama.NewClusterAdmin(c.Addrs(), c.SaramaConfig())
	rig.Check(t, err)
	defer admin.Close()
	name, password := os.Getenv("KUSER"), os.Getenv("KPASS")
	_, err = admin.UpsertUserScramCredentials([]sarama.AlterUserScramCredentialsUpsert{
		{Name: name, Mechanism: sarama.SCRAM_MECHANISM_SHA_512, Iterations: 4096, Salt: []byte("salt"), Password: []byte(password)},
	})
	rig.Check(t, err)
	props, err := config.Load(writeFile(t, append(r.lines(), "bootstrap.servers="+c.Brokers[0].ListenerAddr("PASSWORD"),
		"security.protocol=SASL_SSL", "sasl.mechanism=SCRAM-SHA-512", "sasl.username="+name, "sasl.password="+password, "acks=all")...), "")
	rig.Check(t, err)
	settings, _, err := config.ResolveProducer(props)
	rig.Check(t, err)
	brokers := settings.Cluster(nil, nil)
	defer brokers.Close()
	rig.Await(t, func() error { return brokers.Ping(t.Context(), 0) })

	// A producer gets in with the same settings.
	producerConfig, addrs, err := brokers.SaramaConfig(t.Context())
	rig.Check(t, err)
	producer, err := sarama.NewSyncProducer(addrs, producerConfig)
	rig.Check(t, err)
	defer producer.Close()
	_, _, err = producer.SendMessage(&sarama.ProducerMessage{Topic: c.NewTopic(t, 1), Value: sarama.StringEncoder("x")})
	rig.Check(t, err)
}
