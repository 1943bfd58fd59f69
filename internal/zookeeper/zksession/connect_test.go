package zksession

import (
	"errors"
	"strings"
	"testing"
)

func TestParseConnect(t *testing.T) {
	for in, want := range map[string]string{
		"zk1":                          "zk1:2181",
		"zk1:1, zk2 ,zk3:3/a/b/":       "zk1:1,zk2:2181,zk3:3/a/b",
		"zk1:2181/":                    "zk1:2181",
		"zk1,":                         "zk1:2181",
		"[::1],[fe80::1%eth0]:5/kafka": "[::1]:2181,[fe80::1%eth0]:5/kafka",
	} {
		if got, err := ParseConnect(" " + in + "\t"); err != nil || got.String() != want {
			t.Errorf("ParseConnect(%q) = %q, %v; want %q", in, got, err, want)
		}
	}
	for in, want := range map[string]string{
		"":                      "names no host",
		"/kafka":                "names no host",
		"a:1/kafka,b:1/kafka":   "chroot once, after the last host",
		"a:1;b:1":               "commas, not semicolons",
		"a:1 b:1":               "separate hosts with commas",
		"zk://a:1":              `leave out "zk://"`,
		`"a:1"`:                 "quotes",
		"a:http":                "not a number",
		"a:70000":               "not a number",
		"a:":                    "not a number",
		":2181":                 "not host:port",
		"::1":                   "brackets",
		"a/kafka/../production": "relative part",
	} {
		if _, err := ParseConnect(in); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseConnect(%q): %v; want an error with %q", in, err, want)
		}
	}
}

func TestCheckPath(t *testing.T) {
	for _, path := range []string{"", "a", "/a/", "/a//b", "/a/.", "/../a", "/a\x00", "/a\x1b[0m", "/\xff"} {
		if err := CheckPath(path); !errors.Is(err, ErrInvalidPath) {
			t.Errorf("CheckPath(%q) = %v", path, err)
		}
	}
	for _, path := range []string{"/", "/a..b/.c", "/größe", "/a b"} {
		if err := CheckPath(path); err != nil {
			t.Errorf("CheckPath(%q) = %v", path, err)
		}
	}
}

func FuzzParseConnect(f *testing.F) {
	f.Add(" zk1, [::1]:2182/kafka/")
	f.Fuzz(func(t *testing.T, in string) {
		e, err := ParseConnect(in)
		if err != nil {
			return
		}
		if len(e.Hosts) == 0 || e.Chroot != "" && CheckPath(e.Chroot) != nil {
			t.Fatalf("ParseConnect(%q) = %#v", in, e)
		}
	})
}
