package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Resolve applies defaults and checks everything that a group member needs. It
// reads the PEM files that the properties name. The error is of type PropertyErrors.
// Warnings are returned beside it too.
func Resolve(p Props) (Settings, []Warning, error) { return resolve(p, true).result() }

// ResolveWithoutGroup is Resolve for tools that do not need a group.id.
func ResolveWithoutGroup(p Props) (Settings, []Warning, error) { return resolve(p, false).result() }

// Value is the effective value of one property, with secrets hidden.
type Value struct {
	Key     string `json:"key"`
	Value   string `json:"value"`
	Default bool   `json:"default"`
	Line    int    `json:"line,omitempty"`
}

// Report is all that Resolve finds, in a form for people.
type Report struct {
	Values   []Value
	Warnings []Warning
	Problems PropertyErrors
}

// Explain resolves p and lists the properties that have a value and an effect.
func Explain(p Props) Report {
	r := resolve(p, true)
	return Report{Values: r.effective(), Warnings: r.warnings, Problems: r.problems}
}

// resolver is the state of one resolution.
type resolver struct {
	draft
	modern   bool              // group.membership=kafka
	given    map[string]entry  // the last entry of each key
	values   map[string]string // valid values, given or default
	refused  map[string]bool
	warnings []Warning
	problems PropertyErrors
}

func resolve(p Props, needGroup bool) *resolver {
	r := &resolver{given: map[string]entry{}, values: map[string]string{}, refused: map[string]bool{}}
	for _, e := range p.entries.get() {
		earlier, repeated := r.given[e.key]
		r.given[e.key] = e
		if repeated && byName[e.key] != nil && earlier.value != e.value {
			r.warn(Risky, e.key, "overrides a different value on line %d", earlier.line)
		}
	}
	r.modern = r.has("bootstrap.servers") && !r.has("zookeeper.connect")
	if r.has("group.membership") {
		r.modern = strings.EqualFold(r.raw("group.membership"), "kafka")
	}

	for i := range table {
		r.applyProperty(&table[i])
	}
	for key := range p.All() {
		if byName[key] == nil {
			r.explainUnknown(key)
		}
	}
	r.checkRequired(needGroup)
	r.checkGroup()
	r.checkFetching()
	r.checkOffsets()
	r.checkReporters()
	r.resolveSecurity()

	slices.SortStableFunc(r.warnings, func(a, b Warning) int { return cmp.Compare(a.Line, b.Line) })
	slices.SortStableFunc(r.problems, func(a, b PropertyError) int { return cmp.Compare(a.Line, b.Line) })
	return r
}

func (r *resolver) result() (Settings, []Warning, error) {
	if len(r.problems) > 0 {
		return Settings{}, r.warnings, r.problems
	}
	return r.Settings, r.warnings, nil
}

func (r *resolver) inScope(p *property) bool {
	return p.scope == always || (p.scope == kafkaOnly) == r.modern
}

// applyProperty stores the given value or else the default. A refused value
// leaves the default too, so that later checks do not blame its neighbours.
func (r *resolver) applyProperty(p *property) {
	if r.has(p.name) && !r.inScope(p) {
		r.explainOutOfScope(p)
	} else if r.has(p.name) {
		value, before := r.raw(p.name), r.draft
		err := p.apply(&r.draft, value)
		if err == nil {
			r.values[p.name] = value
			if r.has(p.replaces) && p.replaces != "" && !strings.EqualFold(r.raw(p.replaces), value) {
				r.warn(Ignored, p.replaces, "ignored, because %s is set too", p.name)
			}
			return
		}
		r.draft = before
		r.fail(p.name, "%v", err)
	}

	value := p.def
	if r.modern {
		value = cmp.Or(p.kafkaDef, value)
	}
	if value = cmp.Or(value, r.values[p.inherits]); value != "" && p.set(&r.draft, value) == nil {
		r.values[p.name] = value
	}
}

func (r *resolver) explainOutOfScope(p *property) {
	const zookeeperFile = "ignored, because this group uses ZooKeeper"
	switch {
	case p.name == "zookeeper.connect":
		r.warn(Ignored, p.name, "ignored under group.membership=kafka; offsets stored in ZooKeeper are not read")
	case r.modern:
		r.warn(Ignored, p.name, "ignored under group.membership=kafka")
	case p.name == "enable.auto.commit" && r.AutoCommit && strings.EqualFold(r.raw(p.name), "false"):
		r.warn(Ignored, p.name, "%s: AUTO-COMMIT IS STILL ON; set auto.commit.enable=false", zookeeperFile)
	case p.name == "session.timeout.ms":
		r.warn(Ignored, p.name, "%s; set zookeeper.session.timeout.ms", zookeeperFile)
	case p.replaces != "":
		r.warn(Ignored, p.name, "%s; set %s", zookeeperFile, p.replaces)
	default:
		r.warn(Ignored, p.name, "%s; it applies under group.membership=kafka", zookeeperFile)
	}
}

func (r *resolver) effective() []Value {
	var values []Value
	for i := range table {
		p := &table[i]
		value, ok := r.values[p.name]
		if !ok || !r.inScope(p) || r.refused[p.name] || r.nameInUse(p.name) != p.name {
			continue
		}
		if !r.has(p.name) && r.dormant(p.name) {
			continue
		}
		values = append(values, Value{Key: p.name, Value: p.show(value), Default: !r.has(p.name), Line: r.given[p.name].line})
	}
	return values
}

// dormant reports that a default belongs to a feature that is off.
func (r *resolver) dormant(key string) bool {
	switch {
	case key == "fetch.max.bytes":
		return true
	case key == "dual.commit.enabled":
		return !r.KafkaOffsets
	case strings.HasPrefix(key, "ssl."):
		return !r.usesTLS()
	case strings.HasPrefix(key, "sasl."):
		return !r.usesSASL()
	case strings.HasPrefix(key, "zookeeper.ssl."):
		return !r.zkTLSEnabled
	}
	return false
}

// nameInUse returns the modern name of key if that is what set the value.
func (r *resolver) nameInUse(key string) string {
	for _, p := range modernProperties {
		if r.modern && p.replaces == key && r.has(p.name) {
			return p.name
		}
	}
	return key
}

func (r *resolver) has(key string) bool {
	_, ok := r.given[key]
	return ok
}

func (r *resolver) raw(key string) string { return r.given[key].value }

func (r *resolver) warn(kind Kind, key, format string, args ...any) {
	e := r.given[key]
	r.warnings = append(r.warnings, Warning{Kind: kind, File: e.file, Line: e.line, Key: key, Message: fmt.Sprintf(format, args...)})
}

// fail records the first problem with each key.
func (r *resolver) fail(key, format string, args ...any) {
	if r.refused[key] {
		return
	}
	r.refused[key] = true
	e := r.given[key]
	r.problems = append(r.problems, PropertyError{File: e.file, Line: e.line, Key: key, Message: fmt.Sprintf(format, args...)})
}
