package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// renamed maps the keys of Kafka 0.7 to those that took their place.
var renamed = map[string]string{
	"zk.connect":              "zookeeper.connect",
	"zk.sessiontimeout.ms":    "zookeeper.session.timeout.ms",
	"zk.connectiontimeout.ms": "zookeeper.connection.timeout.ms",
	"zk.synctime.ms":          "zookeeper.sync.time.ms",
	"groupid":                 "group.id",
	"consumerid":              "consumer.id",
	"autocommit.enable":       "auto.commit.enable",
	"autocommit.interval.ms":  "auto.commit.interval.ms",
	"autooffset.reset":        "auto.offset.reset",
	"fetch.size":              "fetch.message.max.bytes",
	"socket.buffersize":       "socket.receive.buffer.bytes",
	"queuedchunks.max":        "queued.max.message.chunks",
	"rebalance.retries.max":   "rebalance.max.retries",
}

var plainKey = regexp.MustCompile(`^[a-zA-Z][\w.-]{0,99}$`)

// explainUnknown says why a key that is not in the table has no effect. It
// never shows the value, which may be a secret under a misspelt key.
func (r *resolver) explainUnknown(key string) {
	if current, ok := renamed[key]; ok {
		r.warn(Obsolete, key, "ignored: this is Kafka 0.7's name for %s", current)
		return
	}
	if r.providerSetting(key) || r.explainNoEffect(key) {
		return
	}
	likely := likelyKey(key)
	if likely != "" {
		r.warn(Misspelt, key, "ignored: did you mean %s?", likely)
	} else {
		r.warn(Unknown, key, "ignored: not a consumer property")
	}
	// A line that is no pair may be the rest of a password or of a private key.
	w := &r.warnings[len(r.warnings)-1]
	bare := strings.Trim(r.raw(key), "=") == ""
	switch {
	case likely != "" && !bare && !plainKey.MatchString(key):
		w.Key = fmt.Sprintf("%+q", key)
	case bare || !plainKey.MatchString(key):
		w.Key = ""
		if likely == "" {
			w.Message = "ignored: not a key with a value (not shown, as it may be part of a secret)"
		}
	}
}

// standIn describes a given key that seems meant for the missing one.
func (r *resolver) standIn(missing string) string {
	for _, key := range slices.Sorted(maps.Keys(r.given)) {
		switch {
		case byName[key] != nil:
		case renamed[key] == missing:
			return fmt.Sprintf("; %s is its name in Kafka 0.7, so rename that%s", key, r.otherRenames(key))
		case likelyKey(key) == missing:
			return fmt.Sprintf("; is %+q a misspelling of it?", key)
		case plainKey.MatchString(key) && strings.HasSuffix(key, "."+missing):
			return fmt.Sprintf("; %s is set, so load the file with the prefix %q", key, strings.TrimSuffix(key, missing))
		}
	}
	return ""
}

// otherRenames lists, once, the 0.7 keys whose loss would not be an error.
func (r *resolver) otherRenames(key string) string {
	var pairs []string
	for _, old := range slices.Sorted(maps.Keys(renamed)) {
		if r.has(old) && old != "zk.connect" && old != "groupid" {
			pairs = append(pairs, old+" to "+renamed[old])
		}
	}
	if len(pairs) == 0 || (key == "groupid" && r.refused["zookeeper.connect"] && r.has("zk.connect")) {
		return ""
	}
	return ", and also " + strings.Join(pairs, ", ")
}

// squeezed holds each name of the table as squeeze returns it.
var squeezed = func() [][]rune {
	names := make([][]rune, len(table))
	for i, p := range table {
		names[i] = squeeze(p.name)
	}
	return names
}()

// likelyKey returns the known key that key resembles most, if any does.
func likelyKey(key string) string {
	if rest, ok := strings.CutPrefix(key, "zk."); ok {
		key = "zookeeper." + rest
	}
	letters := squeeze(key)
	best, limit := "", 1
	if len(letters) >= 10 {
		limit = 2
	}
	for i, name := range squeezed {
		if max(len(name)-len(letters), len(letters)-len(name)) > limit {
			continue
		}
		if d := distance(letters, name); d <= limit {
			best, limit = table[i].name, d-1
		}
	}
	return best
}

// squeeze drops case and punctuation, so GROUP_ID and groupId equal group.id.
func squeeze(key string) []rune {
	return slices.DeleteFunc([]rune(strings.ToLower(key)), func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) })
}

// distance counts insertions, deletions, changes and swaps of neighbours.
func distance(a, b []rune) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range b {
			change := old[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, old[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
