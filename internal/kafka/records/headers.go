package records

import "github.com/zkconsumer/zkconsumer/internal/kafka"

const (
	// maxHeaders is more than fit in a message of the brokers' default limit.
	maxHeaders = 1 << 20

	headerSlab      = 64
	maxInternedKeys = 256
	maxInternedSize = 128
)

// headerStore spares most records with headers an allocation.
type headerStore struct {
	slab []kafka.Header
	keys map[string]string
}

// take returns n headers that are never handed out again.
func (s *headerStore) take(n int) []kafka.Header {
	if n > len(s.slab) {
		s.slab = make([]kafka.Header, max(n, headerSlab))
	}
	headers := s.slab[:n:n]
	s.slab = s.slab[n:]
	return headers
}

// intern returns key as a string, which records with the same key share.
func (s *headerStore) intern(key []byte) string {
	if known, ok := s.keys[string(key)]; ok {
		return known
	}
	text := string(key)
	if len(text) <= maxInternedSize {
		if s.keys == nil || len(s.keys) == maxInternedKeys {
			s.keys = map[string]string{}
		}
		s.keys[text] = text
	}
	return text
}
