//go:build unix

package console

import (
	"io"
	"syscall"

	"golang.org/x/sys/unix"
)

// readerIsGone reports whether w is a pipe or socket whose other end is closed.
func readerIsGone(w io.Writer) (gone bool) {
	file, ok := w.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := file.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) { // fails only for a closed file, which the next write reports
		polled := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}
		n, _ := unix.Poll(polled, 0)
		gone = n > 0 && polled[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
	})
	return gone
}
