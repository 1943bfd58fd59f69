package security

import (
	"fmt"
	"os"
	"testing"

	"github.com/jcmturner/gokrb5/v8/keytab"

	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

// The brokers advertise 127.0.0.1, so a client must find this name as Java does.
const brokerPrincipal, user = "kafka/localhost", "billing"

const (
	krb5Module   = "com.sun.security.auth.module.Krb5LoginModule required "
	saslListener = "SASL_PLAINTEXT" // before 0.10.2 a listener has its protocol's name
)

func byKeytab(principal, keytab string) string {
	return fmt.Sprintf(`%suseKeyTab=true storeKey=true keyTab=%q principal="%s@%s";`, krb5Module, keytab, principal, realcluster.Realm)
}

func withKerberos(t *testing.T, kdc *realcluster.KDC, opts realcluster.Options) realcluster.Options {
	opts.Listeners = []realcluster.Listener{{Name: saslListener}}
	opts.Properties = map[string]string{"sasl.kerberos.service.name": "kafka"}
	opts.JVM.Flags = []string{
		"-Djava.security.krb5.conf=" + kdc.Config(), "-Dzookeeper.sasl.client=false",
		"-Djava.security.auth.login.config=" + writeFile(t, "KafkaServer {", byKeytab(brokerPrincipal, kdc.Keytab(brokerPrincipal)), "};"),
		"-Dsun.security.krb5.rcache=none",
		"--add-exports=java.security.jgss/sun.security.krb5=ALL-UNNAMED", // where old brokers look for the realm
	}
	return opts
}

func kerberosTests(kdc *realcluster.KDC) tests {
	base := login{listener: saslListener}.with("security.protocol=SASL_PLAINTEXT", "sasl.kerberos.service.name=kafka", "java.security.krb5.conf="+kdc.Config())
	keytab := base.with("sasl.mechanism=GSSAPI", "sasl.jaas.config="+byKeytab(user, kdc.Keytab(user)))
	return tests{
		"keytab": keytab.works,
		"ticket cache": func(t *testing.T, c *realcluster.Cluster) {
			file := writeFile(t, "KafkaClient {", fmt.Sprintf("%suseTicketCache=true ticketCache=%q;", krb5Module, kdc.TicketCache(user)), "};")
			base.with("java.security.auth.login.config="+file).works(t, c)
		},
		"wrong key": func(t *testing.T, c *realcluster.Cluster) {
			keys, err := os.ReadFile(kdc.Keytab(user))
			rig.Check(t, err)
			keytab.with("sasl.jaas.config="+byKeytab(user, writeFile(t, spoilKeys(t, keys)))).refused("log in as billing")(t, c)
		},
		"unknown service": keytab.with("sasl.kerberos.service.name=absent").refused("KDC_ERR_S_PRINCIPAL_UNKNOWN"),
		"another service": keytab.with("sasl.kerberos.service.name=other").refused("sasl.kerberos.service.name"),
	}
}

func spoilKeys(t *testing.T, file []byte) string {
	keys := keytab.New()
	rig.Check(t, keys.Unmarshal(file))
	for _, entry := range keys.Entries {
		entry.Key.KeyValue[0] ^= 0xf0
	}
	file, err := keys.Marshal()
	rig.Check(t, err)
	return string(file)
}
