// Package migrate moves a running group between membership in ZooKeeper and
// membership under Kafka's coordinator, which are called its two sides.
//
// One marker node holds the group's phase. A Member is the connector's
// Membership and Store, and delegates to the side that the phase names, or to
// none. A Group takes the steps from phase to phase; every member and the
// command run the same steps, so whoever is alive finishes the job. The rules
// have no I/O: phase.go says which phase follows which and what a member or the
// command does in each, and plan.go says which offsets are copied.
//
// Four things keep a slow or cut-off process from doing harm:
//
//   - Each change of the marker raises the version of the group's node, which
//     every claim in ZooKeeper checks.
//   - A switch passes only while nobody is registered, and in the same
//     transaction puts a barrier in the way of JVM consumers.
//   - A rollback seals the offsets in Kafka, which the coordinator allows only
//     while it has no members. One that joins later reads nothing.
//   - Offsets are copied under an ephemeral lock. Writes to ZooKeeper check the
//     marker; those to Kafka are sent only under a lease, and the coordinator
//     refuses them once members have joined.
package migrate
