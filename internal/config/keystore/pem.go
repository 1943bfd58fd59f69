package keystore

import (
	"bytes"
	"crypto"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"

	"software.sslmate.com/src/go-pkcs12"
)

// pemMarker also finds the lines that a properties file has joined to their neighbours.
var pemMarker = regexp.MustCompile(`\s*(-----(?:BEGIN|END) [A-Z0-9 ]+-----)\s*`)

func pemBlocks(data []byte) (blocks []*pem.Block, err error) {
	if !pemMarker.Match(data) {
		return nil, errFormat
	}
	data = pemMarker.ReplaceAll(data, []byte("\n$1\n"))
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	return blocks, nil
}

func certificatesInPEM(data []byte) (certs []*x509.Certificate, err error) {
	blocks, err := pemBlocks(data)
	for _, block := range blocks {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			certs = append(certs, cert)
		}
	}
	return certs, err
}

// PEMIdentity joins a chain and a private key, which may be encrypted.
func PEMIdentity(chain, private []byte, password string) (pairs []tls.Certificate, err error) {
	defer guard(&err)
	blocks, err := pemBlocks(private)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(blocks, func(b *pem.Block) bool { return strings.HasSuffix(b.Type, "PRIVATE KEY") })
	if i < 0 {
		return nil, ErrNoKey
	}
	certs, err := certificatesInPEM(chain)
	if err != nil || len(certs) == 0 {
		return nil, errNoCertificate
	}
	key, err := privateKey(blocks[i], password, certs[0])
	if err != nil {
		return nil, err
	}
	return identity(key, certs)
}

func privateKey(block *pem.Block, password string, anyCert *x509.Certificate) (crypto.PrivateKey, error) {
	if block.Type == "ENCRYPTED PRIVATE KEY" {
		key, _, _, err := pkcs12.DecodeChain(asPKCS12(block.Bytes, anyCert, password), password)
		if err != nil && strings.Contains(err.Error(), "not supported") {
			return nil, fmt.Errorf("%w; encrypt the key anew with `openssl pkcs8 -topk8 -v2 aes-256-cbc`", err)
		} else if err != nil {
			return nil, ErrKeyPassword
		}
		return key, nil
	}
	der, unreadable := block.Bytes, errors.New("the private key is damaged, or is not an RSA, EC or Ed25519 key")
	if block.Headers["DEK-Info"] != "" {
		//nolint:staticcheck // The format is weak, but it is what `openssl genrsa -aes256` long wrote.
		der, _ = x509.DecryptPEMBlock(block, []byte(password))
		unreadable = ErrKeyPassword
	}
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key, nil
	}
	return nil, unreadable
}

// asPKCS12 wraps an encrypted PKCS #8 key in a store (RFC 7292), which holds
// keys in that very form. The PKCS12 library has the ciphers that Kafka's users
// choose, PBES2 with AES and PBE-SHA1-3DES, but offers them only for a whole
// store, with a certificate and a MAC.
func asPKCS12(encryptedKey []byte, cert *x509.Certificate, password string) []byte {
	type tagged struct {
		Type  asn1.ObjectIdentifier
		Value asn1.RawValue
	}
	wrap := func(der []byte, arcs ...int) tagged {
		return tagged{append([]int{1, 2, 840, 113549, 1}, arcs...), asn1.RawValue{Class: asn1.ClassContextSpecific, IsCompound: true, Bytes: der}}
	}
	data := func(der []byte) tagged { return wrap(encode(der), 7, 1) }
	keyBag := wrap(encryptedKey, 12, 10, 1, 2)
	certBag := wrap(encode(wrap(encode(cert.Raw), 9, 22, 1)), 12, 10, 1, 3)
	content := encode([]tagged{data(encode([]tagged{keyBag, certBag}))})

	// With no salt and one round, the MAC's key is the hash of a block of threes
	// and of the password, repeated to fill whole blocks (appendix B.2).
	text, _ := binary.Append(nil, binary.BigEndian, utf16.Encode([]rune(password+"\x00")))
	filled := (len(text) + sha256.BlockSize - 1) / sha256.BlockSize * sha256.BlockSize
	key := sha256.Sum256(append(bytes.Repeat([]byte{3}, sha256.BlockSize), bytes.Repeat(text, sha256.BlockSize)[:filled]...))
	mac := hmac.New(sha256.New, key[:])
	mac.Write(content)

	type digest struct {
		Algorithm pkix.AlgorithmIdentifier
		Sum       []byte
	}
	type macData struct {
		Digest digest
		Salt   []byte
	}
	oidSHA256 := asn1.ObjectIdentifier{2, 16, 840, 1, 101, 3, 4, 2, 1}
	return encode(struct {
		Version int
		Content tagged
		MAC     macData
	}{3, data(content), macData{Digest: digest{pkix.AlgorithmIdentifier{Algorithm: oidSHA256}, mac.Sum(nil)}}})
}

func encode[T any](value T) []byte {
	der, _ := asn1.Marshal(value) // fails only for types that are not used here
	return der
}
