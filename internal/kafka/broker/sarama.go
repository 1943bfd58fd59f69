package broker

import (
	"context"
	"net"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// SaramaConfig returns a configuration for a sarama producer, with our dialer
// and a version that the brokers speak, and the addresses to start it from.
// The dialer works until the Cluster is closed.
//
// Unlike a Cluster, a sarama client names topics in Metadata requests, which
// makes a broker before 0.11 create them if it is set to.
func (c *Cluster) SaramaConfig(ctx context.Context) (*sarama.Config, []string, error) {
	conn, err := askAny(ctx, c, func(conn *Conn) (*Conn, error) {
		// A request proves that the connection is not left from before an upgrade.
		_, err := c.readMetadata(conn, []string{})
		return conn, err
	})
	if err != nil {
		return nil, nil, err
	}
	config := c.baseConfig(func(addr string) (net.Conn, error) {
		socket, _, err := c.Dial(c.ctx, addr)
		return socket, err
	})
	config.Version = conn.saramaVersion()
	config.Net.ReadTimeout, config.Net.WriteTimeout = c.opts.Timeout, c.opts.Timeout
	config.Metadata.AllowAutoTopicCreation = false
	config.Producer.Return.Successes = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Net.MaxOpenRequests = 1 // keeps order across retries
	return config, c.known(), nil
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

// baseConfig leaves TLS, SASL and version detection to dial.
func (c *Cluster) baseConfig(dial dialFunc) *sarama.Config {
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
