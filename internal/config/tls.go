package config

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/zkconsumer/zkconsumer/internal/config/keystore"
)

// maxFileSize is several times the size of a system's whole list of authorities.
const maxFileSize = 4 << 20

// tlsProperties are the same for brokers and for ZooKeeper. Their values are
// read when all are known, by loadTLS.
func tlsProperties(prefix string, in scope) []property {
	storeType := oneOf("JKS", "PKCS12", "PEM")
	rows := []property{
		{name: "truststore.type", set: storeType},
		{name: "truststore.location", set: literal},
		{name: "truststore.password", secret: true, set: anything},
		{name: "truststore.certificates", set: anything},
		{name: "keystore.type", set: storeType},
		{name: "keystore.location", set: literal},
		{name: "keystore.password", secret: true, set: anything},
		{name: "key.password", secret: true, set: anything},
		{name: "key.location", set: literal},
		{name: "keystore.certificate.chain", set: anything},
		{name: "keystore.key", secret: true, set: anything},
		{name: "enabled.protocols", set: literal},
		{name: "cipher.suites", set: literal},
		{name: "endpoint.identification.algorithm", def: "https", set: func(_ *draft, value string) error {
			if value != "" && !strings.EqualFold(value, "https") {
				return errors.New("want https, or nothing to skip the check of the host name")
			}
			return nil
		}},
	}
	for i := range rows {
		rows[i].name, rows[i].scope = prefix+rows[i].name, in
	}
	return rows
}

// tlsSource makes the TLS configuration of each connection from the files as
// they are then, so that a certificate that is replaced is picked up.
type tlsSource struct {
	prefix    string
	values    map[string]string // by the property's name without the prefix
	base      *tls.Config
	checkName bool
	good      atomic.Pointer[tlsKeys] // the last that could be read
	warned    atomic.Bool             // of files that cannot be read now
}

// tlsKeys is what the stores held at one time.
type tlsKeys struct {
	content    map[string]string // of each file, by its property
	roots      *x509.CertPool
	identities []tls.Certificate
}

// loadTLS reads the values under prefix. Problems with them are recorded under
// the property blame, if that is set.
func (r *resolver) loadTLS(prefix string, values map[string]string, blame string) *tlsSource {
	s := &tlsSource{prefix: prefix, values: map[string]string{}, base: &tls.Config{MinVersion: tls.VersionTLS12}}
	for key, value := range values {
		if name, ok := strings.CutPrefix(key, prefix); ok {
			s.values[name] = value
		}
	}
	key := func(name string) string { return cmp.Or(blame, prefix+name) }
	algorithm, given := s.values["endpoint.identification.algorithm"]
	if s.checkName = algorithm != "" || !given; !s.checkName {
		r.warn(Risky, key("endpoint.identification.algorithm"), "host names are not checked, so any holder of a trusted certificate can pose as the server")
	}
	if versions := list(s.values["enabled.protocols"]); len(versions) > 0 {
		switch v12, v13 := slices.Contains(versions, "TLSv1.2"), slices.Contains(versions, "TLSv1.3"); {
		case !v12 && !v13:
			r.warn(Ignored, key("enabled.protocols"), "ignored: only TLSv1.2 and TLSv1.3 are spoken")
		case !v12:
			s.base.MinVersion = tls.VersionTLS13
		case !v13:
			s.base.MaxVersion = tls.VersionTLS12
		}
	}
	if names := list(s.values["cipher.suites"]); len(names) > 0 {
		for _, suite := range slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()) {
			if slices.Contains(names, suite.Name) {
				s.base.CipherSuites = append(s.base.CipherSuites, suite.ID)
			}
		}
		if s.base.CipherSuites == nil {
			r.warn(Ignored, key("cipher.suites"), "ignored: Go has none of these suites, so its own are used")
		}
	}
	keys, problems := s.load()
	for _, p := range problems {
		r.fail(cmp.Or(blame, p.Key), "%s", p.Message)
	}
	s.good.Store(keys)
	return s
}

// configs returns the function that gives each connection its configuration.
func (s *tlsSource) configs(log *slog.Logger) func(host string) *tls.Config {
	if s == nil {
		return nil
	}
	return func(host string) *tls.Config {
		// A certificate and its key are seldom replaced in one step.
		keys, problems := s.load()
		if len(problems) == 0 {
			s.good.Store(keys)
			s.warned.Store(false)
		} else if keys = s.good.Load(); !s.warned.Swap(true) && log != nil {
			log.Warn("cannot read the TLS files again; going on with what they held before", "error", problems)
		}
		config := s.base.Clone()
		config.ServerName, config.Certificates = host, keys.identities
		// crypto/tls cannot be told how to check a name, only to check nothing.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			return verifyServer(state.PeerCertificates, keys.roots, host, s.checkName)
		}
		return config
	}
}

// load reads the files, and parses them if they have changed.
func (s *tlsSource) load() (keys *tlsKeys, problems PropertyErrors) {
	fail := func(name string, err error) {
		problems = append(problems, PropertyError{Key: s.prefix + name, Message: err.Error()})
	}
	keys = &tlsKeys{content: map[string]string{}}
	// read returns the content of a file or of its stand-in, and the name that gave it.
	read := func(file, inline string) (data []byte, name string) {
		path, text := s.values[file], s.values[inline]
		switch {
		case path != "" && text != "":
			fail(inline, fmt.Errorf("set either this or %s, not both", s.prefix+file))
		case text != "":
			return []byte(text), inline
		case path != "":
			data, err := readFile(path)
			if err == nil {
				keys.content[file] = string(data)
				return data, file
			}
			fail(file, new(property).refuse(path, err))
		}
		return nil, ""
	}
	trust, trustName := read("truststore.location", "truststore.certificates")
	before := len(problems)
	chain, chainName := read("keystore.location", "keystore.certificate.chain")
	private, privateName := read("key.location", "keystore.key")
	if last := s.good.Load(); last != nil && len(problems) == 0 && maps.Equal(last.content, keys.content) {
		return last, nil
	}

	var err error
	switch password := s.values["key.password"]; {
	case len(problems) > before:
	case chainName == "" && privateName != "":
		fail(privateName, fmt.Errorf("needs its certificate, in %skeystore.location or %[1]skeystore.certificate.chain", s.prefix))
	case privateName != "":
		if keys.identities, err = keystore.PEMIdentity(chain, private, password); err != nil {
			fail(privateName, s.advise(err, "keystore"))
		}
	case chainName != "":
		if keys.identities, err = keystore.Identities(chain, s.values["keystore.password"], password); err != nil {
			fail(chainName, s.advise(err, "keystore"))
		}
	}
	if trustName != "" {
		certs, err := keystore.Trusted(trust, s.values["truststore.password"])
		if err != nil {
			fail(trustName, s.advise(err, "truststore"))
		}
		keys.roots = x509.NewCertPool()
		for _, cert := range certs {
			keys.roots.AddCert(cert)
		}
	}
	return keys, problems
}

// advise adds the property that mends err.
func (s *tlsSource) advise(err error, store string) error {
	switch {
	case errors.Is(err, keystore.ErrStorePassword):
		return fmt.Errorf("%w; see %s%s.password", err, s.prefix, store)
	case errors.Is(err, keystore.ErrKeyPassword):
		return fmt.Errorf("%w; see %skey.password", err, s.prefix)
	case errors.Is(err, keystore.ErrNoKey):
		return fmt.Errorf("%w; put the key in the same file as the certificate, or set %skey.location", err, s.prefix)
	}
	return err
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the path
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("the file is larger than %d bytes", maxFileSize)
	}
	return data, err
}
