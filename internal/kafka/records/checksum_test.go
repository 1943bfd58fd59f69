package records

import (
	"hash/crc32"
	"math/rand/v2"
	"testing"
)

func TestChecksumsAgreeWithTheStandardLibrary(t *testing.T) {
	random := rand.NewChaCha8([32]byte{1})
	for size := minEntrySize; size < 1100; size++ {
		for range 20 {
			entry := make([]byte, size)
			_, _ = random.Read(entry)
			want := crc32.ChecksumIEEE(entry[magicAt:])
			if got, long := messageChecksum(entry), longChecksum(entry); got != want || long != want {
				t.Fatalf("%d bytes: got %08x, and %08x the long way; want %08x", size, got, long, want)
			}
		}
	}
}
