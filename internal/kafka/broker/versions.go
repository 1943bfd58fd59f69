package broker

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Versions says which requests one broker speaks.
type Versions struct{ max map[int16]int16 }

// Max returns the highest version of a request, and false if there is none.
func (v Versions) Max(apiKey int16) (int16, bool) {
	version, ok := v.max[apiKey]
	return version, ok
}

// Pick returns the highest version of a request up to limit, or ErrUnsupported.
func (v Versions) Pick(key kmsg.Key, limit int16) (int16, error) {
	version, ok := v.Max(key.Int16())
	if !ok {
		return 0, fmt.Errorf("%w: it is too old for %s requests", ErrUnsupported, key.Name())
	}
	return min(version, limit), nil
}

type release [3]int

// history lists the versions that each release added, as far as we use them.
var history = []struct {
	since release
	added map[kmsg.Key]int16
}{
	{release{0, 8, 0}, map[kmsg.Key]int16{kmsg.Produce: 0, kmsg.Fetch: 0, kmsg.ListOffsets: 0, kmsg.Metadata: 0}},
	{release{0, 8, 2}, map[kmsg.Key]int16{kmsg.OffsetCommit: 1, kmsg.OffsetFetch: 1, kmsg.FindCoordinator: 0}},
	{release{0, 9, 0}, map[kmsg.Key]int16{
		kmsg.Produce: 1, kmsg.Fetch: 1, kmsg.OffsetCommit: 2, kmsg.JoinGroup: 0, kmsg.SyncGroup: 0,
		kmsg.Heartbeat: 0, kmsg.LeaveGroup: 0, kmsg.DescribeGroups: 0, kmsg.ListGroups: 0,
	}},
	{release{0, 10, 0}, map[kmsg.Key]int16{kmsg.Produce: 2, kmsg.Fetch: 2, kmsg.Metadata: 1, kmsg.SASLHandshake: 0}},
	{release{0, 10, 1}, map[kmsg.Key]int16{
		kmsg.Fetch: 3, kmsg.ListOffsets: 1, kmsg.Metadata: 2, kmsg.JoinGroup: 1, kmsg.CreateTopics: 0,
	}},
	{release{0, 10, 2}, map[kmsg.Key]int16{kmsg.OffsetFetch: 2, kmsg.CreateTopics: 1}},
	{release{0, 11, 0}, map[kmsg.Key]int16{
		kmsg.Produce: 3, kmsg.Fetch: 5, kmsg.ListOffsets: 2, kmsg.Metadata: 4, kmsg.OffsetCommit: 3,
		kmsg.OffsetFetch: 3, kmsg.FindCoordinator: 1, kmsg.JoinGroup: 2, kmsg.CreateTopics: 2,
	}},
	{release{1, 0, 0}, map[kmsg.Key]int16{kmsg.Produce: 5, kmsg.Fetch: 6, kmsg.SASLHandshake: 1, kmsg.SASLAuthenticate: 0}},
	{release{1, 1, 0}, map[kmsg.Key]int16{kmsg.Fetch: 7}},
	{release{2, 0, 0}, map[kmsg.Key]int16{kmsg.Produce: 6, kmsg.Fetch: 8, kmsg.JoinGroup: 3}},
	{release{2, 1, 0}, map[kmsg.Key]int16{kmsg.Produce: 7, kmsg.Fetch: 10}},
	{release{2, 2, 0}, map[kmsg.Key]int16{kmsg.JoinGroup: 4}},
	{release{2, 3, 0}, map[kmsg.Key]int16{kmsg.Fetch: 11}},
	{release{2, 5, 0}, map[kmsg.Key]int16{kmsg.OffsetFetch: 7}},
}

func (r release) versions() Versions {
	v := Versions{max: map[int16]int16{}}
	for _, step := range history {
		if slices.Compare(step.since[:], r[:]) > 0 {
			break
		}
		for key, version := range step.added {
			v.max[key.Int16()] = version
		}
	}
	return v
}

// ParseVersion returns what a release such as "0.8.2.1" or "3.9" speaks.
func ParseVersion(text string) (Versions, error) {
	bad := fmt.Errorf("%w: %q is not a Kafka release from 0.8 on, such as 0.8.2 or 3.9.1", errOptions, text)
	fields := strings.Split(text, ".")
	if len(fields) < 2 || len(fields) > 4 {
		return Versions{}, bad
	}
	var r release
	for i, field := range fields {
		n, err := strconv.ParseUint(field, 10, 16)
		if err != nil {
			return Versions{}, bad
		}
		if i < len(r) {
			r[i] = int(n)
		}
	}
	v := r.versions()
	if len(v.max) == 0 {
		return Versions{}, bad
	}
	return v, nil
}
