// Package scenario runs one suite of group scenarios, through the connector's
// public API, against both the in-process cluster and real servers. What the
// two answer differently shows up here, so the double cannot drift.
package scenario
