//go:build !purego

package records

import "testing"

func TestChecksumsAgreeWithoutAVX512(t *testing.T) {
	defer func(had bool) { hasWide = had }(hasWide)
	hasWide = false
	TestChecksumsAgreeWithTheStandardLibrary(t)
}
