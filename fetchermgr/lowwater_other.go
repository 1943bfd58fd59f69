//go:build !linux

package fetchermgr

import (
	"errors"
	"net"
)

func setLowWater(net.Conn, int) error { return errors.ErrUnsupported }
