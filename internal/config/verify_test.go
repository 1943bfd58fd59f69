package config

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"
	"time"
)

func TestNamesAreCheckedAsInJava(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	issue := func(template, issuer *x509.Certificate) *x509.Certificate {
		template.NotAfter = time.Now().Add(time.Hour)
		der, err := x509.CreateCertificate(rand.Reader, template, issuer, public, private)
		if err != nil {
			t.Fatal(err)
		}
		cert, err := x509.ParseCertificate(der)
		if err != nil {
			t.Fatal(err)
		}
		return cert
	}
	for _, tc := range []struct {
		common       string
		dns, limited []string
		host         string
		ok           bool
	}{
		{"Kafka.example", nil, nil, "kafka.EXAMPLE", true},
		{"*.example", nil, nil, "kafka.example", true},
		{"other", []string{"kafka-*.example"}, nil, "kafka-1.example", true},
		{"kafka.example", nil, []string{"example"}, "kafka.example", true},

		{"kafka.example", nil, nil, "other.example", false},
		{"kafka.example", []string{"other.example"}, nil, "kafka.example", false},
		{"*.example", nil, nil, "a.kafka.example", false},
		{"*", nil, nil, "kafka", false},
		{"k?fka*.example", nil, nil, "kafka.example", false},
		{"127.0.0.1", nil, nil, "127.0.0.1", false},
		{"", nil, nil, "", false},
		{"kafka.example", nil, []string{"other"}, "kafka.example", false},
	} {
		template := &x509.Certificate{Subject: pkix.Name{CommonName: "authority"}, IsCA: true, BasicConstraintsValid: true, PermittedDNSDomains: tc.limited}
		authority := issue(template, template)
		roots := x509.NewCertPool()
		roots.AddCert(authority)
		chain := []*x509.Certificate{issue(&x509.Certificate{Subject: pkix.Name{CommonName: tc.common}, DNSNames: tc.dns}, authority)}
		if err := verifyServer(chain, roots, tc.host, true); (err == nil) != tc.ok {
			t.Errorf("%+v: got %v", tc, err)
		}
		if verifyServer(chain, x509.NewCertPool(), tc.host, true) == nil {
			t.Errorf("%+v: taken without its authority", tc)
		}
	}
}
