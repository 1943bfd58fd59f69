package config

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"strings"
)

// Hooks are what an application gives in code, because a file cannot hold it.
type Hooks struct {
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// TLS takes the place of the brokers' ssl.* properties.
	TLS *tls.Config
	// Token takes the place of a token endpoint.
	Token func(context.Context) (string, error)
}

var (
	brokerTLSProperties = tlsProperties("ssl.", always)
	zkTLSProperties     = tlsProperties("zookeeper.ssl.", zookeeperOnly)
)

var securityProperties = slices.Concat(
	[]property{
		{name: "security.protocol", def: "PLAINTEXT", set: upperCase(func(d *draft) *string { return &d.SecurityProtocol }, "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")},
	},
	saslProperties,
	brokerTLSProperties,
	[]property{
		{name: "zookeeper.auth.digest", scope: zookeeperOnly, secret: true, set: checkDigest},
		{name: "zookeeper.set.acl", scope: zookeeperOnly, def: "false", set: boolean(func(d *draft) *bool { return &d.zkSecureACL })},
		{name: "zookeeper.ssl.client.enable", scope: zookeeperOnly, def: "false", set: boolean(func(d *draft) *bool { return &d.zkTLSEnabled })},
	},
	zkTLSProperties,
)

func checkDigest(_ *draft, value string) error {
	if user, _, ok := strings.Cut(value, ":"); value != "" && (!ok || user == "") {
		return errors.New("want user:password")
	}
	return nil
}

func (s *Settings) usesTLS() bool  { return strings.HasSuffix(s.SecurityProtocol, "SSL") }
func (s *Settings) usesSASL() bool { return strings.HasPrefix(s.SecurityProtocol, "SASL") }

func (r *resolver) resolveSecurity() {
	if !r.refused["security.protocol"] {
		r.resolveBrokerSecurity()
	}
	if r.modern {
		return
	}
	if r.zkTLSEnabled {
		r.zkTLS = hide(r.loadTLS("zookeeper.ssl.", r.values, ""))
	} else {
		r.ignoreAll(zkTLSProperties, "ignored, and connections are not encrypted, unless zookeeper.ssl.client.enable=true")
	}
	digest := r.values["zookeeper.auth.digest"]
	r.zkDigest = hide(digest)
	if r.zkSecureACL && digest == "" && !r.refused["zookeeper.auth.digest"] {
		r.fail("zookeeper.set.acl", "needs zookeeper.auth.digest, the identity to which the nodes will belong")
	}
}

func (r *resolver) resolveBrokerSecurity() {
	switch own := r.hooks.TLS; {
	case own != nil && !r.usesTLS():
		r.fail("security.protocol", "must be SSL or SASL_SSL, because Config.TLS is set")
	case own != nil:
		r.ownTLS = hide(own.Clone())
		r.ignoreAll(brokerTLSProperties, "ignored, because Config.TLS is set")
	case r.usesTLS():
		r.brokerTLS = hide(r.loadTLS("ssl.", r.values, ""))
	default:
		r.ignoreAll(brokerTLSProperties, "ignored, and connections are not encrypted, unless security.protocol is SSL or SASL_SSL")
	}
	switch {
	case r.usesSASL():
		r.sasl = hide(r.resolveSASL())
	case r.hooks.Token != nil:
		r.fail("security.protocol", "must be SASL_SSL or SASL_PLAINTEXT, because Config.TokenSource is set")
	default:
		r.ignoreAll(saslProperties, "ignored unless security.protocol is SASL_SSL or SASL_PLAINTEXT")
	}
}

// ignoreAll warns of the given properties of a feature that is off.
func (r *resolver) ignoreAll(properties []property, message string) {
	for _, p := range properties {
		if r.has(p.name) && !r.refused[p.name] {
			r.warn(Ignored, p.name, "%s", message)
			delete(r.values, p.name)
		}
	}
}
