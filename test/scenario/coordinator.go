package scenario

import (
	"slices"
	"testing"

	"github.com/zkconsumer/zkconsumer/connector"
	"github.com/zkconsumer/zkconsumer/internal/fake/faultproxy"
	"github.com/zkconsumer/zkconsumer/internal/group/kafkamember"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/test/realcluster"
)

func (s Servers) coordinatorConfig(t *testing.T, group string) (*connector.Config, link) {
	cfg, clientID := s.kafkaConfig(t, group), realcluster.Name(t)
	must(t, cfg.Set("client.id", clientID))
	l := coordinatorLink{addrs: s.Addrs(), group: group}
	for _, b := range s.Brokers {
		proxy := faultproxy.New(t, b.Switch.Target())
		b.Switch.Divert(clientID, proxy.Addr())
		l.proxies = append(l.proxies, proxy)
	}
	return cfg, l
}

// coordinatorLink carries all of a member's requests but its fetches.
type coordinatorLink struct {
	proxies []*faultproxy.Proxy
	addrs   []string
	group   string
}

func (l coordinatorLink) each(change func(*faultproxy.Proxy)) {
	for _, proxy := range l.proxies {
		change(proxy)
	}
}

func (l coordinatorLink) cut() { l.each((*faultproxy.Proxy).BlackHole) }

func (l coordinatorLink) restore() {
	l.each((*faultproxy.Proxy).Cut)
	l.each((*faultproxy.Proxy).Restore)
}

func (l coordinatorLink) expire(t *testing.T, memberID string) {
	l.each((*faultproxy.Proxy).Cut)
	defer l.restore()
	brokers := broker.NewCluster(broker.Options{}, broker.Seeds(l.addrs...))
	defer brokers.Close()
	Eventually(t, "the session to expire", func() bool {
		group, err := kafkamember.Describe(t.Context(), brokers, l.group)
		return err == nil && !slices.ContainsFunc(group.Members, func(m kafkamember.MemberDescription) bool { return m.ID == memberID })
	})
}
