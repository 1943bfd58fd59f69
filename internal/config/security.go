package config

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

var securityProperties = slices.Concat(
	[]property{
		{name: "security.protocol", def: "PLAINTEXT", set: upperCase(func(d *draft) *string { return &d.SecurityProtocol }, "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")},
		{name: "sasl.mechanism", set: upperCase(func(d *draft) *string { return &d.saslMechanism }, "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")},
		{name: "sasl.username", set: text(func(d *draft) *string { return &d.saslUser })},
		{name: "sasl.password", secret: true, set: verbatim(func(d *draft) *string { return &d.password })},
		{name: "sasl.jaas.config", secret: true, set: setJAAS},
	},
	tlsProperties("ssl.", always, func(d *draft) *tlsFiles { return &d.brokerPEM }),
	[]property{
		{name: "zookeeper.auth.digest", scope: zookeeperOnly, secret: true, set: setDigest},
		{name: "zookeeper.set.acl", scope: zookeeperOnly, def: "false", set: boolean(func(d *draft) *bool { return &d.zkSecureACL })},
		{name: "zookeeper.ssl.client.enable", scope: zookeeperOnly, def: "false", set: boolean(func(d *draft) *bool { return &d.zkTLSEnabled })},
	},
	tlsProperties("zookeeper.ssl.", zookeeperOnly, func(d *draft) *tlsFiles { return &d.zkPEM }),
)

func setDigest(d *draft, value string) error {
	if user, _, ok := strings.Cut(value, ":"); value != "" && (!ok || user == "") {
		return errors.New("want user:password")
	}
	d.digest = value
	return nil
}

func setJAAS(d *draft, value string) error {
	d.jaas = value
	if value == "" {
		return nil
	}
	_, _, err := parseJAAS(value)
	return err
}

const jaasOptionPattern = `([\w.]+)\s*=\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s;"']+)`

var (
	jaasEntry  = regexp.MustCompile(`^([\w.]+)\s+(?i:required|requisite|sufficient|optional)((?:\s*` + jaasOptionPattern + `)*)\s*;?$`)
	jaasOption = regexp.MustCompile(jaasOptionPattern)
	jaasEscape = regexp.MustCompile(`\\(.)`)
)

// parseJAAS takes the credentials from one login module's entry.
func parseJAAS(config string) (user, password string, err error) {
	entry := jaasEntry.FindStringSubmatch(config)
	if entry == nil {
		return "", "", errors.New(`want MODULE required username="..." password="..."; with a \ at the end of each continued line`)
	}
	if !strings.HasSuffix(entry[1], "PlainLoginModule") && !strings.HasSuffix(entry[1], "ScramLoginModule") {
		return "", "", errors.New("only PlainLoginModule and ScramLoginModule are supported")
	}
	for _, option := range jaasOption.FindAllStringSubmatch(entry[2], -1) {
		value := option[2]
		if value[0] == '"' || value[0] == '\'' {
			value = jaasEscape.ReplaceAllString(value[1:len(value)-1], "$1")
		}
		switch option[1] {
		case "username":
			user = value
		case "password":
			password = value
		case "tokenauth":
			if strings.EqualFold(value, "true") {
				return "", "", errors.New("delegation tokens are not supported")
			}
		}
	}
	if user == "" || password == "" {
		return "", "", errors.New("want both a username and a password option")
	}
	return user, password, nil
}

func (s *Settings) usesTLS() bool  { return strings.HasSuffix(s.SecurityProtocol, "SSL") }
func (s *Settings) usesSASL() bool { return strings.HasPrefix(s.SecurityProtocol, "SASL") }

func (r *resolver) resolveSecurity() {
	if r.usesTLS() {
		r.brokerTLS = hide(r.loadTLS("ssl.", r.brokerPEM))
	} else if !r.refused["security.protocol"] {
		r.ignoreAll("ssl.", "ignored, and connections are not encrypted, unless security.protocol is SSL or SASL_SSL")
	}
	if r.usesSASL() {
		r.resolveSASL()
	} else if !r.refused["security.protocol"] {
		r.saslMechanism, r.saslUser = "", ""
		r.ignoreAll("sasl.", "ignored unless security.protocol is SASL_SSL or SASL_PLAINTEXT")
	}
	if r.modern {
		return
	}
	if r.zkTLSEnabled {
		r.zkTLS = hide(r.loadTLS("zookeeper.ssl.", r.zkPEM))
	} else {
		r.ignoreAll("zookeeper.ssl.", "ignored, and connections are not encrypted, unless zookeeper.ssl.client.enable=true")
	}
	r.zkDigest = hide(r.digest)
	r.warnUnexpanded("zookeeper.auth.digest")
	if r.zkSecureACL && r.digest == "" && !r.refused["zookeeper.auth.digest"] {
		r.fail("zookeeper.set.acl", "needs zookeeper.auth.digest, the identity to which the nodes will belong")
	}
}

func (r *resolver) resolveSASL() {
	if r.saslMechanism == "" {
		r.fail("sasl.mechanism", "required with %s: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512 (Kerberos is not supported)", r.SecurityProtocol)
	}
	if r.saslMechanism == "PLAIN" && !r.usesTLS() {
		r.warn(Risky, "sasl.mechanism", "PLAIN sends the password unencrypted over SASL_PLAINTEXT; use SASL_SSL")
	}
	r.warnUnexpanded("sasl.password")
	r.warnUnexpanded("sasl.jaas.config")
	switch {
	case r.refused["sasl.jaas.config"]:
	case r.jaas != "" && (r.saslUser != "" || r.password != ""):
		r.fail("sasl.jaas.config", "set either this or sasl.username and sasl.password, not both")
	case r.jaas != "":
		r.saslUser, r.password, _ = parseJAAS(r.jaas) // setJAAS has checked it
	case r.saslUser == "":
		r.fail("sasl.username", "required with %s, with sasl.password, unless sasl.jaas.config is set", r.SecurityProtocol)
	case r.password == "":
		r.fail("sasl.password", "required with sasl.username")
	}
	r.saslPassword = hide(r.password)
}

func (r *resolver) warnUnexpanded(key string) {
	if strings.Contains(r.raw(key), "${") {
		r.warn(Risky, key, "taken literally; ${...} is not expanded")
	}
}

// ignoreAll warns of the given properties of a feature that is off.
func (r *resolver) ignoreAll(prefix, message string) {
	for _, p := range securityProperties {
		if strings.HasPrefix(p.name, prefix) && r.has(p.name) && !r.refused[p.name] && p.name != "zookeeper.ssl.client.enable" {
			r.warn(Ignored, p.name, "%s", message)
			delete(r.values, p.name)
		}
	}
}
