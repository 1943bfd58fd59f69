package realcluster

import (
	"context"
	_ "embed" // the KDC's main class
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
)

// Realm is the Kerberos realm of every KDC.
const Realm = "EXAMPLE.TEST"

const kerby = "kerby-2.1.0"

//go:embed java/Kdc.java
var kdcSource string

// KDC is a running Kerberos key distribution center, Apache Kerby.
type KDC struct {
	server
	ports      ports
	principals []string
}

// NewKDC starts a KDC that knows the principals, which are named without the
// Realm. It ends with the test.
func NewKDC(tb testing.TB, principals ...string) *KDC {
	tb.Helper()
	return own(tb, func() (*KDC, error) {
		k := &KDC{server: server{name: "KDC"}, principals: principals}
		if err := k.start(tb.Context()); err != nil {
			k.Close()
			return nil, err
		}
		return k, nil
	})
}

func kdcClasspath(ctx context.Context) (string, error) {
	libraries, err := jars(ctx, kerby)
	if err != nil {
		return "", err
	}
	classes, err := compile(ctx, kerby, libraries, map[string]string{"Kdc.java": kdcSource})
	return classes + string(os.PathListSeparator) + libraries, err
}

func (k *KDC) start(ctx context.Context) error {
	classpath, err := kdcClasspath(ctx)
	if err != nil {
		return err
	}
	if k.dir, err = tempDir("kdc"); err != nil {
		return err
	}
	port, err := k.ports.reserve()
	if err != nil {
		return err
	}
	// A preference limit of 1 means TCP alone.
	config := fmt.Sprintf("[libdefaults]\n default_realm = %s\n udp_preference_limit = 1\n dns_lookup_kdc = false\n"+
		"[realms]\n %[1]s = {\n  kdc = %s\n }\n", Realm, hostPort(port))
	if err := errors.Join(os.Mkdir(k.DataDir(), 0o750), os.WriteFile(k.Config(), []byte(config), 0o600)); err != nil {
		return err
	}
	if err := k.launch(JVM{}.command(classpath, "Kdc", append([]string{Realm, strconv.Itoa(port)}, k.principals...)...)); err != nil {
		return err
	}
	return k.awaitReady(ctx, func() error {
		_, err := os.Stat(filepath.Join(k.dir, "ready"))
		return err
	})
}

// Config is the path of a krb5.conf that leads to the KDC.
func (k *KDC) Config() string { return filepath.Join(k.dir, "krb5.conf") }

// Keytab is the path of a principal's keys.
func (k *KDC) Keytab(principal string) string { return k.file(principal, ".keytab") }

// TicketCache is the path of a principal's ticket, as kinit would leave it.
func (k *KDC) TicketCache(principal string) string { return k.file(principal, ".tickets") }

func (k *KDC) file(principal, extension string) string {
	return filepath.Join(k.dir, strconv.Itoa(slices.Index(k.principals, principal))+extension)
}

// LogTails returns the end of the log.
func (k *KDC) LogTails() string { return k.logTail() }

// Close kills the KDC and removes its files. It may be called twice.
func (k *KDC) Close() {
	k.Kill()
	k.ports.release()
	_ = os.RemoveAll(k.dir)
}
