package znodes

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/group"
	"github.com/zkconsumer/zkconsumer/internal/group/topicfilter"
)

// MaxStreams is the largest stream count that a registration may hold. Every
// member sorts every peer's threads, so one absurd count would stall them all.
const MaxStreams = 10000

// Registration is what a member publishes in its ids node.
type Registration struct {
	group.Subscription
	// Order lists the keys of Streams as the node does. It breaks ties in the
	// roundrobin assignment.
	Order []string
	// Timestamp is when the member registered, or zero if it does not say.
	Timestamp time.Time
	// Ours says that the member runs this library, not the JVM consumer.
	Ours bool
	// Features names the optional behaviours of a member that is Ours.
	Features []string
}

// EncodeRegistration returns the bytes that the JVM consumer 0.8.2 would write,
// with topics in name order and one more key, which marks the member as ours.
// It normalises a regular expression, as the JVM consumer does.
func EncodeRegistration(sub group.Subscription, now time.Time, features ...string) []byte {
	b := []byte(`{"version":1,"subscription":{`)
	for i, key := range slices.Sorted(maps.Keys(sub.Streams)) {
		if i > 0 {
			b = append(b, ',')
		}
		count := sub.Streams[key]
		if sub.Pattern != group.Static {
			key = topicfilter.Normalize(key)
		}
		b = fmt.Appendf(appendQuoted(b, key), ":%d", count)
	}
	b = appendQuoted(append(b, `},"pattern":`...), string(sub.Pattern))
	// A string, because readers up to 0.11 reject numbers beyond 32 bits.
	b = fmt.Appendf(b, `,"timestamp":"%d","zkconsumer":{"version":1,"features":[`, now.UnixMilli())
	for i, feature := range features {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendQuoted(b, feature)
	}
	return append(b, "]}}"...)
}

// DecodeRegistration reads an ids node as leniently as the JVM consumer does:
// unknown keys are ignored, an unknown pattern means static, and an invalid
// escape stands for itself.
func DecodeRegistration(data []byte) (Registration, error) {
	// A map, because a struct would match keys in any case.
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(repairStrings(data), &fields); err != nil {
		return Registration{}, fmt.Errorf("the registration is not a JSON object: %w", err)
	}
	var pattern *group.Pattern
	if json.Unmarshal(fields["pattern"], &pattern) != nil || pattern == nil {
		return Registration{}, errors.New(`the registration has no "pattern" string`)
	}
	var r Registration
	r.Pattern = group.Static
	if *pattern == group.Whitelist || *pattern == group.Blacklist {
		r.Pattern = *pattern
	}
	if err := r.decodeStreams(fields["subscription"]); err != nil {
		return Registration{}, err
	}

	// No JVM reader looks at the rest, so damage there must not fail a rebalance.
	var stamp json.Number
	if json.Unmarshal(fields["timestamp"], &stamp) == nil {
		if ms, err := stamp.Int64(); err == nil {
			r.Timestamp = time.UnixMilli(ms)
		}
	}
	var mark json.RawMessage
	if mark, r.Ours = fields["zkconsumer"]; r.Ours {
		var ours struct{ Features []string }
		if json.Unmarshal(mark, &ours) == nil {
			r.Features = ours.Features
		}
	}
	return r, nil
}

func (r *Registration) decodeStreams(raw json.RawMessage) error {
	entries, ok := objectEntries(raw)
	if !ok {
		return errors.New(`the registration has no "subscription" object`)
	}
	r.Streams = make(map[string]int, len(entries))
	for _, e := range entries {
		count, err := strconv.Atoi(string(e.value))
		if err != nil || count < 1 || count > MaxStreams {
			return fmt.Errorf("the registration gives %.100q the stream count %.30q; want a whole number from 1 to %d",
				e.key, e.value, MaxStreams)
		}
		if _, seen := r.Streams[e.key]; !seen {
			r.Order = append(r.Order, e.key)
		}
		r.Streams[e.key] = count
	}
	if r.Pattern != group.Static && len(r.Streams) != 1 {
		return fmt.Errorf("the %s registration has %d regular expressions; want one", r.Pattern, len(r.Streams))
	}
	return nil
}
