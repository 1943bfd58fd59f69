package config

import (
	"context"
	"crypto/tls"
	"strings"
	"testing"
)

const saslSSL = modern + "security.protocol=SASL_SSL\n"

func TestKerberosSettings(t *testing.T) {
	t.Setenv("KRB5_CONFIG", tempFile(t, "[libdefaults]\n default_realm = EXAMPLE\n"))
	t.Setenv("KRB5CCNAME", "FILE:/run/tickets")
	const entry = "sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required "
	file := tempFile(t, `// for ZooKeeper
Client { com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true keyTab="/a/}"; };
/* KafkaClient { Old required; }; */
KafkaClient {
  com.sun.security.auth.module.Krb5LoginModule required // by kinit
  useTicketCache=true ticketCache="//host/tickets" serviceName="broker";
};`)
	for lines, want := range map[string][2]string{
		jaasFile + "=" + tempFile(t, "// old Mac\rKafkaClient {\rKrb5LoginModule required useTicketCache=true serviceName=k;\r};"): {"k", "/run/tickets"},
		entry + "useTicketCache=true;\nsasl.kerberos.service.name=kafka":                                                           {"kafka", "/run/tickets"},
		jaasFile + "=" + file + "\nsasl.mechanism=GSSAPI":                                                                          {"broker", "//host/tickets"},
	} {
		s, warnings := mustResolve(t, saslSSL+lines)
		if k := s.Broker(nil).SASL.Kerberos; k == nil || [2]string{k.Service, k.TicketCache} != want || warnings != nil {
			t.Errorf("%q: got %+v, %v", lines, k, warnings)
		}
	}
	for lines, want := range map[string]string{
		"sasl.mechanism=GSSAPI":                                                    "needs a Krb5LoginModule entry",
		jaasFile + "=" + tempFile(t, "Client {};"):                                 "no section KafkaClient",
		entry + "useTicketCache=true;":                                             "sasl.kerberos.service.name: required",
		entry + "serviceName=k;":                                                   "want useKeyTab=true or useTicketCache=true",
		entry + "serviceName=k useKeyTab=true keyTab=/k;":                          "want a principal",
		entry + `serviceName=k useTicketCache=true ticketCache="KCM:0";`:           "must be a file",
		entry + `serviceName=k useKeyTab=true principal=al keyTab="` + file + `";`: "is not a keytab",
	} {
		wantProblem(t, saslSSL+lines, want)
	}
}

func TestBearerSettings(t *testing.T) {
	const bearer = saslSSL + "sasl.mechanism=OAUTHBEARER\n"
	const entry = "sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
	for _, lines := range []string{
		tokenEndpoint + "=https://login.invalid/t\n" + entry + "clientId=al clientSecret=pw scope=read extension_pool=p;",
		tokenEndpoint + "=https://login.invalid/t\n" + oauthClient + "=al\n" + oauthSecret + "=pw\nsasl.oauthbearer.scope=read\n" + entry + "extension_pool=p;",
		entry + `oauth.token.endpoint.uri="https://login.invalid/t" oauth.client.id=al oauth.client.secret=pw oauth.scope=read extension_pool=p;`,
	} {
		s, warnings := mustResolve(t, bearer+lines)
		login := s.sasl.get()
		if o := login.oauth(); o.Endpoint.Host != "login.invalid" || o.ClientID != "al" || o.Secret != "pw" || o.Scope != "read" || login.Extensions["pool"] != "p" || warnings != nil {
			t.Errorf("%q: got %+v, %v", lines, o, warnings)
		}
	}
	for lines, want := range map[string]string{
		"":                                   "or else the program must set the token hook",
		tokenEndpoint + "=login.invalid":     "https, http or file URL",
		tokenEndpoint + "=https://a.invalid": "needs clientId and clientSecret",
		tokenEndpoint + "=https://a.invalid\n" + entry + "clientId=a clientSecret=b ssl.truststore.location=/absent;": `sasl.jaas.config: invalid value "/absent"`,
	} {
		wantProblem(t, bearer+lines, want)
	}
}

func TestHooks(t *testing.T) {
	token := func(context.Context) (string, error) { return "t", nil }
	own := &tls.Config{MinVersion: tls.VersionTLS13}
	s, warnings, err := ResolveWith(parse(t, saslSSL+"sasl.mechanism=AWS_MSK_IAM\nssl.truststore.location=/absent"), Hooks{TLS: own, Token: token})
	if err != nil || len(warnings) != 1 || warnings[0].Key != "ssl.truststore.location" {
		t.Fatal(warnings, err)
	}
	opts := s.Broker(nil)
	if got := opts.TLS("b1"); got.ServerName != "b1" || got.MinVersion != tls.VersionTLS13 || own.ServerName != "" {
		t.Errorf("the TLS configuration is %+v", got)
	}
	if opts.SASL.Mechanism != "OAUTHBEARER" || opts.SASL.Token == nil {
		t.Errorf("the login is %v", opts.SASL)
	}
	for text, hooks := range map[string]Hooks{
		modern: {TLS: own}, classic: {Token: token},
		saslSSL + "sasl.mechanism=PLAIN\nsasl.username=a\nsasl.password=b": {Token: token},
	} {
		if _, _, err := ResolveWith(parse(t, text), hooks); err == nil || !strings.Contains(err.Error(), "because Config.") {
			t.Errorf("%q: a hook that has no use gave %v", text, err)
		}
	}
}

func TestResolveProducer(t *testing.T) {
	s, warnings, err := ResolveProducer(parse(t, `metadata.broker.list=b1:9092
acks=all
request.timeout.ms=200
zookeeper.connect=a;b
security.protocol=SASL_SSL
sasl.mechanism=PLAIN
sasl.jaas.config=PlainLoginModule required username=al password=pw;
ssl.trustore.location=x`))
	if opts := s.Broker(nil); err != nil || s.BootstrapServers[0] != "b1:9092" || opts.TLS == nil || opts.SASL.Password != "pw" {
		t.Errorf("got %+v, %v", s, err)
	}
	if len(warnings) != 1 || warnings[0].Kind != Misspelt {
		t.Errorf("warnings: %v", warnings)
	}
}

func FuzzJAAS(f *testing.F) {
	f.Add(`a.PlainLoginModule required username="a\"" password='b';`, "pass word")
	f.Add("KafkaClient { M optional a=b /* c */ d=\"//\"; };", `"}; // \`)
	f.Fuzz(func(t *testing.T, text, password string) {
		for _, parse := range []func(string) (jaasLogin, error){parseJAAS, parseJAASFile} {
			if j, err := parse(text); err == nil && j.hasPassword() && j.options["password"] == "" {
				t.Error("an entry without a password was taken")
			}
		}
		if password = strings.ToValidUTF8(password, "?"); password != "" {
			quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(password)
			j, err := parseJAASFile(`KafkaClient { PlainLoginModule required username=a password="` + quoted + `"; };`)
			if err != nil || j.options["password"] != password {
				t.Errorf("read %q as %q, %v", password, j.options["password"], err)
			}
		}
	})
}
