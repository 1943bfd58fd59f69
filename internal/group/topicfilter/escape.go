package topicfilter

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

const (
	digits    = "0123456789"
	hexDigits = digits + "abcdefABCDEF"
	lower     = "abcdefghijklmnopqrstuvwxyz"
	upper     = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	letters   = lower + upper
	punct     = "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"
)

// shorthands and posixClasses hold the printable ASCII of Java's named classes.
var (
	shorthands = map[rune]string{'d': digits, 'w': letters + digits + "_", 's': " ", 'h': " ", 'v': ""}

	posixClasses = map[string]string{
		"Lower": lower, "Upper": upper, "Alpha": letters, "Digit": digits, "Alnum": letters + digits,
		"Punct": punct, "Graph": letters + digits + punct, "Print": letters + digits + punct + " ",
		"ASCII": letters + digits + punct + " ", "Blank": " ", "Space": " ", "Cntrl": "", "XDigit": hexDigits,
	}
)

// escape translates what follows a backslash outside a class.
func (p *parser) escape() piece {
	switch r := p.peek(); {
	case r == 'A' || r == 'G':
		p.next()
		return piece{text: `\A`, nullable: true}
	case r == 'z' || r == 'Z':
		p.next()
		return piece{text: `\z`, nullable: true}
	case r == 'b' || r == 'B':
		if p.next(); p.peek() == '{' {
			p.unsupported(`\b is followed by a brace`)
		}
		return piece{text: `\` + string(r), nullable: true}
	case r >= '1' && r <= '9':
		n := int(p.next() - '0')
		for d := p.peek() - '0'; d >= 0 && d <= 9 && n*10+int(d) <= len(p.settled); d = p.peek() - '0' {
			n = n*10 + int(p.next()-'0')
		}
		return p.backReference(n)
	case p.take("k<"):
		n, known := p.names[p.groupName()]
		if !known {
			p.invalid(`\k names no earlier group`)
		}
		return p.backReference(n)
	}
	if set, ok := p.namedClass(); ok {
		return set.piece()
	}
	r := p.escapedChar()
	return p.chars(r, r).piece()
}

func (p *parser) backReference(n int) piece {
	if n < 1 || n > len(p.settled) || !p.settled[n-1] || p.behind {
		p.unsupported("a back-reference is in a look-behind, or its group is unfinished, repeated or in a look-around")
	}
	p.backtracks = true
	if p.relaxed {
		return piece{text: `(?:.*)`, nullable: true}
	}
	flags := ""
	if p.foldCase {
		flags = "i"
	}
	return piece{text: fmt.Sprintf(`(?%s:\%d)`, flags, n), nullable: true}
}

func (p *parser) groupName() string {
	name := p.span(letters+digits, maxExprLength)
	if name == "" || !unicode.IsLetter(rune(name[0])) || !p.take(">") {
		p.invalid("a group name must be a letter, then letters and digits, then >")
	}
	return name
}

func (p *parser) nameGroup(number int) {
	name := p.groupName()
	if _, taken := p.names[name]; taken {
		p.invalid("two groups are named " + name)
	}
	p.names[name] = number
}

// namedClass reads the rest of \d, \p{Alnum} or the like, if that is next.
func (p *parser) namedClass() (set charSet, ok bool) {
	r := p.peek()
	if r < 'A' || r > 'z' {
		return set, false
	}
	chars, ok := shorthands[unicode.ToLower(r)]
	switch {
	case ok:
		p.next()
		set = setOf(chars)
	case p.take("p") || p.take("P"):
		set = p.property()
	default:
		return set, false
	}
	if unicode.IsUpper(r) {
		set = set.negate()
	}
	return set, true
}

func (p *parser) property() charSet {
	var name string
	if p.take("{") {
		for p.peek() != '}' && p.peek() != endOfText {
			name += string(p.next())
		}
		if !p.take("}") {
			p.invalid(`the name after \p is not closed`)
		}
	} else {
		name = string(p.next())
	}
	var set charSet
	if chars, ok := posixClasses[name]; ok {
		set = setOf(chars)
	} else if table, ok := unicode.Categories[strings.TrimPrefix(name, "Is")]; ok {
		for r := range set {
			set[r] = unicode.Is(table, rune(r))
		}
	} else {
		p.unsupported(fmt.Sprintf("it uses the character property %.50q", name))
	}
	if p.foldCase && set['a'] != set['A'] {
		p.unsupported("Java versions disagree on what (?i) does to the property " + name)
	}
	return set
}

// escapedChar reads an escape that stands for one character.
func (p *parser) escapedChar() rune {
	r := p.next()
	if i := strings.IndexRune("tnrfae", r); i >= 0 {
		return rune("\t\n\r\f\a\x1b"[i])
	}
	switch {
	case r == endOfText:
		p.invalid("it ends in a backslash")
	case r == '0':
		limit := 2
		if p.peek() <= '3' {
			limit = 3
		}
		return p.codePoint(p.span(digits[:8], limit), 8, 1)
	case r == 'x' && p.take("{"):
		r = p.codePoint(p.span(hexDigits, maxExprLength), 16, 1)
		if !p.take("}") {
			p.invalid(`the number after \x is not closed`)
		}
	case r == 'x':
		return p.codePoint(p.span(hexDigits, 2), 16, 2)
	case r == 'u':
		return p.codePoint(p.span(hexDigits, 4), 16, 4)
	case strings.ContainsRune("cNRX", r):
		p.unsupported(fmt.Sprintf(`it uses \%c`, r))
	case strings.ContainsRune(letters+digits, r):
		p.invalid(fmt.Sprintf(`\%c is not an escape here`, r))
	}
	return r
}

func (p *parser) codePoint(text string, base, minDigits int) rune {
	n, err := strconv.ParseInt(text, base, 32)
	if err != nil || len(text) < minDigits || n > unicode.MaxRune {
		p.invalid("a numeric escape is malformed")
	}
	if n >= 0xd800 && n <= 0xdfff {
		p.unsupported("it escapes half of a surrogate pair")
	}
	return rune(n)
}
