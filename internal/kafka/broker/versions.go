package broker

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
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

// HasTransactions reports whether a fetch can leave out aborted messages.
func (v Versions) HasTransactions() bool { return v.max[kmsg.Fetch.Int16()] >= 4 }

// legacy reports whether v is that of a broker from before 0.10.
func (v Versions) legacy() bool { return v.max != nil && v.max[kmsg.Metadata.Int16()] == 0 }

type release [3]int

// versions returns what the latest known release up to r speaks.
func (r release) versions() Versions {
	var best release
	var name string
	for _, candidate := range kversion.VersionStrings() {
		known, ok := parseRelease(strings.TrimPrefix(candidate, "v"))
		if ok && slices.Compare(known[:], r[:]) <= 0 && slices.Compare(known[:], best[:]) > 0 {
			best, name = known, candidate
		}
	}
	v := Versions{max: map[int16]int16{}}
	if spoken := kversion.FromString(name); spoken != nil {
		spoken.EachMaxKeyVersion(func(key, version int16) { v.max[key] = version })
	}
	if slices.Compare(r[:], []int{0, 9}) < 0 { // 0.8.2 has stubs of these, and no coordinator behind them
		delete(v.max, kmsg.JoinGroup.Int16())
		delete(v.max, kmsg.Heartbeat.Int16())
	}
	return v
}

func parseRelease(text string) (r release, ok bool) {
	fields := strings.Split(text, ".")
	for i, field := range fields {
		n, err := strconv.ParseUint(field, 10, 16)
		if err != nil {
			return r, false
		}
		if i < len(r) {
			r[i] = int(n)
		}
	}
	return r, len(fields) >= 2 && len(fields) <= 4
}

// ParseVersion returns what a release such as "0.8.2.1" or "3.9" speaks.
func ParseVersion(text string) (Versions, error) {
	r, ok := parseRelease(text)
	if v := r.versions(); ok && len(v.max) > 0 {
		return v, nil
	}
	return Versions{}, fmt.Errorf("%w: %q is not a Kafka release from 0.8 on, such as 0.8.2 or 3.9.1", errOptions, text)
}
