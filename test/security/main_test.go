package security

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
	"github.com/zkconsumer/zkconsumer/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

type tests = map[string]func(*testing.T, *realcluster.Cluster)

// Kerberos is spoken in three ways: bare in 0.9, after a handshake up to 0.11,
// and inside requests since.
func TestBrokers(t *testing.T) {
	t.Setenv("KUSER", user)
	t.Setenv("KPASS", "scram-secret")
	kdc := realcluster.NewKDC(t, brokerPrincipal, user, "other/localhost")
	old := func(v realcluster.Version) func(*testing.T, struct{}) {
		return func(t *testing.T, _ struct{}) {
			c := realcluster.New(t, withKerberos(t, kdc, realcluster.Options{Version: v}))
			rig.Together(t, c, kerberosTests(kdc))
			if log := c.Brokers[0].Log(); strings.Contains(log, "Processor got uncaught exception") {
				t.Error("a request broke the broker's network loop")
			}
		}
	}
	rig.Together(t, struct{}{}, map[string]func(*testing.T, struct{}){
		"0.9.0.1":  old(realcluster.Kafka09),
		"0.10.2.2": old(realcluster.Kafka010),
		"3.9.1": func(t *testing.T, _ struct{}) {
			issuer, trust := newIssuer(t), newTrust(t)
			opts := withKerberos(t, kdc, realcluster.Options{Version: realcluster.Kafka39})
			c := realcluster.New(t, issuer.guard(t, trust.guard(opts)))
			all := kerberosTests(kdc)
			maps.Copy(all, issuer.tests(trust))
			maps.Copy(all, trust.tests(issuer))
			rig.Together(t, c, all)
		},
	})
}

func writeFile(t *testing.T, lines ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	rig.Check(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600))
	return filepath.ToSlash(path)
}

// login is one way in: a listener, the lines of a file, and what code adds.
type login struct {
	listener string
	lines    []string
	hook     func(*connector.Config)
}

func (l login) with(lines ...string) login {
	l.lines = append(append([]string{}, l.lines...), lines...)
	return l
}

// underEach runs a test under both memberships.
func (l login) underEach(t *testing.T, c *realcluster.Cluster, test func(*testing.T, *rig.Group, *connector.Config)) {
	all := tests{}
	for membership, address := range map[string][]string{
		"zookeeper": {"zookeeper.connect=" + c.Connect(), "zookeeper.session.timeout.ms=30000", "broker.listener.name=" + l.listener},
		"kafka":     {"bootstrap.servers=" + c.Brokers[0].ListenerAddr(l.listener)},
	} {
		all[membership] = func(t *testing.T, c *realcluster.Cluster) {
			g := rig.NewGroup(t, c, c.NewTopic(t, 1))
			own := l.with(address...).with("group.membership="+membership, "group.id="+g.Name, "auto.offset.reset=earliest")
			cfg, err := connector.LoadConfig(writeFile(t, own.lines...))
			rig.Check(t, err)
			if l.hook != nil {
				l.hook(cfg)
			}
			test(t, g, cfg)
		}
	}
	rig.Together(t, c, all)
}

// wantNoSecret knows secrets by their common ending, and tokens by their start.
func wantNoSecret(t *testing.T, said string) {
	t.Helper()
	if strings.Contains(said, "-secret") || strings.Contains(said, "eyJ") {
		t.Errorf("a secret shows in %s", said)
	}
}

func start(t *testing.T, g *rig.Group, cfg *connector.Config) *rig.Member {
	t.Helper()
	g.Fill(5)
	m, err := g.Create(cfg)
	rig.Check(t, err)
	rig.Check(t, m.Subscribe(1))
	m.Read().AwaitDeliveries(5)
	return m
}

func (l login) works(t *testing.T, c *realcluster.Cluster) {
	l.underEach(t, c, func(t *testing.T, g *rig.Group, cfg *connector.Config) {
		m := start(t, g, cfg).Leave()
		wantNoSecret(t, fmt.Sprintf("%+v %v %s", cfg, m.Errors(), m.Log()))
	})
}

func (l login) refused(cause string) func(*testing.T, *realcluster.Cluster) {
	return func(t *testing.T, c *realcluster.Cluster) {
		l.underEach(t, c, func(t *testing.T, g *rig.Group, cfg *connector.Config) {
			m, err := g.Create(cfg)
			if !rig.Mentions(err, cause) {
				t.Errorf("Create returned %v, want %q", err, cause)
			}
			wantNoSecret(t, fmt.Sprintf("%+v %+v %s", cfg, err, m.Log()))
		})
	}
}
