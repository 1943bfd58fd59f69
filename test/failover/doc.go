// Package failover holds the tests that break real ZooKeeper servers and brokers
// under running connectors, one fault at a time.
package failover
