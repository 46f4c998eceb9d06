package tablemeta

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"
)

// ParseTree decodes an object to any depth: a value is an *Object, []any, string, json.Number, bool or nil.
// It takes JSON that Parse has accepted, which bounds its depth and size.
// It refuses a repeated member, since readers differ on what that means.
func ParseTree(data []byte) (*Object, error) {
	p, err := newParser(data)
	if err != nil {
		return nil, err
	}
	p.decodes = true
	tree := p.object(math.MaxInt)
	return tree, p.repeat
}

// Members returns the text of each member of the metadata file, many times faster than decoding does.
// Of a repeated name, the last value counts, as in Java.
func (m *Metadata) Members() map[string]json.RawMessage {
	members := map[string]json.RawMessage{}
	for p := (parser{rest: bytes.TrimSpace(m.Raw)}); len(p.rest) > 0 && p.more(); {
		name := unquote(bytes.TrimSpace(p.text()))
		p.rest = p.rest[len(":"):]
		members[name] = bytes.TrimSpace(p.text())
	}
	return members
}

// Items returns the text of each item of one of the Members, or nil if that is no list.
func Items(member json.RawMessage) (items []json.RawMessage) {
	if !bytes.HasPrefix(member, []byte("[")) {
		return nil
	}
	for p := (parser{rest: member}); p.more(); {
		items = append(items, bytes.TrimSpace(p.text()))
	}
	return items
}

// A parser splits JSON that is known to be valid. Only more and text allow for white space. It is many times faster than json.Decoder's tokens.
type parser struct {
	rest    []byte
	decodes bool // whether strings, numbers and constants are decoded, or stay text
	repeat  error
}

func newParser(data []byte) (*parser, error) {
	var compact bytes.Buffer
	if err := json.Compact(&compact, data); err != nil {
		return nil, err
	}
	if compact.Bytes()[0] != '{' {
		return nil, errors.New("not a JSON object")
	}
	return &parser{rest: compact.Bytes()}, nil
}

// opened splits a value that is still text.
func opened(value any, depth int) any {
	if text, isText := value.(json.RawMessage); isText {
		return (&parser{rest: text}).value(depth)
	}
	return value
}

// value leaves as text what lies below depth levels.
func (p *parser) value(depth int) any {
	switch {
	case depth > 0 && p.rest[0] == '{':
		return p.object(depth)
	case depth > 0 && p.rest[0] == '[':
		var items []any
		for p.more() {
			items = append(items, p.value(depth-1))
		}
		return items
	case p.decodes:
		return decodeScalar(p.text())
	}
	return p.text()
}

func (p *parser) object(depth int) *Object {
	o := new(Object)
	for p.more() {
		key := unquote(p.text())
		p.rest = p.rest[len(":"):]
		if _, repeated := o.values[key]; repeated && p.repeat == nil {
			p.repeat = fmt.Errorf("it has the member %.60q twice", key)
		}
		o.Put(key, p.value(depth-1))
	}
	return o
}

// more passes a bracket or a comma, and reports whether an item or a member follows.
func (p *parser) more() bool {
	mark := p.rest[0]
	p.rest = bytes.TrimLeft(p.rest[1:], " \t\r\n")
	if mark == ']' || mark == '}' {
		return false
	}
	if p.rest[0] == ']' || p.rest[0] == '}' {
		return p.more()
	}
	return true
}

// text returns the next value or key as it is.
func (p *parser) text() json.RawMessage {
	end := 0
scan:
	for depth := 0; end < len(p.rest); end++ {
		switch c := p.rest[end]; c {
		case '"':
			for end++; p.rest[end] != '"'; end++ {
				if p.rest[end] == '\\' {
					end++
				}
			}
		case '{', '[':
			depth++
		case '}', ']', ',', ':':
			if depth == 0 {
				break scan
			}
			if c == '}' || c == ']' {
				depth--
			}
		}
	}
	text := p.rest[:end:end]
	p.rest = p.rest[end:]
	return text
}

func decodeScalar(text []byte) any {
	switch text[0] {
	case '"':
		return unquote(text)
	case 'n':
		return nil
	case 't', 'f':
		return text[0] == 't'
	}
	return json.Number(text)
}

func unquote(quoted []byte) string {
	if bytes.IndexByte(quoted, '\\') < 0 && utf8.Valid(quoted) {
		return string(quoted[1 : len(quoted)-1])
	}
	var text string
	_ = json.Unmarshal(quoted, &text) // it is valid
	return text
}

func isNull(value any) bool {
	text, _ := value.(json.RawMessage)
	return value == nil || string(text) == "null"
}

func textOf(value any) []byte {
	if text, isText := value.(json.RawMessage); isText {
		return text
	}
	return AppendTree(nil, value)
}

// AppendTree writes a value as compact JSON. In a decoded string it escapes just what Java's Jackson does.
func AppendTree(out []byte, value any) []byte {
	switch value := value.(type) {
	case nil:
		return append(out, "null"...)
	case json.RawMessage:
		return append(out, value...)
	case string:
		out = append(out, '"')
		for _, b := range []byte(value) {
			if i := strings.IndexByte("\"\\\b\t\n\f\r", b); i >= 0 {
				out = append(out, '\\', `"\btnfr`[i])
			} else if b < ' ' {
				out = fmt.Appendf(out, `\u%04X`, b)
			} else {
				out = append(out, b)
			}
		}
		return append(out, '"')
	case []any:
		out = append(out, '[')
		for _, item := range value {
			out = append(AppendTree(out, item), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), ']')
	case *Object:
		out = append(out, '{')
		for _, name := range value.keys {
			out = append(AppendTree(out, name), ':')
			out = append(AppendTree(out, value.values[name]), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), '}')
	}
	return fmt.Append(out, value)
}
