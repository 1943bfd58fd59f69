package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Resolve applies defaults and checks everything that a group member needs. It
// reads the files that the properties name. The error is of type PropertyErrors.
// Warnings are returned beside it too.
func Resolve(p Props) (Settings, []Warning, error) { return ResolveWith(p, Hooks{}) }

// ResolveWith is Resolve for an application that may have set hooks.
func ResolveWith(p Props, hooks Hooks) (Settings, []Warning, error) {
	return resolve(p, request{needGroup: true, hooks: hooks}).result()
}

// ResolveWithoutGroup is Resolve for tools that do not need a group.id.
func ResolveWithoutGroup(p Props) (Settings, []Warning, error) { return resolve(p, request{}).result() }

// ResolveStandalone is ResolveWith for programs that join no group.
func ResolveStandalone(p Props, hooks Hooks) (Settings, []Warning, error) {
	return resolve(p, request{hooks: hooks}).result()
}

// ResolveProducer reads how to reach the brokers from a producer's properties:
// the addresses, the timeout, TLS and SASL. The other keys are the caller's, so
// it says nothing of them, unless one looks like a misspelling.
func ResolveProducer(p Props) (Settings, []Warning, error) {
	p = Props{hide(slices.DeleteFunc(slices.Clone(p.entries.get()), func(e entry) bool { return byName[e.key] != nil && !ForConnection(e.key) }))}
	if _, given := p.Get("bootstrap.servers"); !given {
		if old, ok := p.Get("metadata.broker.list"); ok {
			p = p.With("bootstrap.servers", old)
		}
	}
	s, warnings, err := resolve(p.With("group.membership", "kafka").With("fetch.wait.max.ms", "1"), request{}).result()
	return s, slices.DeleteFunc(warnings, Warning.Harmless), err
}

// ForConnection reports whether ResolveProducer reads a key.
func ForConnection(key string) bool {
	return slices.ContainsFunc([]string{
		"bootstrap.servers", "client.id", "broker.version", "request.timeout.ms", "socket.timeout.ms", "receive.buffer.bytes",
		providersKey, "security.", "ssl.", "sasl.", "java.security.",
	}, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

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
	r := resolve(p, request{needGroup: true, hooksUnknown: true})
	return Report{Values: r.effective(), Warnings: r.warnings, Problems: r.problems}
}

// request says for whom properties are resolved.
type request struct {
	needGroup    bool
	hooks        Hooks
	hooksUnknown bool // a file is checked without the program that will load it
}

// resolver is the state of one resolution.
type resolver struct {
	draft
	request
	provided map[string]string // the placeholder of each value that a provider gave
	modern   bool              // group.membership=kafka
	given    map[string]entry  // the last entry of each key
	values   map[string]string // valid values, given or default
	refused  map[string]bool
	warnings []Warning
	problems PropertyErrors
}

func resolve(p Props, req request) *resolver {
	r := &resolver{request: req, given: map[string]entry{}, values: map[string]string{}, refused: map[string]bool{}, provided: map[string]string{}}
	r.Dial = req.hooks.Dial
	for _, e := range p.entries.get() {
		earlier, repeated := r.given[e.key]
		r.given[e.key] = e
		if repeated && byName[e.key] != nil && earlier.value != e.value {
			r.warn(Risky, e.key, "overrides a different value on line %d", earlier.line)
		}
	}
	r.modern = r.has("bootstrap.servers") && !r.has("zookeeper.connect")
	if r.has("group.membership") {
		_ = r.expand(byName["group.membership"]) // applyProperty reports a failure
		r.modern = strings.EqualFold(r.raw("group.membership"), "kafka")
	}
	r.preferCode(p)

	for i := range table {
		r.applyProperty(&table[i])
	}
	for key := range p.All() {
		if byName[key] == nil {
			r.explainUnknown(key)
		}
	}
	r.checkRequired(req.needGroup)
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

// preferCode settles the settings that have an old and a modern name. What code
// set last wins by either name, under either membership. Within a file the JVM's
// rule holds: each membership goes by its own name.
func (r *resolver) preferCode(p Props) {
	position := p.last()
	for _, modern := range modernProperties {
		winner, loser := modern.name, modern.replaces
		if loser == "" || !r.has(winner) || !r.has(loser) {
			continue
		}
		if position[loser] > position[winner] {
			winner, loser = loser, winner
		}
		if r.given[winner].line == 0 {
			delete(r.given, loser)
		}
	}
}

func (r *resolver) inScope(p *property) bool {
	inCode := p.replaces != "" && r.has(p.name) && r.given[p.name].line == 0
	return p.scope == always || (p.scope == kafkaOnly) == r.modern || inCode
}

// applyProperty stores the given value or else the default. A refused value
// leaves the default too, so that later checks do not blame its neighbours.
func (r *resolver) applyProperty(p *property) {
	if r.has(p.name) && !r.inScope(p) {
		r.explainOutOfScope(p)
	} else if r.has(p.name) {
		before := r.draft
		err := r.applyGiven(p)
		if value := r.raw(p.name); err == nil {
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

func (r *resolver) applyGiven(p *property) error {
	if err := r.expand(p); err != nil {
		return err
	}
	e := r.given[p.name]
	if e.written == "" {
		return p.apply(&r.draft, e.value)
	}
	if err := p.set(&r.draft, e.value); err != nil && p.show(e.written) != e.written {
		return fmt.Errorf("invalid value, once its placeholders are filled in: %w", err)
	} else if err != nil {
		return fmt.Errorf("invalid value from %s: %w", e.written, err)
	}
	return nil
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
		// What a provider gave may be a secret, whatever the property.
		value = cmp.Or(r.given[p.name].written, value)
		if !r.has(p.name) {
			value = cmp.Or(r.given[p.inherits].written, value)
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
	case strings.HasPrefix(key, "zookeeper.ssl."):
		return !r.zkTLSEnabled
	}
	return false
}

// nameInUse returns the modern name of key if that is what set the value.
func (r *resolver) nameInUse(key string) string {
	for _, p := range modernProperties {
		if p.replaces == key && r.has(p.name) && r.inScope(&p) {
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
	r.warnings = append(r.warnings, Warning{Kind: kind, File: e.file, Line: e.line, Key: key, Message: r.conceal(key, fmt.Sprintf(format, args...))})
}

// fail records the first problem with each key.
func (r *resolver) fail(key, format string, args ...any) {
	if r.refused[key] {
		return
	}
	r.refused[key] = true
	e := r.given[key]
	r.problems = append(r.problems, PropertyError{File: e.file, Line: e.line, Key: key, Message: r.conceal(key, fmt.Sprintf(format, args...))})
}
