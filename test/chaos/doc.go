// Package chaos holds the seeded chaos test: members in processes of their own
// read from real servers while both are broken and mended, and package history
// then checks the record of it.
//
// A run is a scenario: a cluster, a backend through which the test sees the
// group, and a list of faults. It needs Unix signals.
package chaos
