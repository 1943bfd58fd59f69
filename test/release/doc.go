// Package release holds the tests of what a release promises: its recorded API,
// its stored formats, its README and guides, and what a program that imports it links.
package release
