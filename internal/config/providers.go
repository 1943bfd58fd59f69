package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Kafka's config providers fill in ${name:key} and ${name:path:key}. Each name
// is listed in config.providers, and has its class in config.providers.NAME.class.

const providersKey = "config.providers"

var placeholder = regexp.MustCompile(`\$\{([^}:]*):(?:([^}]*?):)?([^}]*)\}`)

// A provider looks up one value. param returns one of its own settings.
type provider func(param func(string) string, path, key string) (string, error)

// providers goes by the class without its package, because Strimzi has its own.
var providers = map[string]provider{
	"EnvVarConfigProvider":    fromEnvironment,
	"FileConfigProvider":      fromFile,
	"DirectoryConfigProvider": fromDirectory,
}

func (r *resolver) declared(name string) bool {
	return slices.Contains(list(r.raw(providersKey)), name)
}

// providerSetting reports whether key configures a provider that is listed.
func (r *resolver) providerSetting(key string) bool {
	return slices.ContainsFunc(list(r.raw(providersKey)), func(name string) bool {
		rest, ok := strings.CutPrefix(key, providersKey+"."+name+".")
		return ok && (rest == "class" || strings.HasPrefix(rest, "param."))
	})
}

// expand fills in the placeholders of a given property. Those of a provider that
// is not listed stay, as in Java. One that cannot be filled is an error, where
// Java would go on with the placeholder for a password.
func (r *resolver) expand(p *property) (err error) {
	e := r.given[p.name]
	literal := e.value
	expanded := placeholder.ReplaceAllStringFunc(e.value, func(match string) string {
		parts := placeholder.FindStringSubmatch(match)
		if !r.declared(parts[1]) {
			return match
		}
		value, failure := r.provide(parts[1], parts[2], parts[3])
		if failure != nil && err == nil {
			err = fmt.Errorf("cannot fill in %s: %w", match, failure)
		}
		r.provided[value], literal = match, strings.Replace(literal, match, "", 1)
		return value
	})
	if err != nil {
		return err
	}
	if p.secret && strings.Contains(literal, "${") {
		r.warn(Risky, p.name, "taken literally; ${...} is not expanded unless config.providers lists its provider")
	}
	if expanded != e.value {
		e.written, e.value = e.value, strings.TrimSpace(expanded)
		r.given[p.name] = e
	}
	return nil
}

func (r *resolver) provide(name, path, key string) (string, error) {
	prefix := providersKey + "." + name + "."
	class := r.raw(prefix + "class")
	lookUp := providers[class[strings.LastIndex(class, ".")+1:]]
	if lookUp == nil {
		return "", fmt.Errorf("%sclass must be Kafka's EnvVarConfigProvider, FileConfigProvider or DirectoryConfigProvider", prefix)
	}
	return lookUp(func(param string) string { return r.raw(prefix + "param." + param) }, path, key)
}

var quotation = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// conceal takes what providers gave for key out of a message about it. A
// quotation may hold a part of such a value, so none is left. Elsewhere a value
// too short to be a secret stays, as it would match ordinary words.
func (r *resolver) conceal(key, message string) string {
	written := r.given[key].written
	if written == "" {
		return message
	}
	message = quotation.ReplaceAllLiteralString(message, hiddenValue)
	for value, match := range r.provided {
		if len(value) > 3 && strings.Contains(written, match) {
			message = strings.ReplaceAll(message, value, match)
		}
	}
	return message
}

func fromEnvironment(param func(string) string, path, key string) (string, error) {
	if path != "" {
		return "", errors.New("want only the name of a variable")
	}
	if pattern := param("allowlist.pattern"); pattern != "" {
		allowed, err := regexp.Compile(`^(?:` + pattern + `)$`)
		if err != nil {
			return "", fmt.Errorf("allowlist.pattern: %w", err)
		}
		if !allowed.MatchString(key) {
			return "", errors.New("allowlist.pattern does not allow it")
		}
	}
	value, ok := os.LookupEnv(key)
	if !ok {
		return "", errors.New("the environment variable is not set")
	}
	return value, nil
}

func fromFile(param func(string) string, path, key string) (string, error) {
	if err := checkPath(param, path); err != nil {
		return "", err
	}
	props, err := Load(path, "")
	if err != nil {
		return "", err
	}
	value, ok := props.Get(key)
	if !ok {
		return "", errors.New("the file has no such key")
	}
	return value, nil
}

// fromDirectory drops the line break that an editor leaves at the end of a file.
func fromDirectory(param func(string) string, path, key string) (string, error) {
	if err := checkPath(param, path); err != nil {
		return "", err
	}
	if filepath.Base(key) != key {
		return "", errors.New("want the name of a file in that directory")
	}
	data, err := readFile(filepath.Join(path, key))
	return strings.TrimRight(strings.TrimPrefix(string(data), "\ufeff"), "\r\n"), err
}

func checkPath(param func(string) string, path string) error {
	if path == "" {
		return errors.New("want ${provider:path:key}")
	}
	allowed := list(param("allowed.paths"))
	if len(allowed) > 0 && !slices.ContainsFunc(allowed, func(root string) bool {
		below, err := filepath.Rel(root, path)
		return err == nil && filepath.IsLocal(below)
	}) {
		return errors.New("allowed.paths does not allow it")
	}
	return nil
}
