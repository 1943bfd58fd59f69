// Package versions holds the acceptance tests against each Kafka release that
// has ZooKeeper: every codec, the JVM's own clients, logs that are compacted,
// deleted or damaged, chroots, a secured ZooKeeper, and the example programs.
package versions
