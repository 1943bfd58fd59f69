//go:build !unix

package console

import "io"

// readerIsGone cannot tell here; the next write does.
func readerIsGone(io.Writer) bool { return false }
