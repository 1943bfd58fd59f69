package topicfilter

import (
	"fmt"
	"strconv"
	"strings"
)

const (
	maxDepth  = 200
	maxRepeat = 1000
	endOfText = rune(-1)
)

// flaw is the first reason found for refusing an expression.
type flaw struct {
	kind   error
	reason string
}

// parser rewrites a Java expression in the syntax that regexp and regexp2
// share. Names are printable ASCII, so every class becomes a plain list of
// characters, and the flags about line ends have no effect. After a flaw the
// parser acts as if the text had ended.
type parser struct {
	rest []rune
	flaw *flaw

	// relaxed leaves out all that needs regexp2, in such a way that the result
	// matches whatever the expression does, and perhaps more.
	relaxed bool

	foldCase bool
	depth    int
	behind   bool           // inside a look-behind
	settled  []bool         // by group number - 1: whether a back-reference may use it
	names    map[string]int // group numbers

	backtracks bool // needs regexp2
	emptyLoop  bool // repeats something that may match nothing
}

// piece is the translation of part of an expression.
type piece struct {
	text     string
	nullable bool // may match the empty string
	single   bool // matches exactly one character
}

func translate(expr string, relaxed bool) (text string, backtracks bool, _ *flaw) {
	p := &parser{rest: unquote(expr), relaxed: relaxed, names: make(map[string]int)}
	whole := p.alternatives()
	if len(p.rest) > 0 {
		p.invalid("a ) closes no group")
	}
	// Engines differ in what they keep of a turn that matched nothing.
	if p.backtracks && p.emptyLoop {
		p.unsupported("it repeats a group that may match nothing")
	}
	return whole.text, p.backtracks, p.flaw
}

