package topicfilter

import (
	"fmt"
	"strings"
)

// charSet says which ASCII characters a class matches.
type charSet [128]bool

func setOf(chars string) (s charSet) {
	for _, r := range chars {
		s[r] = true
	}
	return s
}

func (s charSet) negate() charSet {
	for r := range s {
		s[r] = !s[r]
	}
	return s
}

func (s charSet) union(other charSet) charSet {
	for r := range s {
		s[r] = s[r] || other[r]
	}
	return s
}

func (s charSet) intersect(other charSet) charSet {
	return s.negate().union(other.negate()).negate()
}

func (s charSet) piece() piece {
	var ranges strings.Builder
	for r := ' '; r <= '~'; r++ {
		if !s[r] {
			continue
		}
		first := r
		for r < '~' && s[r+1] {
			r++
		}
		fmt.Fprintf(&ranges, `\x%02x-\x%02x`, first, r)
	}
	if ranges.Len() == 0 {
		return piece{text: `\x00`, single: true} // in no name
	}
	return piece{text: "[" + ranges.String() + "]", single: true}
}

// chars returns the characters from first to last, in both cases under (?i).
func (p *parser) chars(first, last rune) (s charSet) {
	for r := max(first, 0); r <= min(last, '~'); r++ {
		s[r] = true
		if p.foldCase && strings.ContainsRune(letters, r) {
			s[r^('a'-'A')] = true
		}
	}
	return s
}

// class reads the rest of a class in brackets. It refuses the combinations of
// ^, && and nesting whose meaning has changed between Java versions.
func (p *parser) class() charSet {
	if p.depth++; p.depth > maxDepth {
		p.unsupported("it is too deeply nested")
	}
	negated := p.take("^")
	set, nested, plain := p.classOperand(true)
	compound := nested
	for sound := nested || plain; p.take("&&"); {
		var other charSet
		other, nested, plain = p.classOperand(false)
		if !sound || nested == plain {
			p.unsupported("one side of && is empty, or mixes characters with classes")
		}
		set, compound = set.intersect(other), true
	}
	if !p.take("]") {
		p.invalid("a [ is not closed")
	}
	p.depth--
	if !negated {
		return set
	}
	if compound {
		p.unsupported("Java versions disagree on [^...] around && or another class")
	}
	return set.negate()
}

// classOperand reads up to the next && or ], and says whether it met nested
// classes and plain members. A ] at the very start is a plain member.
func (p *parser) classOperand(start bool) (set charSet, nested, plain bool) {
	for ; p.peek() != endOfText && !p.at("&&") && (start || p.peek() != ']'); start = false {
		if p.take("[") {
			set, nested = set.union(p.class()), true
			continue
		}
		if p.peek() == '&' {
			p.unsupported("a class holds a single &")
		}
		set, plain = set.union(p.classMember()), true
	}
	return set, nested, plain
}

// classMember reads one character, range or named class.
func (p *parser) classMember() charSet {
	first := p.next()
	if first == '\\' {
		if p.at("v-") {
			p.unsupported(`\v begins a range`)
		}
		if set, ok := p.namedClass(); ok {
			return set
		}
		first = p.escapedChar()
	}
	if p.at("-]") || p.at("-[") || !p.take("-") {
		return p.chars(first, first)
	}
	last := p.next()
	if last == '\\' {
		if p.at("v") {
			p.unsupported(`\v ends a range`)
		}
		last = p.escapedChar()
	}
	if last < first {
		p.invalid("a range runs backwards or has no end")
	}
	return p.chars(first, last)
}
