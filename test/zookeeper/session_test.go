package zookeeper

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"go.uber.org/goleak"

	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// selfSigned writes a key and certificate for 127.0.0.1 to one PEM file, and
// returns a client configuration that trusts and presents that certificate.
func selfSigned(t *testing.T) (file string, client *tls.Config) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	template.Subject.CommonName = "zookeeper"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})...)
	file = filepath.Join(t.TempDir(), "zookeeper.pem")
	check(t, os.WriteFile(file, text, 0o600))
	pair, err := tls.X509KeyPair(text, text)
	check(t, err)
	client = &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool()}
	client.RootCAs.AppendCertsFromPEM(text)
	return file, client
}

func TestRealServer(t *testing.T) {
	t.Parallel()
	file, client := selfSigned(t)
	ensemble := realcluster.NewZooKeeper(t, realcluster.ZooKeeperOptions{
		Secure: true, Config: map[string]string{"ssl.keyStore.location": file, "ssl.trustStore.location": file},
	})
	server := ensemble.Servers[0]

	t.Run("calls", func(t *testing.T) { testCalls(t, server.Addr()) })

	t.Run("granted timeout", func(t *testing.T) {
		if s := open(t, zksession.Options{Connect: server.Addr(), SessionTimeout: time.Hour}); s.Timeout() != time.Minute {
			t.Fatalf("Timeout = %v, but the server's limit is a minute", s.Timeout())
		}
	})

	t.Run("TLS", func(t *testing.T) {
		check(t, open(t, zksession.Options{Connect: server.SecureAddr(), TLS: client}).EnsurePath(t.Context(), "/tls"))
		_, stranger := selfSigned(t)
		_, err := zksession.Dial(t.Context(), zksession.Options{Connect: server.SecureAddr(), TLS: stranger, ConnectTimeout: patience})
		wantText(t, err, server.SecureAddr(), "certificate")
	})

	t.Run("the childless guard keeps the ACL", func(t *testing.T) {
		ctx := t.Context()
		owner := open(t, zksession.Options{Connect: server.Addr(), Digest: "billing:secret", SecureACL: true})
		check(t, owner.Create(ctx, "/guarded", []byte("v"), zksession.Persistent))
		if guard, err := open(t, zksession.Options{Connect: server.Addr()}).ChildlessGuard(ctx, "/guarded"); guard != nil || err != nil {
			t.Fatalf("with the ACL hidden: %v, %v", guard, err)
		}
		operator := open(t, zksession.Options{Connect: server.Addr(), Digest: "billing:secret"})
		guard, err := operator.ChildlessGuard(ctx, "/guarded")
		check(t, err)
		_, err = operator.Multi(ctx, guard...)
		check(t, err)
		if err := open(t, zksession.Options{Connect: server.Addr()}).Create(ctx, "/guarded/a", nil, zksession.Ephemeral); !errors.Is(err, zksession.ErrNoAuth) {
			t.Fatalf("a stranger's create: %v", err)
		}
		check(t, owner.Create(ctx, "/guarded/a", nil, zksession.Ephemeral))
		if _, err := operator.Multi(ctx, guard...); !errors.Is(err, zksession.ErrNotEmpty) {
			t.Fatalf("with a child: %v", err)
		}
	})

	t.Run("digest, ACL and watches outlast a restart", func(t *testing.T) {
		ctx := t.Context()
		events := make(chan zksession.Event, 100)
		owner := open(t, zksession.Options{
			Connect: server.Addr(), Digest: "billing:secret", SecureACL: true, SessionTimeout: time.Minute,
			OnEvent: func(e zksession.Event) { events <- e },
		})
		check(t, owner.EnsurePath(ctx, "/secure/parent"))
		_, err := owner.Multi(ctx, zksession.CreateOp("/secure/e", []byte("v"), zksession.Ephemeral))
		check(t, err)
		other := open(t, zksession.Options{Connect: server.Addr(), Digest: "billing:wrong"})
		for _, path := range []string{"/secure", "/secure/parent", "/secure/e"} {
			acl, _, err := ensemble.Znodes().Conn.GetACL(path)
			if err != nil || len(acl) != 2 || acl[0].Scheme != "digest" || acl[1] != zk.WorldACL(zk.PermRead)[0] {
				t.Errorf("%s has %v, %v", path, acl, err)
			}
			if _, err := other.Multi(ctx, zksession.CheckOp(path, 0), zksession.SetOp(path, nil, zksession.AnyVersion)); !errors.Is(err, zksession.ErrNoAuth) || zksession.FailedOp(err) != 1 {
				t.Errorf("%s, with a wrong password: %v", path, err)
			}
		}
		other.Close()
		wantText(t, open(t, zksession.Options{Connect: server.Addr(), SecureACL: true}).Create(ctx, "/x", nil, zksession.Persistent), "authenticated session")

		_, _, err = owner.GetW(ctx, "/secure/e")
		check(t, err)
		check(t, server.Restart(ctx))
		if e := receive(t, events); e.Type != zksession.Reconnected {
			t.Fatal(e)
		}
		_, err = owner.Set(ctx, "/secure/e", nil, 0)
		check(t, err)
		if e := receive(t, events); e != (zksession.Event{Type: zksession.DataChanged, Path: "/secure/e"}) {
			t.Fatal(e)
		}
	})

	t.Run("restart with empty data", func(t *testing.T) {
		s := open(t, zksession.Options{Connect: server.Addr(), SessionTimeout: 5 * time.Second})
		check(t, s.Create(t.Context(), "/before", nil, zksession.Ephemeral))
		check(t, ensemble.RestartEmpty(t.Context()))
		if receive(t, s.Done()); !errors.Is(s.Err(), zksession.ErrExpired) {
			t.Fatal(s.Err())
		}
		check(t, open(t, zksession.Options{Connect: server.Addr()}).Create(t.Context(), "/before", nil, zksession.Ephemeral))
	})
}

func BenchmarkGetAll10000(b *testing.B) {
	ctx := context.Background()
	s, err := zksession.Dial(ctx, zksession.Options{Connect: realcluster.NewZooKeeper(b, realcluster.ZooKeeperOptions{}).Connect(), SessionTimeout: patience})
	check(b, err)
	defer s.Close()
	paths, ops := make([]string, 10000), make([]zksession.Op, 10000)
	for i := range paths {
		paths[i] = "/" + strconv.Itoa(i)
		ops[i] = zksession.CreateOp(paths[i], []byte("1234567"), zksession.Persistent)
	}
	check(b, s.Sequence(ctx, nil, ops))
	for b.Loop() {
		for _, node := range s.GetAll(ctx, paths) {
			check(b, node.Err)
		}
	}
}
