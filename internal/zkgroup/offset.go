package zkgroup

import (
	"errors"
	"fmt"
	"strconv"
)

// EncodeOffset returns the data of an offset node.
func EncodeOffset(offset int64) []byte { return strconv.AppendInt(nil, offset, 10) }

// DecodeOffset reads an offset node as strictly as the JVM consumer does: white
// space is damage. The result may be negative, which stands for no offset.
func DecodeOffset(data []byte) (int64, error) {
	if len(data) == 0 {
		return 0, errors.New("the node is empty where an offset should be")
	}
	offset, err := strconv.ParseInt(string(data), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not an offset", data)
	}
	return offset, nil
}
