package console

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/IBM/sarama"
)

// Parser turns a line into a message, as Kafka's LineMessageReader does:
// headers, key and value, of which the first two are optional. Its zero value
// takes the whole line for the value.
type Parser struct {
	keyed, headed, lenient bool

	keySeparator, headersEnd, headersSeparator, headerKeySeparator []byte
	// null is the text of a field that stands for null, or nil.
	null []byte
}

// NewParser also returns warnings about properties that have no effect.
func NewParser(props Properties) (p Parser, warnings []string, err error) {
	r := props.read()
	p = Parser{
		keyed: r.flag("parse.key", false), headed: r.flag("parse.headers", false), lenient: r.flag("ignore.error", false),
		keySeparator:       []byte(r.text("key.separator", "\t")),
		headersEnd:         []byte(r.text("headers.delimiter", "\t")),
		headersSeparator:   []byte(r.text("headers.separator", ",")),
		headerKeySeparator: []byte(r.text("headers.key.separator", ":")),
	}
	if marker, ok := r.lookup("null.marker"); ok {
		p.null = append([]byte{}, marker...)
	}
	marks := map[string]bool{"": true, string(p.headersEnd): true, string(p.headersSeparator): true, string(p.headerKeySeparator): true}
	switch _, separated := props["key.separator"]; {
	case p.keyed && len(p.keySeparator) == 0:
		err = errors.New("key.separator must not be empty")
	case p.headed && len(marks) != 4:
		err = errors.New("headers.delimiter, headers.separator and headers.key.separator must differ, and not be empty")
	case separated && !p.keyed:
		r.warnings = append(r.warnings, "the property key.separator has no effect without parse.key=true")
	}
	for _, key := range []string{"headers.delimiter", "headers.separator", "headers.key.separator"} {
		if _, given := props[key]; given && !p.headed {
			r.warnings = append(r.warnings, "the property "+key+" has no effect without parse.headers=true")
		}
	}
	return p, r.finish("the line reader"), err
}

// HasHeaders reports whether lines begin with headers.
func (p Parser) HasHeaders() bool { return p.headed }

func (p Parser) parse(line []byte) (m *sarama.ProducerMessage, err error) {
	m = new(sarama.ProducerMessage)
	if p.headed {
		if headers, rest, found := bytes.Cut(line, p.headersEnd); found {
			if m.Headers, err = p.parseHeaders(headers); err != nil {
				return nil, err
			}
			line = rest
		} else if !p.lenient {
			return nil, fmt.Errorf("no headers found: the line has no %q (headers.delimiter)", p.headersEnd)
		}
	}
	if p.keyed {
		if key, value, found := bytes.Cut(line, p.keySeparator); found {
			m.Key, line = p.field(key), value
		} else if !p.lenient {
			return nil, fmt.Errorf("no key found: the line has no %q (key.separator)", p.keySeparator)
		}
	}
	m.Value = p.field(line)
	return m, nil
}

func (p Parser) parseHeaders(text []byte) (headers []sarama.RecordHeader, err error) {
	if p.isNull(text) {
		return nil, nil
	}
	for pair := range bytes.SplitSeq(text, p.headersSeparator) {
		key, value, found := bytes.Cut(pair, p.headerKeySeparator)
		switch {
		case !found && !p.lenient:
			return nil, fmt.Errorf("the header %.40q has no %q (headers.key.separator)", pair, p.headerKeySeparator)
		case p.isNull(key):
			return nil, errors.New("a header's key cannot be null (null.marker)")
		case p.isNull(value):
			value = nil
		}
		headers = append(headers, sarama.RecordHeader{Key: key, Value: value})
	}
	return headers, nil
}

func (p Parser) isNull(text []byte) bool { return p.null != nil && bytes.Equal(text, p.null) }

func (p Parser) field(text []byte) sarama.Encoder {
	if p.isNull(text) {
		return nil
	}
	return sarama.ByteEncoder(text)
}
