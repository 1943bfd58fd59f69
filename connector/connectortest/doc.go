// Package connectortest runs ZooKeeper and Kafka brokers inside a test, with no
// Java and no Docker. They speak the real protocols on loopback, so the code
// under test uses the connector just as it does in production.
//
//	func TestBilling(t *testing.T) {
//		cluster := connectortest.New(t)
//		cluster.CreateTopic("orders", 4)
//		cluster.Produce("orders", 0, "first", "second")
//
//		cfg := cluster.Config("billing")
//		go runBilling(t.Context(), cfg)
//
//		cluster.WaitCommitted("billing", "orders")
//		cluster.ExpireSession(cfg)
//		...
//	}
//
// [Cluster.KafkaConfig] is for a group under Kafka's coordinator,
// [Cluster.Switch] takes a running group there, and [Cluster.Attach] points a
// file of your own at the cluster. With [InMemory], timeouts take no real time.
//
// # What it leaves out
//
// It is a test double, and everything is in memory.
//
//   - The coordinator speaks the classic group protocol, not that of Kafka 4.
//     There are no transactions.
//   - Replicas share one log and never lag. There is no retention, compaction,
//     quota or size limit; topic settings are ignored; no request creates a topic.
//   - Messages are served uncompressed and one to a batch, however they came.
//   - ZooKeeper is one server with no quorum. It grants any session timeout
//     from 100 ms to 10 minutes.
//   - There is no TLS or SASL, and ACLs are not enforced.
//   - Its speed says nothing about a real cluster's.
package connectortest
