// Package scenario runs one suite of group scenarios, through the connector's
// public API, against both the in-process cluster and real servers. What the
// two answer differently shows up here, so the double cannot drift. Package
// coordinator plays the suite on later releases, and builds on Scene.
package scenario
