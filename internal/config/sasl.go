package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/login"
)

const (
	jaasFile      = "java.security.auth.login.config"
	krb5File      = "java.security.krb5.conf"
	tokenEndpoint = "sasl.oauthbearer.token.endpoint.url" //nolint:gosec // a property's name
	oauthClient   = "sasl.oauthbearer.client.credentials.client.id"
	oauthSecret   = "sasl.oauthbearer.client.credentials.client.secret" //nolint:gosec // a property's name
)

var saslProperties = []property{
	{name: "sasl.mechanism", set: oneOf("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "GSSAPI", "OAUTHBEARER", "AWS_MSK_IAM")},
	{name: "sasl.username", set: literal},
	{name: "sasl.password", secret: true, set: anything},
	{name: "sasl.jaas.config", secret: true, set: checkJAAS},
	{name: jaasFile, set: literal},
	{name: krb5File, set: literal},
	{name: "sasl.kerberos.service.name", set: literal},
	{name: tokenEndpoint, set: literal},
	{name: oauthClient, set: literal},
	{name: oauthSecret, secret: true, set: anything},
	{name: "sasl.oauthbearer.scope", set: literal},
	{name: "sasl.oauthbearer.header.urlencode", set: oneOf("TRUE", "FALSE")},
}

// saslLogin is a resolved login. The last two are set for a token endpoint.
type saslLogin struct {
	broker.SASL
	oauth    func() *login.OAuth
	oauthTLS *tlsSource
}

// saslResolver finds the login among the properties and a JAAS entry.
type saslResolver struct {
	*resolver
	saslLogin
	jaas    jaasLogin
	jaasKey string          // the property that gave jaas
	used    map[string]bool // the properties that the mechanism has looked at
}

func (r *saslResolver) use(key string) string {
	r.used[key] = true
	return r.values[key]
}

func (r *resolver) resolveSASL() saslLogin {
	s := &saslResolver{resolver: r, used: map[string]bool{}}
	s.Mechanism = strings.ToUpper(s.use("sasl.mechanism"))
	if !s.readJAAS() {
		return saslLogin{}
	}
	if s.Mechanism == "" && s.jaas.module == "Krb5LoginModule" {
		s.Mechanism = "GSSAPI" // Java's default
	}
	if r.hooks.Token != nil && s.Mechanism != "OAUTHBEARER" && s.Mechanism != "AWS_MSK_IAM" {
		r.fail("sasl.mechanism", "must be OAUTHBEARER, because Config.TokenSource is set")
		return saslLogin{}
	}
	switch s.Mechanism {
	case "":
		r.fail("sasl.mechanism", "required with %s: PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, GSSAPI or OAUTHBEARER", r.SecurityProtocol)
		return saslLogin{}
	case "GSSAPI":
		s.kerberos()
	case "OAUTHBEARER", "AWS_MSK_IAM":
		s.bearer()
	default:
		s.password()
	}
	for _, p := range saslProperties {
		if r.has(p.name) && !s.used[p.name] && !r.refused[p.name] {
			r.warn(Ignored, p.name, "ignored: this %s login does not use it", s.Mechanism)
			delete(r.values, p.name)
		}
	}
	if len(s.jaas.options) > 0 && !r.refused[s.jaasKey] {
		r.warn(Unneeded, s.jaasKey, "these options have no effect: %s", strings.Join(slices.Sorted(maps.Keys(s.jaas.options)), ", "))
	}
	return s.saslLogin
}

// readJAAS prefers the property to the file, as Java does.
func (r *saslResolver) readJAAS() (ok bool) {
	var err error
	r.jaasKey = "sasl.jaas.config"
	if text := r.use(r.jaasKey); text != "" {
		r.jaas, err = parseJAAS(text)
	} else if path := r.use(jaasFile); path != "" {
		r.jaasKey = jaasFile
		var data []byte
		if data, err = readFile(path); err != nil {
			err = byName[jaasFile].refuse(path, err)
		} else {
			r.jaas, err = parseJAASFile(string(data))
		}
	}
	if err != nil {
		r.fail(r.jaasKey, "%v", err)
	}
	return !r.refused[r.jaasKey]
}

func (r *saslResolver) password() {
	if r.Mechanism == "PLAIN" && !r.usesTLS() {
		r.warn(Risky, "sasl.mechanism", "PLAIN sends the password unencrypted over SASL_PLAINTEXT; use SASL_SSL")
	}
	r.User, r.Password = r.use("sasl.username"), r.use("sasl.password")
	switch given := r.jaas.module != ""; {
	case given && (r.User != "" || r.Password != ""):
		r.fail(r.jaasKey, "set either this or sasl.username and sasl.password, not both")
	case given && !r.jaas.hasPassword():
		r.fail(r.jaasKey, "sasl.mechanism=%s needs a PlainLoginModule or ScramLoginModule entry", r.Mechanism)
	case given:
		r.User, r.Password = r.jaas.take("username"), r.jaas.take("password")
	case r.User == "":
		r.fail("sasl.username", "required with %s, with sasl.password, unless sasl.jaas.config is set", r.SecurityProtocol)
	case r.Password == "":
		r.fail("sasl.password", "required with sasl.username")
	}
}

func (r *saslResolver) kerberos() {
	if r.jaas.module != "Krb5LoginModule" {
		r.fail(r.jaasKey, "sasl.mechanism=GSSAPI needs a Krb5LoginModule entry, in sasl.jaas.config or in the file that %s names", jaasFile)
		return
	}
	k := &login.Kerberos{
		Service:   cmp.Or(r.use("sasl.kerberos.service.name"), r.jaas.take("serviceName")),
		Config:    cmp.Or(r.use(krb5File), os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf"),
		Principal: r.jaas.take("principal"),
	}
	if r.jaas.takeBool("useKeyTab") {
		k.Keytab = strings.TrimPrefix(cmp.Or(r.jaas.take("keyTab"), os.Getenv("KRB5_KTNAME"), "/etc/krb5.keytab"), "FILE:")
	}
	if r.jaas.takeBool("useTicketCache") {
		own := fmt.Sprint("/tmp/krb5cc_", os.Getuid())
		k.TicketCache = strings.TrimPrefix(cmp.Or(r.jaas.take("ticketCache"), os.Getenv("KRB5CCNAME"), own), "FILE:")
	}
	r.jaas.take("storeKey", "doNotPrompt", "refreshKrb5Config", "client") // we do as these ask anyway
	r.Kerberos, r.User = k, k.Principal

	kind, _, _ := strings.Cut(k.TicketCache, ":")
	switch {
	case k.Service == "":
		r.fail("sasl.kerberos.service.name", "required with GSSAPI: the first part of the brokers' principals, often kafka")
	case k.Keytab == "" && k.TicketCache == "":
		r.fail(r.jaasKey, "want useKeyTab=true or useTicketCache=true")
	case k.Keytab != "" && k.Principal == "":
		r.fail(r.jaasKey, "want a principal option with useKeyTab=true")
	case k.Keytab == "" && slices.Contains([]string{"KEYRING", "KCM", "DIR", "API", "MEMORY"}, kind):
		r.fail(r.jaasKey, "the ticket cache is of type %s, but must be a file; run kinit with KRB5CCNAME=FILE:path", kind)
	default:
		if err := k.Check(); err != nil {
			r.fail(r.jaasKey, "%v", err)
		}
	}
}

// bearer also serves AWS_MSK_IAM: such brokers take the same identity as a token.
func (r *saslResolver) bearer() {
	named := r.Mechanism
	r.Mechanism = "OAUTHBEARER"
	for option := range r.jaas.options {
		if name, ok := strings.CutPrefix(option, "extension_"); ok {
			if r.Extensions == nil {
				r.Extensions = map[string]string{}
			}
			r.Extensions[name] = r.jaas.take(option)
		}
	}
	if !r.usesTLS() {
		r.warn(Risky, "sasl.mechanism", "the token is sent unencrypted over SASL_PLAINTEXT; use SASL_SSL")
	}
	if r.Token = r.hooks.Token; r.Token != nil {
		return
	}
	// The names with dots are those of Strimzi's login handler.
	endpoint := cmp.Or(r.use(tokenEndpoint), r.jaas.take("oauth.token.endpoint.uri"))
	if endpoint != "" && named == "OAUTHBEARER" {
		r.clientCredentials(endpoint)
		return
	}
	need := "OAUTHBEARER needs " + tokenEndpoint + ", or else the program must set the token hook, Config.TokenSource"
	if named != "OAUTHBEARER" {
		need = "AWS_MSK_IAM needs the token hook: the program must set Config.TokenSource, with AWS's signer for MSK"
	}
	if r.hooksUnknown {
		r.warn(Risky, "sasl.mechanism", "%s", need)
	} else {
		r.fail("sasl.mechanism", "%s", need)
	}
}

func (r *saslResolver) clientCredentials(endpoint string) {
	var (
		id     = cmp.Or(r.use(oauthClient), r.jaas.take("clientId", "oauth.client.id"))
		secret = cmp.Or(r.use(oauthSecret), r.jaas.take("clientSecret", "oauth.client.secret"))
		scope  = cmp.Or(r.use("sasl.oauthbearer.scope"), r.jaas.take("scope", "oauth.scope"))
		encode = strings.EqualFold(r.use("sasl.oauthbearer.header.urlencode"), "true")
	)
	u, err := parseEndpoint(endpoint)
	switch key := r.firstGiven(tokenEndpoint, r.jaasKey); {
	case err != nil:
		r.fail(key, "%v", err)
	case u.Scheme != "file" && (id == "" || secret == ""):
		r.fail(key, "needs clientId and clientSecret in sasl.jaas.config, or %s and %s", oauthClient, oauthSecret)
	case u.Scheme == "http":
		r.warn(Risky, key, "the client's secret is sent unencrypted; use https")
	}
	// As in Java, the endpoint's TLS is set by options of the entry.
	secure := map[string]string{}
	for option := range r.jaas.options {
		if name := strings.TrimPrefix(option, "oauth."); strings.HasPrefix(name, "ssl.") && byName[name] != nil {
			secure[name] = r.jaas.take(option)
		}
	}
	r.User, r.oauthTLS = id, r.loadTLS("ssl.", secure, r.jaasKey)
	r.oauth = func() *login.OAuth {
		return &login.OAuth{Endpoint: u, ClientID: id, Secret: secret, Scope: scope, URLEncode: encode}
	}
}

func parseEndpoint(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "file" && (u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return nil, errors.New("want a token endpoint that is an https, http or file URL")
	}
	return u, nil
}
