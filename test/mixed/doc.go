// Package mixed tests groups that hold both our members and the real JVM
// consumer, and has the benchmarks that set their rebalances side by side.
package mixed
