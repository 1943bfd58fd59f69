// Package coordinator tests, on real brokers, all that a group can ask of them:
// offsets in Kafka, membership under the coordinator, transactions, TLS and SASL.
//
// The tests share one cluster each of 0.8.2.1, 3.9.1 and 4.1.1. With
// ZKCONSUMER_ALL_VERSIONS=1 those of the broker client also run on the releases
// in between, and the slowest tests run too.
package coordinator
