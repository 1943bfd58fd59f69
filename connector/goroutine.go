package connector

import (
	"bytes"
	"runtime"
	"strconv"
)

// goroutineID returns the number that stack traces give the calling goroutine.
//
// Three calls must not wait for their own caller, and their arguments need not
// show who that is: Shutdown and a commit inside a callback, and Close on the
// goroutine that polls. Nothing else may depend on it.
func goroutineID() uint64 {
	var buf [40]byte
	trace := bytes.TrimPrefix(buf[:runtime.Stack(buf[:], false)], []byte("goroutine "))
	digits, _, _ := bytes.Cut(trace, []byte(" "))
	id, _ := strconv.ParseUint(string(digits), 10, 64)
	return id
}
