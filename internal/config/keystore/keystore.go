// Package keystore reads certificates and private keys from PEM text and from
// Java's JKS and PKCS12 stores. It tells the format from the content, and no
// error quotes a password or a key.
package keystore

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	jks "github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"
)

var (
	// ErrStorePassword means that the password of a JKS or PKCS12 store is wrong.
	ErrStorePassword = errors.New("the store's password is wrong or missing, or the store is damaged")
	// ErrKeyPassword means that a private key cannot be decrypted with its password.
	ErrKeyPassword = errors.New("the key's password is wrong or missing")
	// ErrNoKey means that there are only certificates.
	ErrNoKey = errors.New("holds no private key")

	errNoCertificate = errors.New("holds no valid certificate")
	errFormat        = errors.New("is not PEM text, nor a JKS or PKCS12 store")
)

func isJKS(data []byte) bool { return bytes.HasPrefix(data, []byte{0xfe, 0xed, 0xfe, 0xed}) }

// isPKCS12 looks for an ASN.1 sequence that begins with the version, 3.
func isPKCS12(data []byte) bool {
	return len(data) > 10 && data[0] == 0x30 && data[1] >= 0x80 && bytes.Contains(data[2:10], []byte{2, 1, 3})
}

// Trusted returns the certificates of a trust store. As in Java, a JKS store
// opens without its password, and the certificate of a private key counts too.
func Trusted(data []byte, password string) (certs []*x509.Certificate, err error) {
	defer guard(&err)
	switch {
	case isJKS(data):
		certs, err = trustedInJKS(data, password)
	case isPKCS12(data):
		if certs, err = pkcs12.DecodeTrustStore(data, password); err != nil {
			if _, all, withKey := decodePKCS12(data, password); withKey == nil {
				return all, nil
			}
			return nil, fromPKCS12(err)
		}
	default:
		certs, err = certificatesInPEM(data)
	}
	if err == nil && len(certs) == 0 {
		err = errNoCertificate
	}
	return certs, err
}

// Identities returns each private key of a key store with its chain. A
// keyPassword that is empty defaults to the store's.
func Identities(data []byte, password, keyPassword string) (pairs []tls.Certificate, err error) {
	defer guard(&err)
	if keyPassword == "" {
		keyPassword = password
	}
	switch {
	case isJKS(data):
		return identitiesInJKS(data, password, keyPassword)
	case isPKCS12(data):
		key, certs, err := decodePKCS12(data, password)
		if err != nil {
			if _, onlyTrusted := pkcs12.DecodeTrustStore(data, password); onlyTrusted == nil {
				return nil, ErrNoKey
			}
			return nil, fromPKCS12(err)
		}
		return identity(key, certs)
	}
	return PEMIdentity(data, data, keyPassword)
}

// guard keeps a library's panic on a damaged file from the application.
func guard(err *error) {
	if recover() != nil {
		*err = errors.New("is damaged")
	}
}

func decodePKCS12(data []byte, password string) (crypto.PrivateKey, []*x509.Certificate, error) {
	key, first, rest, err := pkcs12.DecodeChain(data, password)
	return key, append([]*x509.Certificate{first}, rest...), err
}

func fromPKCS12(err error) error {
	if errors.Is(err, pkcs12.ErrIncorrectPassword) {
		return ErrStorePassword
	}
	return fmt.Errorf("cannot be read: %w", err)
}

// identity finds the certificate of key and those of its issuers. A store may
// hold them in any order, among others.
func identity(key crypto.PrivateKey, certs []*x509.Certificate) ([]tls.Certificate, error) {
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, errors.New("holds a private key that cannot sign")
	}
	i := slices.IndexFunc(certs, func(c *x509.Certificate) bool {
		public, ok := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return ok && public.Equal(signer.Public())
	})
	if i < 0 {
		return nil, errors.New("the private key does not match the certificate")
	}
	pair := tls.Certificate{PrivateKey: key, Leaf: certs[i]}
	for rest := slices.Clone(certs); i >= 0; {
		last := rest[i]
		pair.Certificate = append(pair.Certificate, last.Raw)
		rest = slices.DeleteFunc(rest, last.Equal)
		i = slices.IndexFunc(rest, func(c *x509.Certificate) bool { return c.Subject.String() == last.Issuer.String() })
	}
	return []tls.Certificate{pair}, nil
}

// jksPassword gives the library one byte for each character, as it expects.
func jksPassword(password string) []byte {
	var latin1 []byte
	for _, c := range password {
		if c > unicode.MaxLatin1 {
			return []byte(password)
		}
		latin1 = append(latin1, byte(c))
	}
	return latin1
}

func openJKS(data []byte, password string) (jks.KeyStore, error) {
	store := jks.New(jks.WithOrderedAliases(), jks.WithCaseExactAliases())
	switch err := store.Load(bytes.NewReader(data), jksPassword(password)); {
	case err == nil:
	case !strings.Contains(err.Error(), "invalid digest"):
		return store, errors.New("is a damaged JKS store")
	case password != "": // it serves only to check the digest, after all entries have been read
		return store, ErrStorePassword
	}
	return store, nil
}

func trustedInJKS(data []byte, password string) (certs []*x509.Certificate, err error) {
	store, err := openJKS(data, password)
	if err != nil {
		return nil, err
	}
	for _, alias := range store.Aliases() {
		var der []byte
		if entry, err := store.GetTrustedCertificateEntry(alias); err == nil {
			der = entry.Certificate.Content
		} else if chain, _ := store.GetPrivateKeyEntryCertificateChain(alias); len(chain) > 0 {
			der = chain[0].Content
		}
		// One odd authority among a system's hundreds must not spoil the rest.
		if cert, err := x509.ParseCertificate(der); err == nil {
			certs = append(certs, cert)
		}
	}
	return certs, nil
}

func identitiesInJKS(data []byte, password, keyPassword string) (pairs []tls.Certificate, err error) {
	store, err := openJKS(data, password)
	if err != nil {
		return nil, err
	}
	for _, alias := range slices.DeleteFunc(store.Aliases(), store.IsTrustedCertificateEntry) {
		entry, err := store.GetPrivateKeyEntry(alias, jksPassword(keyPassword))
		if err != nil {
			return nil, ErrKeyPassword
		}
		key, err := x509.ParsePKCS8PrivateKey(entry.PrivateKey)
		if err != nil {
			return nil, fmt.Errorf("the key %q is not an RSA, EC or Ed25519 key (old keytools made DSA keys unless given -keyalg)", alias)
		}
		var certs []*x509.Certificate
		for _, c := range entry.CertificateChain {
			cert, err := x509.ParseCertificate(c.Content)
			if err != nil {
				return nil, fmt.Errorf("the chain of %q: %w", alias, err)
			}
			certs = append(certs, cert)
		}
		pair, err := identity(key, certs)
		if err != nil {
			return nil, err
		}
		pairs = append(pairs, pair...)
	}
	if len(pairs) == 0 {
		return nil, ErrNoKey
	}
	return pairs, nil
}
