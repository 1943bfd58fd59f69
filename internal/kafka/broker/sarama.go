package broker

import (
	"context"
	"fmt"
	"net"
	"sync"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// SaramaConfig returns a configuration for a sarama producer, with our dialer
// and a version that all brokers speak, and the addresses to start it from.
// The dialer works until the Cluster is closed.
//
// Unlike a Cluster, a sarama client names topics in Metadata requests, which
// makes a broker before 0.11 create them if it is set to.
func (c *Cluster) SaramaConfig(ctx context.Context) (*sarama.Config, []string, error) {
	m, err := c.askMetadata(ctx, []string{})
	if err != nil {
		return nil, nil, err
	}
	version, err := c.commonVersion(ctx, m)
	if err != nil {
		return nil, nil, err
	}
	config := c.producerConfig(func(addr string) (net.Conn, error) {
		w, err := c.dial(c.ctx, addr)
		if err != nil {
			return nil, err
		}
		if !w.versions.saramaVersion().IsAtLeast(version) {
			w.close()
			return nil, fmt.Errorf("broker %s is older than those that the producer started with; start it again", addr)
		}
		return w, nil
	})
	config.Version = version
	config.Net.ReadTimeout, config.Net.WriteTimeout = c.opts.Timeout, c.opts.Timeout
	config.Metadata.AllowAutoTopicCreation = false
	config.Producer.Return.Successes = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Net.MaxOpenRequests = 1 // keeps order across retries
	return config, c.known(), nil
}

// commonVersion returns the lowest version of the brokers that answer. sarama
// speaks one version to all, and during an upgrade a later one harms the rest.
func (c *Cluster) commonVersion(ctx context.Context, m opinion) (version sarama.KafkaVersion, err error) {
	var mu sync.Mutex
	version = sarama.MaxVersion
	lower := func(conn *Conn) error {
		mu.Lock()
		defer mu.Unlock()
		if theirs := conn.saramaVersion(); !theirs.IsAtLeast(version) {
			version = theirs
		}
		return nil
	}
	if err := c.lend(ctx, m.addr, 0, lower); err != nil {
		return version, err
	}
	var workers sync.WaitGroup
	for _, addr := range m.addrs() {
		workers.Go(func() {
			ctx, cancel := c.bound(ctx, checkPatience)
			defer cancel()
			_ = c.lend(ctx, addr, 0, lower) // the producer's dialer checks one that is down now
		})
	}
	workers.Wait()
	return version, nil
}

// saramaVersion goes no higher than 2.1, which has every codec and message
// format and is the oldest protocol that Kafka 4 accepts.
func (v Versions) saramaVersion() sarama.KafkaVersion {
	switch fetch, _ := v.Max(kmsg.Fetch.Int16()); {
	case fetch >= 10:
		return sarama.V2_1_0_0
	case fetch >= 6:
		return sarama.V1_0_0_0
	case fetch >= 4:
		return sarama.V0_11_0_0
	case fetch == 3:
		return sarama.V0_10_1_0
	case fetch == 2:
		return sarama.V0_10_0_0
	case fetch == 1:
		return sarama.V0_9_0_0
	}
	return sarama.V0_8_2_0
}

// producerConfig leaves TLS, SASL and version detection to dial.
func (c *Cluster) producerConfig(dial dialFunc) *sarama.Config {
	config := sarama.NewConfig()
	config.ClientID = c.opts.ClientID
	config.ApiVersionsRequest = false
	config.Net.Proxy.Enable = true
	config.Net.Proxy.Dialer = dial
	config.MetricRegistry = noMetrics{metrics.NewRegistry()}
	return config
}

type dialFunc func(addr string) (net.Conn, error)

func (f dialFunc) Dial(_, addr string) (net.Conn, error) { return f(addr) }

// noMetrics keeps sarama from making meters, the first of which would start a
// goroutine that never ends.
type noMetrics struct{ metrics.Registry }

func (r noMetrics) GetOrRegister(name string, metric any) any {
	switch metric.(type) {
	case func() metrics.Meter:
		return metrics.NilMeter{}
	case func() metrics.Histogram:
		return metrics.NilHistogram{}
	}
	return r.Registry.GetOrRegister(name, metric)
}
