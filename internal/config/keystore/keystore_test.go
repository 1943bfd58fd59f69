package keystore

import (
	"bytes"
	"crypto/tls"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The files come from testdata/make.sh.
const storeSecret, keySecret, pemSecret = "store-secret", "key-secret", "key-sécret"

func file(t testing.TB, names ...string) (all []byte) {
	t.Helper()
	for _, name := range names {
		data, err := os.ReadFile(filepath.Join("testdata", name))
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, data...)
	}
	return all
}

func TestIdentities(t *testing.T) {
	want, err := tls.X509KeyPair(file(t, "client.pem", "ca.pem"), file(t, "key.pem"))
	if err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct {
		files, password, keyPassword string
		err                          error
	}{
		{"key.pem client.pem ca.pem", "", "", nil},
		{"ca.pem client.pem key.pem", "", "", nil},
		{"key-aes.pem client.pem ca.pem", "", pemSecret, nil},
		{"key-3des.pem client.pem ca.pem", "", pemSecret, nil},
		{"key-traditional.pem client.pem ca.pem", "", pemSecret, nil},
		{"both.jks", storeSecret, keySecret, nil},
		{"both.p12", storeSecret, "", nil},
		{"openssl.p12", storeSecret, storeSecret, nil},
		{"java8.p12", storeSecret, "", nil},

		{"key-aes.pem client.pem", "", "", ErrKeyPassword},
		{"key-3des.pem client.pem", "", strings.Repeat("long", 20), ErrKeyPassword},
		{"key-traditional.pem client.pem", "", "wrong", ErrKeyPassword},
		{"both.jks", storeSecret, "", ErrKeyPassword},
		{"both.jks", "wrong", keySecret, ErrStorePassword},
		{"both.p12", "", "", ErrStorePassword},
		{"trust.jks", storeSecret, "", ErrNoKey},
		{"trust.p12", storeSecret, "", ErrNoKey},
		{"client.pem", "", "", ErrNoKey},
		{"key.pem", "", "", errNoCertificate},
		{"make.sh", "", "", errFormat},
	} {
		got, err := Identities(file(t, strings.Fields(tc.files)...), tc.password, tc.keyPassword)
		if !errors.Is(err, tc.err) {
			t.Errorf("%s: got %v, want %v", tc.files, err, tc.err)
		} else if err == nil && (len(got) != 1 || !bytes.Equal(bytes.Join(got[0].Certificate, nil), bytes.Join(want.Certificate, nil))) {
			t.Errorf("%s: not the client's chain", tc.files)
		}
	}
	if _, err := Identities(file(t, "dsa.jks"), storeSecret, ""); err == nil || !strings.Contains(err.Error(), "DSA") {
		t.Errorf("a DSA key: %v", err)
	}
	if _, err := Identities(file(t, "key-scrypt.pem", "client.pem"), "", pemSecret); err == nil || !strings.Contains(err.Error(), "openssl pkcs8") {
		t.Errorf("an unknown cipher: %v", err)
	}
}

func TestTrusted(t *testing.T) {
	for _, tc := range []struct {
		file, password, has string
		err                 error
	}{
		{"ca.pem", "", "authority", nil},
		{"trust.jks", storeSecret, "authority", nil},
		{"trust.jks", "", "authority", nil},
		{"trust.p12", storeSecret, "authority", nil},
		{"both.jks", storeSecret, "client", nil},
		{"both.p12", storeSecret, "authority", nil},
		{"trust.jks", "wrong", "", ErrStorePassword},
		{"trust.p12", "", "", ErrStorePassword},
		{"key.pem", "", "", errNoCertificate},
	} {
		certs, err := Trusted(file(t, tc.file), tc.password)
		names := ""
		for _, cert := range certs {
			names += cert.Subject.CommonName + " "
		}
		if !errors.Is(err, tc.err) || !strings.Contains(names, tc.has) {
			t.Errorf("%s with %q: got %s, %v; want %s, %v", tc.file, tc.password, names, err, tc.has, tc.err)
		}
	}
}

// A store that is being written must not pass for one with fewer entries.
func TestStoreThatIsCutShort(t *testing.T) {
	for _, name := range []string{"both.jks", "both.p12"} {
		data := file(t, name)
		for n := range data {
			if _, err := Trusted(data[:n], ""); err == nil {
				t.Fatalf("the first %d bytes of %s were taken", n, name)
			}
		}
	}
}

func FuzzStores(f *testing.F) {
	for _, names := range []string{"both.jks", "trust.p12", "java8.p12", "key-3des.pem client.pem", "key-traditional.pem client.pem"} {
		f.Add(file(f, strings.Fields(names)...))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		certs, trustErr := Trusted(data, storeSecret)
		pairs, keyErr := Identities(data, storeSecret, keySecret)
		if (trustErr == nil) != (len(certs) > 0) || (keyErr == nil) != (len(pairs) > 0) {
			t.Errorf("%d certificates with %v, %d keys with %v", len(certs), trustErr, len(pairs), keyErr)
		}
		if err := errors.Join(trustErr, keyErr); err != nil && strings.Contains(err.Error(), "-secret") && !bytes.Contains(data, []byte("-secret")) {
			t.Errorf("a password shows in %v", err)
		}
	})
}
