// Package sim runs real connectors against the fake ZooKeeper and brokers, on an
// in-memory network and in virtual time, under random faults.
//
// Each run has a seed, which chooses its plan (membership, offset store, Kafka
// release, reset policy) and its faults. A run is a series of episodes. In each,
// a few faults overlap and are mended, and then every partition must flow again.
// At the end package history judges all that the applications and the servers saw.
//
// The seed does not fix the order in which Go runs goroutines, so a replay may
// need several tries:
//
//	go test -C test ./sim -sim.run SEED -count 20
package sim
