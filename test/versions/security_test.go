package versions

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

// newKeyFile writes a key and a self-signed certificate for 127.0.0.1 to a PEM file.
func newKeyFile(t *testing.T) string {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	rig.Check(t, err)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	template.Subject.CommonName = "zookeeper"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	rig.Check(t, err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	rig.Check(t, err)
	file := filepath.Join(t.TempDir(), "keys.pem")
	text := append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})...)
	rig.Check(t, os.WriteFile(file, text, 0o600))
	return filepath.ToSlash(file)
}

func testSecuredZooKeeper(t *testing.T, c *realcluster.Cluster, keys string) {
	const password, mistyped = "correct-horse", "wrong-horse"
	g := rig.NewGroup(t, c, c.NewTopic(t, 2))
	g.Fill(10)
	rig.Check(t, c.Znodes().Put("/consumers", "")) // open to the other tests' groups
	address := c.ZooKeeper.Servers[0].SecureAddr()
	pemText, err := os.ReadFile(keys)
	rig.Check(t, err)
	secrets := []string{password, mistyped, strings.Split(string(pemText), "\n")[1]}

	// join starts a member from a file, and checks at the end that it told no secret.
	join := func(overrides ...string) (*rig.Member, error) {
		file := filepath.Join(t.TempDir(), "consumer.properties")
		rig.Check(t, os.WriteFile(file, []byte(strings.Join(append([]string{
			"zookeeper.connect=" + address + c.Znodes().Path("/"),
			"zookeeper.session.timeout.ms=60000",
			"zookeeper.ssl.client.enable=true",
			"zookeeper.ssl.truststore.location=" + keys,
			"zookeeper.ssl.keystore.location=" + keys,
			"zookeeper.auth.digest=billing:" + password,
			"zookeeper.set.acl=true",
			"group.id=" + g.Name,
			"auto.offset.reset=smallest",
			"auto.commit.interval.ms=100",
		}, overrides...), "\n")), 0o600))
		cfg, err := connector.LoadConfig(file)
		rig.Check(t, err)
		m, err := g.Create(cfg)
		if err == nil {
			err = m.Subscribe(1)
		}
		t.Cleanup(func() {
			told := fmt.Sprintf("%+v %+v %+v %s", cfg, err, m.Errors(), m.Log())
			for _, secret := range secrets {
				if strings.Contains(told, secret) {
					t.Errorf("%q shows in %s", secret, told)
				}
			}
		})
		return m, err
	}

	a, err := join()
	rig.Check(t, err)
	g.WantEachOnce(a.Read())
	// The group, its four directories, one id, and the topic with two partitions in three of them.
	if n := wantProtected(t, c.Znodes(), path.Join("/consumers", g.Name)); n < 15 {
		t.Errorf("the group has only %d nodes", n)
	}

	// The certificate is an identity of its own, so these two come without it.
	plain := []string{"zookeeper.ssl.client.enable=false", "zookeeper.connect=" + c.Connect()}
	if _, err := join(append(plain, "zookeeper.auth.digest=billing:"+mistyped)...); !rig.Mentions(err, g.Name, "ACL") {
		t.Errorf("with a mistyped password: %v", err)
	}
	b, err := join(plain...)
	rig.Check(t, err)
	b.Read().AwaitShare(1)

	if _, err := join("zookeeper.ssl.truststore.location=" + newKeyFile(t)); !rig.Mentions(err, address, "certificate") {
		t.Errorf("with another server's certificate: %v", err)
	}
	if _, err := join("zookeeper.ssl.client.enable=false", "zookeeper.connection.timeout.ms=2000"); !rig.Mentions(err, address) {
		t.Errorf("without TLS: %v", err)
	}

	g.Fill(10)
	g.WantEachOnce(a, b)
	wantNoErrors(t, a.Leave(), b.Leave())
}

// wantProtected checks that all may read a tree and only its creator's identities
// may change it, and returns the number of its nodes.
func wantProtected(t *testing.T, nodes *realcluster.Znodes, root string) int {
	t.Helper()
	acl, _, err := nodes.Conn.GetACL(nodes.Path(root))
	rig.Check(t, err)
	want := []zk.ACL{
		{Perms: zk.PermAll, Scheme: "digest", ID: "billing:x"}, // the server hides the hash
		zk.WorldACL(zk.PermRead)[0],
		{Perms: zk.PermAll, Scheme: "x509", ID: "CN=zookeeper"},
	}
	slices.SortFunc(acl, func(a, b zk.ACL) int { return strings.Compare(a.Scheme, b.Scheme) })
	if !slices.Equal(acl, want) {
		t.Errorf("%s has the ACL %v", root, acl)
	}
	if _, err := nodes.Conn.Set(nodes.Path(root), nil, -1); !errors.Is(err, zk.ErrNoAuth) {
		t.Errorf("a write to %s without credentials returned %v", root, err)
	}
	children, err := nodes.Children(root)
	rig.Check(t, err)
	count := 1
	for _, child := range children {
		count += wantProtected(t, nodes, path.Join(root, child))
	}
	return count
}
