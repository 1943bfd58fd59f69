//go:build !amd64 || purego

package group

const hasTicks = false

func ticks() uint64 { return 0 }
