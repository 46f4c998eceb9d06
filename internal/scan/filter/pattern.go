package filter

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// A pattern is the right side of like.
type pattern struct {
	// pieces lie between its wildcards.
	pieces [][]byte
	// prefix is the first of them, and longest the one that says most.
	prefix, longest string
	// withGaps does the work if there is a _.
	withGaps *regexp.Regexp
}

func newPattern(text, escape string, fold folder) (*pattern, error) {
	p := &pattern{pieces: [][]byte{nil}}
	var expression strings.Builder
	var buffer []byte
	isEscaped, hasGaps := false, false
	for len(text) > 0 {
		_, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		text = text[size:]
		switch {
		case !isEscaped && char == escape:
			isEscaped = true
		case !isEscaped && (char == "%" || char == "_"):
			hasGaps = hasGaps || char == "_"
			expression.WriteString(map[string]string{"%": ".*", "_": "."}[char])
			p.pieces = append(p.pieces, nil)
		default:
			isEscaped = false
			folded, last := fold.apply(&buffer, []byte(char)), len(p.pieces)-1
			p.pieces[last] = append(p.pieces[last], folded...)
			expression.WriteString(regexp.QuoteMeta(string(folded)))
		}
	}
	if isEscaped {
		return nil, errors.New("the pattern ends with its escape character")
	}
	p.prefix = string(p.pieces[0])
	for _, piece := range p.pieces {
		if len(piece) > len(p.longest) {
			p.longest = string(piece)
		}
	}
	if !hasGaps {
		return p, nil
	}
	var err error
	p.withGaps, err = regexp.Compile(`(?s)^` + expression.String() + `$`)
	if err != nil {
		return nil, fmt.Errorf("a pattern with _ must be UTF-8, and not huge: %.100s", err.Error())
	}
	return p, nil
}

func (p *pattern) matches(text []byte) bool {
	last := len(p.pieces) - 1
	rest, begins := bytes.CutPrefix(text, p.pieces[0])
	if !begins || last == 0 {
		return begins && len(rest) == 0
	}
	rest, found := bytes.CutSuffix(rest, p.pieces[last])
	for i := 1; i < last && found; i++ {
		_, rest, found = bytes.Cut(rest, p.pieces[i])
	}
	return found && (p.withGaps == nil || p.withGaps.Match(text))
}
