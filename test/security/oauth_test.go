package security

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

// issuer is a token endpoint. A token's audience is the scope that was asked for.
type issuer struct {
	*httptest.Server
	key         *rsa.PrivateKey
	certificate string // a file
}

var encode = base64.RawURLEncoding.EncodeToString

func newIssuer(t *testing.T) *issuer {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	rig.Check(t, err)
	i := &issuer{key: key}
	i.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.PostFormValue("scope") == "outage" {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		if id, secret, _ := r.BasicAuth(); id != user || secret != "client-secret" || r.PostFormValue("grant_type") != "client_credentials" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error":"invalid_client","error_description":%q}`, secret)
			return
		}
		fmt.Fprintf(w, `{"access_token":%q,"expires_in":600}`, i.token(r.PostFormValue("scope")))
	}))
	t.Cleanup(i.Close)
	i.certificate = writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: i.Certificate().Raw})))
	return i
}

func (i *issuer) token(audience string) string {
	now := time.Now().Unix()
	signed := encode([]byte(`{"alg":"RS256","kid":"1"}`)) + "." + encode(fmt.Appendf(nil, `{"sub":%q,"aud":%q,"iat":%d,"exp":%d}`, user, audience, now, now+600))
	sum := sha256.Sum256([]byte(signed))
	signature, _ := rsa.SignPKCS1v15(nil, i.key, crypto.SHA256, sum[:]) // a broker refuses an empty one
	return signed + "." + encode(signature)
}

// guard adds two listeners that take the issuer's tokens. On BRIEF a login lasts 3 s.
func (i *issuer) guard(t *testing.T, opts realcluster.Options) realcluster.Options {
	keys := writeFile(t, fmt.Sprintf(`{"keys":[{"kty":"RSA","kid":"1","e":"AQAB","n":%q}]}`, encode(i.key.N.Bytes())))
	opts.Properties["sasl.oauthbearer.jwks.endpoint.url"] = "file:" + keys
	opts.Properties["sasl.oauthbearer.expected.audience"] = "kafka"
	opts.Properties["listener.name.brief.oauthbearer.connections.max.reauth.ms"] = "3000"
	for _, name := range []string{"oauth", "brief"} {
		opts.Listeners = append(opts.Listeners, realcluster.Listener{Name: strings.ToUpper(name), Protocol: "SASL_SSL", Host: "localhost"})
		prefix := "listener.name." + name
		opts.Properties[prefix+".sasl.enabled.mechanisms"] = "OAUTHBEARER"
		opts.Properties[prefix+".oauthbearer.sasl.jaas.config"] = bearerModule + ";"
		opts.Properties[prefix+".oauthbearer.sasl.server.callback.handler.class"] = "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler"
	}
	return opts
}

const bearerModule = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required"

func tokens(source func() (string, error)) func(*connector.Config) {
	return func(cfg *connector.Config) {
		cfg.TokenSource = func(context.Context) (string, error) { return source() }
	}
}

func (i *issuer) tests(trust trust) tests {
	base := login{listener: "OAUTH"}.with("security.protocol=SASL_SSL", "sasl.mechanism=OAUTHBEARER").with(trust.lines()...)
	client := func(secret, scope string) login {
		return base.with("sasl.oauthbearer.token.endpoint.url="+i.URL,
			fmt.Sprintf("sasl.jaas.config=%s clientId=%s clientSecret=%q scope=%s ssl.truststore.location=%q;", bearerModule, user, secret, scope, i.certificate))
	}
	failing := base
	failing.hook = tokens(func() (string, error) { return "", errors.New("no cloud credentials") })
	return tests{
		"client credentials": client("client-secret", "kafka").works,
		"wrong password":     client("wrong-secret", "kafka").refused("invalid_client"),
		"wrong audience":     client("client-secret", "other").refused("refused the token"),
		"untrusted endpoint": client("client-secret", "kafka").with("sasl.jaas.config=" + bearerModule + " clientId=a clientSecret=b;").refused("certificate"),
		"endpoint down":      client("client-secret", "outage").refused("status 503"),
		"failing source":     failing.refused("no cloud credentials"),
		"token in a file": func(t *testing.T, c *realcluster.Cluster) {
			base.with("sasl.oauthbearer.token.endpoint.url=file:"+writeFile(t, i.token("kafka"), "")).works(t, c)
		},
		"login renewed": func(t *testing.T, c *realcluster.Cluster) {
			brief := base
			brief.listener = "BRIEF"
			brief.underEach(t, c, i.testRenewal)
		},
	}
}

// testRenewal wants logins to go on while no new connection is made.
func (i *issuer) testRenewal(t *testing.T, g *rig.Group, cfg *connector.Config) {
	var renewals atomic.Int32
	tokens(func() (string, error) {
		renewals.Add(1)
		return i.token("kafka"), nil
	})(cfg)
	cfg.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		renewals.Add(-1)
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	m := start(t, g, cfg)
	rig.Await(t, func() error { return rig.Unless(renewals.Load() >= 3, "%d renewals", renewals.Load()) })
	g.Fill(5)
	m.AwaitDeliveries(10)
	m.Leave()
}
