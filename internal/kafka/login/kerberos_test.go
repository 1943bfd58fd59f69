package login

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"
)

func write(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func keysOf(t testing.TB, name string) string {
	keys := keytab.New()
	if err := keys.AddEntry(name, "EXAMPLE", "pw", time.Unix(1, 0), 1, etypeID.AES128_CTS_HMAC_SHA1_96); err != nil {
		t.Fatal(err)
	}
	data, err := keys.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// Red Hat's krb5.conf begins with includedir, and repeats sections there.
func TestConfigurationWithIncludes(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "realm.conf", "[libdefaults]\r\n default_realm = EXAMPLE\r\n[realms]\r\n EXAMPLE = {\r\n  kdc = kdc.example\r\n }\r\n")
	write(t, dir, "realm.conf.old", "[libdefaults]\n default_realm = OLD\n")
	conf, err := readConfig(write(t, t.TempDir(), "krb5.conf", "\ufeffincludedir "+dir+"\n[logging]\n[libdefaults]\n udp_preference_limit = 1\n[realms]\n# none\n"))
	if err != nil || conf.LibDefaults.DefaultRealm != "EXAMPLE" || conf.LibDefaults.UDPPreferenceLimit != 1 || len(conf.Realms) != 1 {
		t.Errorf("got %+v, %v", conf, err)
	}
	loop := filepath.Join(dir, "loop")
	if _, err := readConfig(write(t, dir, "loop", "include "+loop)); err == nil || !strings.Contains(err.Error(), "includes itself") {
		t.Errorf("a loop gave %v", err)
	}
}

func TestCheck(t *testing.T) {
	dir, own := t.TempDir(), keysOf(t, "al")
	conf := write(t, dir, "krb5.conf", "[libdefaults]\n default_realm = EXAMPLE\n")
	for content, want := range map[string]string{
		own: "", keysOf(t, "bo"): `no key for al@EXAMPLE, only for ["bo@EXAMPLE"]`, own[:len(own)-9]: "damaged", "": "damaged",
	} {
		err := (&Kerberos{Config: conf, Principal: "al", Keytab: write(t, dir, "keytab", content)}).Check()
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzFiles(f *testing.F) {
	f.Add(keysOf(f, "al"))
	f.Add("[libdefaults]\n default_realm = EXAMPLE\n[realms]\n EXAMPLE = {\n kdc = a\n }\n")
	f.Add("\x05\x04\x00\x00\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00\x01R\x00\x00\x00\x02al")
	f.Add("\x05\x04\x00\x00\x00\x00\x00\x01\x00\x00\x00\x01\x7f\xff\xff\xff")
	dir := f.TempDir()
	conf := write(f, dir, "krb5.conf", "[libdefaults]\n default_realm = EXAMPLE\n")
	f.Fuzz(func(t *testing.T, content string) {
		if strings.Contains(content, "include") {
			t.Skip("it would name other files")
		}
		file := write(t, dir, "file", content)
		_ = (&Kerberos{Config: file}).Check()
		if err := (&Kerberos{Config: conf, Principal: "al", Keytab: file}).Check(); err == nil && !strings.Contains(content, "al") {
			t.Error("a keytab without the principal was taken")
		}
		if cl, _, err := (&Kerberos{TicketCache: file}).fromCache(config.New()); (cl == nil) == (err == nil) {
			t.Errorf("got %v beside %v", cl, err)
		}
	})
}

func FuzzTicketCache(f *testing.F) {
	const name = "\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00\x01R\x00\x00\x00\x02al"
	entry := name + name + "\x00\x11" + strings.Repeat("\x00", 4+21)
	f.Add("\x05\x04\x00\x00" + name + entry + strings.Repeat("\x00", 16))
	f.Add("\x05\x04\x00\x00" + name + entry + "\x7f\xff\xff\xff") // that many addresses
	f.Fuzz(func(t *testing.T, content string) {
		owner, tickets, err := parseCache([]byte(content))
		if err == nil && (!strings.Contains(content, owner.realm) || len(tickets)*40 > len(content)) {
			t.Errorf("%d bytes gave %v and %d tickets", len(content), owner, len(tickets))
		}
	})
}
