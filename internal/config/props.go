package config

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"strings"

	"github.com/zkconsumer/zkconsumer/internal/config/properties"
)

// Props are properties as they were given, with their origins. The zero value
// is empty. Props never change, so copies are independent.
type Props struct{ entries hidden[[]entry] }

type entry struct {
	key   string
	value string
	file  string
	line  int // 0 if set by code
	// written is the value before a provider filled it in, if one did.
	written string
}

// Load reads a properties file as Read does.
func Load(path, prefix string) (Props, error) {
	f, err := os.Open(path)
	if err != nil {
		return Props{}, fmt.Errorf("read properties: %w", err)
	}
	defer f.Close()
	return Read(f, path, prefix)
}

// Read parses properties, and checks no values. Messages call the input name,
// which may be empty. With a prefix, only keys under it are kept, without it.
func Read(r io.Reader, name, prefix string) (Props, error) {
	where := strings.TrimSpace("read properties " + name)
	parsed, err := properties.Parse(r)
	if err != nil {
		return Props{}, fmt.Errorf("%s: %w", where, err)
	}
	var entries []entry
	for _, e := range parsed {
		if key, ok := strings.CutPrefix(e.Key, prefix); ok {
			if prefix != "" {
				key = strings.TrimPrefix(key, ".")
			}
			entries = append(entries, entry{key: key, value: strings.TrimSpace(e.Value), file: name, line: e.Line})
		}
	}
	if prefix != "" && len(entries) == 0 {
		return Props{}, fmt.Errorf("%s: no key begins with the prefix %q", where, prefix)
	}
	return Props{hide(entries)}, nil
}

// Collect makes Props of keys and values, unchecked.
func Collect(all iter.Seq2[string, string]) Props {
	var p Props
	for key, value := range all {
		p = p.With(key, value)
	}
	return p
}

// With returns p with key set to value, unchecked.
func (p Props) With(key, value string) Props {
	rest := slices.DeleteFunc(slices.Clone(p.entries.get()), func(e entry) bool { return e.key == key })
	return Props{hide(append(rest, entry{key: key, value: strings.TrimSpace(value)}))}
}

// Get returns the last value given for key. It knows no defaults.
func (p Props) Get(key string) (string, bool) {
	for _, e := range slices.Backward(p.entries.get()) {
		if e.key == key {
			return e.value, true
		}
	}
	return "", false
}

// All yields each key once, with its last value, secrets included.
func (p Props) All() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		last := p.last()
		for i, e := range p.entries.get() {
			if last[e.key] == i && !yield(e.key, e.value) {
				return
			}
		}
	}
}

// AsCode returns what must be set in code, in this order, to the same effect as p
// under the given membership. It leaves out the names that count for less in a
// file than they would in code: see preferCode.
func (p Props) AsCode(kafkaMembership bool) iter.Seq2[string, string] {
	return Props{hide(slices.DeleteFunc(slices.Clone(p.entries.get()), func(e entry) bool {
		return e.line > 0 && slices.ContainsFunc(modernProperties, func(modern property) bool {
			if !kafkaMembership {
				return modern.replaces != "" && modern.name == e.key
			}
			_, given := p.Get(modern.name)
			return given && modern.replaces == e.key
		})
	}))}.All()
}

// last maps each key to the index of the entry that counts.
func (p Props) last() map[string]int {
	last := make(map[string]int, len(p.entries.get()))
	for i, e := range p.entries.get() {
		last[e.key] = i
	}
	return last
}

// String lists the known properties that are set, with secrets hidden.
func (p Props) String() string {
	var pairs []string
	for key, value := range p.All() {
		if prop := byName[key]; prop != nil {
			pairs = append(pairs, key+"="+prop.show(value))
		}
	}
	return "{" + strings.Join(pairs, " ") + "}"
}

// Check refuses a value that the property key can never have. Unknown keys
// pass; a provider's placeholder and rules that span properties are left to Resolve.
func Check(key, value string) error {
	if strings.TrimSpace(key) == "" {
		return errors.New("a property needs a name")
	}
	if prop := byName[key]; prop != nil && !placeholder.MatchString(value) {
		if err := prop.apply(new(draft), strings.TrimSpace(value)); err != nil {
			return PropertyError{Key: key, Message: err.Error()}
		}
	}
	return nil
}
