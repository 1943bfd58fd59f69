package znodes

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"time"
)

// ConsumerID returns a member's id: the group and the consumer.id property or,
// when that is empty, the group, host name, time and a random number.
func ConsumerID(group, configured string) string {
	if configured != "" {
		return group + "_" + configured
	}
	host, err := os.Hostname()
	if err != nil {
		host = "unknown" // the time and the random number keep the id unique
	}
	return fmt.Sprintf("%s_%s-%d-%08x", group, host, time.Now().UnixMilli(), rand.Uint32())
}

// ThreadID names one stream of a member. It is what an owner node holds.
func ThreadID(consumerID string, thread int) string {
	return consumerID + "-" + strconv.Itoa(thread)
}

// SplitThreadID undoes ThreadID, and reports whether id has that form.
func SplitThreadID(id string) (consumerID string, thread int, ok bool) {
	cut := strings.LastIndexByte(id, '-')
	if cut < 0 {
		return "", 0, false
	}
	n, err := ParseNumber(id[cut+1:])
	if err != nil {
		return "", 0, false
	}
	return id[:cut], int(n), true
}
