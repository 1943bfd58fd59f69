package config

import (
	"errors"
	"regexp"
	"strings"
)

const (
	jaasQuoted        = `"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`
	jaasOptionPattern = `([\w.-]+)\s*=\s*(` + jaasQuoted + `|[^\s;"']+)`
)

var (
	jaasEntry   = regexp.MustCompile(`^([\w.$]+)\s+(?i:required|requisite|sufficient|optional)((?:\s*` + jaasOptionPattern + `)*)\s*;?$`)
	jaasOption  = regexp.MustCompile(jaasOptionPattern)
	jaasEscape  = regexp.MustCompile(`\\(.)`)
	jaasComment = regexp.MustCompile(jaasQuoted + `|(?s:/\*.*?\*/)|//[^\r\n]*`)
	jaasSection = regexp.MustCompile(`([\w.]+)\s*\{((?:` + jaasQuoted + `|[^"'}])*)\}`)
)

// jaasLogin is one login module's entry.
type jaasLogin struct {
	module  string // the class, without its package
	options map[string]string
}

// take returns the value of an option that goes by any of names, and marks it as used.
func (j jaasLogin) take(names ...string) (value string) {
	for _, name := range names {
		if value == "" {
			value = j.options[name]
		}
		delete(j.options, name)
	}
	return value
}

func (j jaasLogin) takeBool(name string) bool { return strings.EqualFold(j.take(name), "true") }

// parseJAAS reads one entry. Its errors quote nothing.
func parseJAAS(text string) (jaasLogin, error) {
	entry := jaasEntry.FindStringSubmatch(strings.TrimSpace(text))
	if entry == nil {
		return jaasLogin{}, errors.New(`want one entry, MODULE required username="..." password="..."; with a \ at the end of each continued line`)
	}
	j := jaasLogin{module: entry[1][strings.LastIndex(entry[1], ".")+1:], options: map[string]string{}}
	for _, option := range jaasOption.FindAllStringSubmatch(entry[2], -1) {
		value := option[2]
		if value[0] == '"' || value[0] == '\'' {
			value = jaasEscape.ReplaceAllString(value[1:len(value)-1], "$1")
		}
		j.options[option[1]] = value
	}
	if j.hasPassword() {
		if j.takeBool("tokenauth") {
			return jaasLogin{}, errors.New("delegation tokens are not supported")
		}
		if j.options["username"] == "" || j.options["password"] == "" {
			return jaasLogin{}, errors.New("want both a username and a password option")
		}
	}
	return j, nil
}

func (j jaasLogin) hasPassword() bool {
	return strings.HasSuffix(j.module, "PlainLoginModule") || strings.HasSuffix(j.module, "ScramLoginModule")
}

// parseJAASFile reads the section KafkaClient of a login configuration file.
func parseJAASFile(text string) (jaasLogin, error) {
	text = jaasComment.ReplaceAllStringFunc(text, func(match string) string {
		if match[0] == '/' {
			return " "
		}
		return match
	})
	for _, section := range jaasSection.FindAllStringSubmatch(text, -1) {
		if section[1] == "KafkaClient" {
			return parseJAAS(section[2])
		}
	}
	return jaasLogin{}, errors.New("the file has no section KafkaClient { ... };")
}

func checkJAAS(_ *draft, value string) (err error) {
	if value != "" {
		_, err = parseJAAS(value)
	}
	return err
}