// unquote replaces \Q...\E by escapes, which Java also does before parsing.
func unquote(expr string) []rune {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(expr, `\`)
		out.WriteString(before)
		switch {
		case !found:
			return []rune(out.String())
		case strings.HasPrefix(after, "Q"):
			var quoted string
			quoted, expr, _ = strings.Cut(after[1:], `\E`)
			for _, r := range quoted {
				fmt.Fprintf(&out, `\x{%x}`, r)
			}
		default:
			n := min(1, len(after))
			out.WriteString(`\` + after[:n])
			expr = after[n:]
		}
	}
}

func (p *parser) refuse(kind error, reason string) {
	if p.flaw == nil {
		p.flaw = &flaw{kind: kind, reason: reason}
	}
	p.rest = nil
}

func (p *parser) invalid(reason string)     { p.refuse(ErrInvalid, reason) }
func (p *parser) unsupported(reason string) { p.refuse(ErrUnsupported, reason) }

func (p *parser) peek() rune {
	if len(p.rest) == 0 {
		return endOfText
	}
	return p.rest[0]
}

func (p *parser) next() rune {
	r := p.peek()
	p.rest = p.rest[min(1, len(p.rest)):]
	return r
}

func (p *parser) at(prefix string) bool {
	return len(p.rest) >= len(prefix) && string(p.rest[:len(prefix)]) == prefix
}

func (p *parser) take(prefix string) bool {
	if !p.at(prefix) {
		return false
	}
	p.rest = p.rest[len(prefix):]
	return true
}

// span takes up to limit characters that are in chars.
func (p *parser) span(chars string, limit int) string {
	var taken []rune
	for len(taken) < limit && p.peek() != endOfText && strings.ContainsRune(chars, p.peek()) {
		taken = append(taken, p.next())
	}
	return string(taken)
}

func (p *parser) alternatives() piece {
	var text strings.Builder
	anyNullable, nullable := false, true
	for p.peek() != endOfText && p.peek() != ')' {
		if p.take("|") {
			text.WriteByte('|')
			anyNullable, nullable = anyNullable || nullable, true
			continue
		}
		groups := len(p.settled)
		item := p.atom()
		if item.text != "" {
			item = p.quantified(item, groups)
		}
		text.WriteString(item.text)
		nullable = nullable && item.nullable
	}
	return piece{text: text.String(), nullable: anyNullable || nullable}
}

func (p *parser) atom() piece {
	switch r := p.next(); r {
	case '(':
		return p.group()
	case '[':
		return p.class().piece()
	case '.':
		return charSet{}.negate().piece()
	case '^':
		return piece{text: `\A`, nullable: true}
	case '$':
		return piece{text: `\z`, nullable: true}
	case '\\':
		return p.escape()
	case '*', '+', '?':
		p.invalid(fmt.Sprintf("%c has nothing to repeat", r))
	case '{':
		p.count()
		p.unsupported("a count has nothing to repeat")
	default:
		return p.chars(r, r).piece()
	}
	return piece{}
}

// quantified applies the quantifier that follows item, if there is one. groups
// is how many groups were opened before item.
func (p *parser) quantified(item piece, groups int) piece {
	var optional bool
	quantifier := p.span("*+?", 1)
	counted := quantifier == "" && p.take("{")
	switch {
	case counted:
		n := p.count()
		quantifier, optional = "{"+strconv.Itoa(n)+"}", n == 0
		if item.nullable {
			p.unsupported("it counts repeats of something that may match nothing")
		}
	case quantifier == "":
		return item
	default:
		optional = quantifier != "+"
	}
	if p.behind && (!item.single || !counted && quantifier != "?") {
		p.unsupported("a look-behind holds a repeat, which Java versions treat differently")
	}
	p.emptyLoop = p.emptyLoop || item.nullable && quantifier != "?"
	p.unsettle(groups)

	text := "(?:" + item.text + ")" + quantifier
	switch {
	case p.take("?"):
		text += "?"
	case p.take("+"):
		// Java never goes back into a finished turn of a possessive repeat.
		p.atomic()
		if counted && !item.single { // regexp2 does go back there
			p.unsupported("a group is repeated with {n}+")
		}
		if !p.relaxed {
			text = "(?>(?>" + item.text + ")" + quantifier + ")"
		}
	}
	return piece{text: text, nullable: optional || item.nullable}
}

// count reads the rest of {n}. Normalisation has left no comma for {n,m}.
func (p *parser) count() int {
	text := p.span(digits, maxExprLength)
	if text == "" || !p.take("}") {
		p.invalid("a { does not begin a count such as {3}")
	}
	n, err := strconv.Atoi(text)
	if err != nil || n > maxRepeat {
		p.unsupported("a count is too large")
	}
	return n
}

func (p *parser) atomic() {
	p.backtracks = true
	if p.behind {
		p.unsupported("a look-behind holds a possessive match")
	}
}

// unsettle bars back-references to the groups from index first on. Java does
// not always undo their captures when it backtracks, and other engines do.
func (p *parser) unsettle(first int) { clear(p.settled[first:]) }

func (p *parser) group() piece {
	if p.depth++; p.depth > maxDepth {
		p.unsupported("it is too deeply nested")
	}
	foldCase, behind, groups := p.foldCase, p.behind, len(p.settled)
	open := p.groupOpening()
	if open == "" { // only flags, which last to the end of the enclosing group
		p.depth--
		return piece{nullable: true}
	}
	body := p.alternatives()
	if !p.take(")") {
		p.invalid("a ( is not closed")
	}
	p.foldCase, p.behind = foldCase, behind
	p.depth--
	switch open {
	case "(":
		p.settled[groups] = true
	case "(?:":
	case "(?>":
		p.unsettle(groups)
		if p.relaxed {
			open = "(?:"
		}
	default:
		p.unsettle(groups)
		body.nullable = true
		if p.relaxed {
			open, body.text = "(?:", ""
		}
	}
	return piece{text: open + body.text + ")", nullable: body.nullable}
}

// groupOpening reads what follows a ( and returns its translation.
func (p *parser) groupOpening() string {
	for _, look := range []string{"?=", "?!", "?<=", "?<!"} {
		if p.take(look) {
			p.backtracks = true
			p.behind = p.behind || look[1] == '<'
			return "(" + look
		}
	}
	switch {
	case p.take("?>"):
		p.atomic()
		return "(?>"
	case p.take("?<"):
		p.nameGroup(len(p.settled) + 1)
	case p.take("?"):
		return p.flags()
	}
	p.settled = append(p.settled, false)
	return "("
}

func (p *parser) flags() string {
	const known = "idmsuxUc"
	on, off := p.span(known, maxExprLength), ""
	if p.take("-") {
		off = p.span(known, maxExprLength)
	}
	if strings.ContainsAny(on, "uxUc") {
		p.unsupported("it sets one of the flags u, x, U and c")
	}
	p.foldCase = (p.foldCase || strings.Contains(on, "i")) && !strings.Contains(off, "i")
	if p.take(":") {
		return "(?:"
	}
	if !p.take(")") {
		p.invalid("(? begins no known group or flag")
	}
	return ""
}
