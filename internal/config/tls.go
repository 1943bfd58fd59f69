package config

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
)

// maxPEMSize is several times the size of a system's whole list of authorities.
const maxPEMSize = 4 << 20

// tlsFiles are the TLS properties of brokers or of ZooKeeper.
type tlsFiles struct {
	trustType, trustPath, trustPEM string
	keyType, keystorePath, keyPath string
	chainPEM, keyPEM               string
	verifyName                     bool
}

func tlsProperties(prefix string, in scope, files func(*draft) *tlsFiles) []property {
	storeTypes := []string{"PEM", "JKS", "PKCS12"}
	return []property{
		{name: prefix + "truststore.type", scope: in, def: "PEM", set: upperCase(func(d *draft) *string { return &files(d).trustType }, storeTypes...)},
		{name: prefix + "truststore.location", scope: in, set: text(func(d *draft) *string { return &files(d).trustPath })},
		{name: prefix + "truststore.certificates", scope: in, set: verbatim(func(d *draft) *string { return &files(d).trustPEM })},
		{name: prefix + "keystore.type", scope: in, def: "PEM", set: upperCase(func(d *draft) *string { return &files(d).keyType }, storeTypes...)},
		{name: prefix + "keystore.location", scope: in, set: text(func(d *draft) *string { return &files(d).keystorePath })},
		{name: prefix + "key.location", scope: in, set: text(func(d *draft) *string { return &files(d).keyPath })},
		{name: prefix + "keystore.certificate.chain", scope: in, set: verbatim(func(d *draft) *string { return &files(d).chainPEM })},
		{name: prefix + "keystore.key", scope: in, secret: true, set: verbatim(func(d *draft) *string { return &files(d).keyPEM })},
		{name: prefix + "endpoint.identification.algorithm", scope: in, def: "https", set: func(d *draft, value string) error {
			if value != "" && !strings.EqualFold(value, "https") {
				return errors.New("want https, or nothing to skip the check of the host name")
			}
			files(d).verifyName = value != ""
			return nil
		}},
	}
}

const (
	convertTruststore = "convert it with `keytool -list -rfc -keystore STORE > ca.pem`"
	convertKeystore   = "convert it with `keytool -importkeystore -srckeystore STORE -destkeystore client.p12 -deststoretype PKCS12`" +
		" and `openssl pkcs12 -in client.p12 -nodes -out client.pem`"
)

func (r *resolver) loadTLS(prefix string, f tlsFiles) *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS12}

	if f.trustType != "PEM" && f.trustPath != "" {
		r.fail(prefix+"truststore.type", "only PEM is supported; %s", convertTruststore)
	} else if data, key := r.readPEM(prefix+"truststore.location", prefix+"truststore.certificates", convertTruststore); data != nil {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(data) {
			r.fail(key, "holds no valid certificate")
		}
	}

	if f.keyType != "PEM" && f.keystorePath != "" {
		r.fail(prefix+"keystore.type", "only PEM is supported; %s", convertKeystore)
	} else {
		config.Certificates = r.loadKeyPair(prefix)
	}

	if !f.verifyName {
		r.warn(Risky, prefix+"endpoint.identification.algorithm", "host names are not checked, so any holder of a trusted certificate can pose as the server")
		// crypto/tls can skip the name only by skipping everything.
		config.InsecureSkipVerify = true
		config.VerifyConnection = verifyChain(config.RootCAs)
	}
	return config
}

func (r *resolver) loadKeyPair(prefix string) []tls.Certificate {
	before := len(r.problems)
	chain, chainKey := r.readPEM(prefix+"keystore.location", prefix+"keystore.certificate.chain", convertKeystore)
	private, privateKey := r.readPEM(prefix+"key.location", prefix+"keystore.key", convertKeystore)
	if len(r.problems) > before || (chain == nil && private == nil) {
		return nil
	}
	if private == nil {
		private, privateKey = chain, chainKey
	}
	switch {
	case chain == nil:
		r.fail(privateKey, "needs its certificate, in %skeystore.location or %[1]skeystore.certificate.chain", prefix)
	case bytes.Contains(private, []byte("ENCRYPTED PRIVATE KEY")), bytes.Contains(private, []byte(",ENCRYPTED")):
		r.fail(privateKey, "encrypted keys are not supported; decrypt it with `openssl pkey -in ENCRYPTED -out key.pem`")
	case !bytes.Contains(private, []byte("PRIVATE KEY-----")):
		r.fail(privateKey, "holds no private key; put the key in the same file as the certificate, or set %skey.location", prefix)
	default:
		pair, err := tls.X509KeyPair(chain, private)
		if err == nil {
			return []tls.Certificate{pair}
		}
		r.fail(chainKey, "%v", err)
	}
	return nil
}

// pemMarker finds the lines that a properties file has joined to their neighbours.
var pemMarker = regexp.MustCompile(`\s*(-----(?:BEGIN|END) [A-Z0-9 ]+-----)\s*`)

// readPEM returns the PEM text from a file or from a property, and the key that
// gave it. It returns nil if neither is set, or after recording a problem.
func (r *resolver) readPEM(pathKey, inlineKey, conversion string) (data []byte, key string) {
	path, inline := r.values[pathKey], r.values[inlineKey]
	switch {
	case path != "" && inline != "":
		r.fail(inlineKey, "set either this or %s, not both", pathKey)
		return nil, ""
	case inline != "":
		return pemMarker.ReplaceAll([]byte(inline), []byte("\n$1\n")), inlineKey
	case path == "":
		return nil, ""
	}
	data, err := readFile(path)
	switch {
	case err != nil:
		r.fail(pathKey, "%v", byName[pathKey].refuse(path, err))
	case !pemMarker.Match(data):
		r.fail(pathKey, "%s is not a PEM file; if it is a JKS or PKCS12 store, %s", path, conversion)
	default:
		return bytes.TrimPrefix(data, []byte("\ufeff")), pathKey
	}
	return nil, ""
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the path
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxPEMSize+1))
	if len(data) > maxPEMSize {
		return nil, fmt.Errorf("the file is larger than %d bytes", maxPEMSize)
	}
	return data, err
}

// verifyChain checks all that crypto/tls would, except the host name.
func verifyChain(roots *x509.CertPool) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		certs := state.PeerCertificates // never empty on a client
		opts := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
		for _, cert := range certs[1:] {
			opts.Intermediates.AddCert(cert)
		}
		if _, err := certs[0].Verify(opts); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: certs, Err: err}
		}
		return nil
	}
}
