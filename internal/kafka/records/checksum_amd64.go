//go:build !purego

package records

import (
	"hash/crc32"

	"golang.org/x/sys/cpu"
)

// maxShort is the longest entry that shortChecksum takes.
const maxShort = 512

var (
	hasShort = cpu.X86.HasPCLMULQDQ
	hasWide  = cpu.X86.HasAVX512VPCLMULQDQ && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512VL && cpu.X86.HasAVX512DQ
)

// shortChecksum is messageChecksum for a small entry. hash/crc32 folds each
// block into the next, and so mostly waits. Here every eight bytes are
// multiplied at once by the power of x that carries them to the entry's end.
func shortChecksum(entry []byte) uint32 {
	var lo, hi uint64
	t := shortTables
	if hasWide {
		lo, hi = carryWide(&entry[magicAt], len(entry)-magicAt, &t.powers)
	} else {
		odd, blocks := len(entry)&15, len(entry)>>4
		lo, hi = carry(&entry[odd], blocks, &oddBytes.mask[odd], &t.powers[len(t.powers)-2*blocks])
	}
	e := &oddBytes.effect
	return t.zeros[len(entry)-magicAt] ^ uint32(hi) ^
		e[8][byte(lo)] ^ e[9][byte(lo>>8)] ^ e[10][byte(lo>>16)] ^ e[11][byte(lo>>24)] ^
		e[12][byte(lo>>32)] ^ e[13][byte(lo>>40)] ^ e[14][byte(lo>>48)] ^ e[15][byte(lo>>56)]
}

// carry masks the first of the 16-byte blocks at data, and returns the 96-bit
// sum of the carry-less products of each eight bytes with its power.
//
//go:noescape
func carry(data *byte, blocks int, mask *[2]uint64, powers *uint64) (lo, hi uint64)

// carryWide is carry for the n bytes at data, 64 at a step.
//
//go:noescape
func carryWide(data *byte, n int, powers *[maxShort / 8]uint64) (lo, hi uint64)

type carryTables struct {
	zeros [maxShort]uint32 // the CRC of n zeros
	// For eight bytes that n more follow, x^(8n+31) modulo the CRC's polynomial,
	// with its bits reversed. The last is for n = 0.
	powers [maxShort / 8]uint64
}

var shortTables = newCarryTables()

func newCarryTables() *carryTables {
	t := new(carryTables)
	for n := 1; n < len(t.zeros); n++ {
		t.zeros[n] = crc32.Update(t.zeros[n-1], crc32.IEEETable, []byte{0})
	}
	power := uint32(1) // x^31
	for i := len(t.powers) - 1; i >= 0; i-- {
		t.powers[i] = uint64(power)
		for range 8 {
			power = crc32.IEEETable[byte(power)] ^ power>>8 // times x^8
		}
	}
	return t
}
