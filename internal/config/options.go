package config

import (
	"log/slog"

	"github.com/zkconsumer/zkconsumer/internal/group/assign"
	"github.com/zkconsumer/zkconsumer/internal/kafka/broker"
	"github.com/zkconsumer/zkconsumer/internal/kafka/feed"
	"github.com/zkconsumer/zkconsumer/internal/zookeeper/zksession"
)

// ZooKeeper returns the options for a session. They hold secrets in the clear.
func (s *Settings) ZooKeeper(logger *slog.Logger) zksession.Options {
	return zksession.Options{
		Connect:        s.ZKConnect,
		SessionTimeout: s.ZKSessionTimeout,
		ConnectTimeout: s.ZKConnectTimeout,
		Digest:         s.zkDigest.get(),
		SecureACL:      s.zkSecureACL,
		Dial:           s.Dial,
		TLS:            s.zkTLS.get(),
		Logger:         logger,
	}
}

// Broker returns the options for a cluster. They hold secrets in the clear.
func (s *Settings) Broker(logger *slog.Logger) broker.Options {
	return broker.Options{
		ClientID:      s.ClientID,
		Timeout:       s.SocketTimeout,
		ReceiveBuffer: s.ReceiveBuffer,
		Version:       s.BrokerVersion,
		Dial:          s.Dial,
		TLS:           s.brokerTLS.get(),
		SASL:          broker.SASL{Mechanism: s.saslMechanism, User: s.saslUser, Password: s.saslPassword.get()},
		Logger:        logger,
	}
}

// Feed returns the options for the fetchers, without the callbacks.
func (s *Settings) Feed(logger *slog.Logger) feed.Options {
	return feed.Options{
		ClientID:      s.ClientID,
		Fetchers:      s.Fetchers,
		FetchSize:     s.FetchPartitionBytes,
		MinBytes:      s.FetchMinBytes,
		MaxWait:       s.FetchWait,
		SocketTimeout: s.SocketTimeout,
		LeaderBackoff: s.RefreshLeaderBackoff,
		Reset:         s.ResetTo,
		ReadCommitted: s.ReadCommitted,
		Logger:        logger,
	}
}

// Rule returns the settings that decide an assignment.
func (s *Settings) Rule() assign.Rule { return assign.Rule{Strategy: s.Strategy, Dialect: s.Dialect} }
