// Package mutants checks the tests. It makes one small fault at a time in the
// code that the guarantees rest on, and requires that a test which needs no real
// server fails. The faults go in through the go command's -overlay, so no file of
// the checkout changes.
//
// Run it with make mutants. Without -mutants it checks only that each fault still
// applies to the source.
package mutants
