// Package connector is Kafka's high-level consumer: a member of a consumer group
// that shares partitions with its peers, JVM consumers included, and keeps the
// group's offsets. The group lives in ZooKeeper or, by configuration alone, with
// the brokers' coordinator.
//
// The caller's duties, in order:
//
//  1. Make a [Config] with [LoadConfig] or [NewConfig]. Set its Logger or
//     OnError: trouble that the connector goes on through is told only there.
//  2. [Create] a connector.
//  3. Create its streams, once, and read each from a goroutine of its own.
//     Package stream says when a message counts as done.
//  4. Call Shutdown, which also ends the streams.
//
// [Consumer] is the same thing for code written in the subscribe-and-poll style.
// Package connectortest gives tests a cluster in memory.
//
// # Promises
//
//   - No loss: automatic commits cover only messages that are done.
//   - One owner: a member hands out and commits only partitions that it holds,
//     and stops before the server can have expired it.
//   - Clean handover: nothing repeats if handlers finish within
//     rebalance.release.timeout.ms.
//   - Never silently idle: a member keeps trying, and says what is wrong.
//   - Bounded: the queue and fetch settings bound memory, and nothing outlives Shutdown.
//
// docs/guarantees.md gives their limits.
package connector
