package kafka

import (
	"encoding/base64"
	"encoding/binary"
)

// Position is the next offset to read, with what is known of the log in which
// it was reached. An offset alone means nothing once its topic has been created
// again, or its log truncated and refilled.
type Position struct {
	Offset   int64
	Landmark Landmark
}

// Landmark lets a later reader recognise the log that an earlier one read. It
// describes the topic, and one message or batch near the position, on either
// side of it. The zero value says that nothing is known.
type Landmark struct {
	// TopicID is zero before Kafka 2.8.
	TopicID [16]byte
	// HasEntry says that the next four fields describe a message or batch: its
	// last offset, its checksum, its bytes and its message format.
	HasEntry bool
	Offset   int64
	Checksum uint32
	Size     int32
	Format   int8
	// HasEpoch says that LeaderEpoch is that of the batch.
	HasEpoch    bool
	LeaderEpoch int32
	// TopicIsNewer says that, by ZooKeeper's records, the topic was created after
	// the offset was stored. A store sets it on reading; it is never stored.
	TopicIsNewer bool
}

// landmarkVersion is the first byte of the stored form.
const landmarkVersion = 1

// Encode returns the text that a store keeps beside an offset, which is empty
// if nothing is known. It has only letters, digits, '-' and '_'.
func (l Landmark) Encode() string {
	if l.TopicIsNewer = false; l == (Landmark{}) {
		return ""
	}
	data, _ := binary.Append([]byte{landmarkVersion}, binary.BigEndian, l) // the type has a fixed size
	return base64.RawURLEncoding.EncodeToString(data)
}

// DecodeLandmark undoes Encode. Text that is damaged or of another version
// gives the zero value.
func DecodeLandmark(text string) (l Landmark) {
	data, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(data) == 0 || data[0] != landmarkVersion {
		return Landmark{}
	}
	if _, err := binary.Decode(data[1:], binary.BigEndian, &l); err != nil {
		return Landmark{}
	}
	return l
}
