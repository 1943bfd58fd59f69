//go:build !amd64 || purego

package records

const (
	hasShort = false
	maxShort = 0
)

func shortChecksum(entry []byte) uint32 { return longChecksum(entry) }
