package records

import (
	"encoding/binary"
	"hash/crc32"
)

// messageChecksum returns the CRC-32 of entry[magicAt:].
func messageChecksum(entry []byte) uint32 {
	if hasShort && len(entry) <= maxShort {
		return shortChecksum(entry)
	}
	return longChecksum(entry)
}

// longChecksum works for any length, on any processor.
//
// hash/crc32 takes 16 bytes at a step, then the rest one by one, which for a
// small message costs as much again. So the odd bytes are taken first, in one
// step: they end a block whose other bytes, from the header, are masked out.
func longChecksum(entry []byte) uint32 {
	odd := len(entry) & 15
	block, t := entry[odd:odd+magicAt], oddBytes
	lo := binary.LittleEndian.Uint64(block) & t.mask[odd][0]
	hi := binary.LittleEndian.Uint64(block[8:]) & t.mask[odd][1]
	e := &t.effect
	crc := t.zeros[odd] ^
		e[0][byte(lo)] ^ e[1][byte(lo>>8)] ^ e[2][byte(lo>>16)] ^ e[3][byte(lo>>24)] ^
		e[4][byte(lo>>32)] ^ e[5][byte(lo>>40)] ^ e[6][byte(lo>>48)] ^ e[7][byte(lo>>56)] ^
		e[8][byte(hi)] ^ e[9][byte(hi>>8)] ^ e[10][byte(hi>>16)] ^ e[11][byte(hi>>24)] ^
		e[12][byte(hi>>32)] ^ e[13][byte(hi>>40)] ^ e[14][byte(hi>>48)] ^ e[15][byte(hi>>56)]
	return crc32.Update(crc, crc32.IEEETable, entry[odd+magicAt:])
}

// blockTables rest on the CRC being linear: that of n bytes is that of n zeros,
// changed by each byte's own effect.
type blockTables struct {
	zeros  [16]uint32      // the CRC of n zeros
	mask   [16][2]uint64   // keeps a block's last n bytes
	effect [16][256]uint32 // of a byte, by its place in the block
}

var oddBytes = newBlockTables()

func newBlockTables() *blockTables {
	t := new(blockTables)
	var mask [16]byte
	for n := range 16 {
		t.zeros[n] = crc32.ChecksumIEEE(make([]byte, n))
		t.mask[n] = [2]uint64{binary.LittleEndian.Uint64(mask[:]), binary.LittleEndian.Uint64(mask[8:])}
		mask[15-n] = 0xff
	}
	for b, effect := range crc32.IEEETable {
		for place := 15; place >= 0; place-- {
			t.effect[place][b] = effect
			effect = crc32.IEEETable[byte(effect)] ^ effect>>8
		}
	}
	return t
}
