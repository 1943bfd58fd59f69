//go:build !linux

package fetch

import (
	"errors"
	"net"
)

func setLowWater(net.Conn, int) error { return errors.ErrUnsupported }
