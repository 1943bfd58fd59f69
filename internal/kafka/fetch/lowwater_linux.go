package fetch

import (
	"errors"
	"net"
	"syscall"
)

// setLowWater has the kernel call the socket readable only once n bytes wait.
func setLowWater(socket net.Conn, n int) error {
	plain, ok := socket.(syscall.Conn)
	if !ok {
		return errors.ErrUnsupported
	}
	raw, err := plain.SyscallConn()
	if err != nil {
		return err
	}
	var refusal error
	err = raw.Control(func(fd uintptr) {
		refusal = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, n)
	})
	return errors.Join(err, refusal)
}
