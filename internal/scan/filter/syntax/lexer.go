package syntax

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
)

type tokenKind uint8

const (
	endToken tokenKind = iota
	wordToken
	numberToken
	textToken
	quotedToken
	signToken
	// badToken has a complaint for its text.
	badToken
)

type token struct {
	kind tokenKind
	// text is without its quotes.
	text       string
	start, end int
}

const numberPattern = `[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,4})?`

var (
	leadingNumber = regexp.MustCompile(`^` + numberPattern)
	wholeNumber   = regexp.MustCompile(`^` + numberPattern + `$`)
	leadingWord   = regexp.MustCompile(`^[\pL\pM\pN_$]+`)
	leadingSign   = regexp.MustCompile(`^(?:[=!<>]=|<>|::|[=<>~(),.])`)
)

// IsNumber reports whether a text is a decimal number, with an exponent of at most four digits.
func IsNumber(text string) bool {
	if text == "" || !strings.Contains("+-.0123456789", text[:1]) {
		return false
	}
	return !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' }) || wholeNumber.MatchString(text) // the first is quicker
}

// isBlank takes in what copying from a page or a file leaves around a text.
func isBlank(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' }

// scan returns the token at or after a place. After a name's dot, digits are a word.
func scan(source string, at int, afterDot bool) token {
	rest := strings.TrimLeftFunc(source[at:], isBlank)
	start := len(source) - len(rest)
	plain := func(kind tokenKind, text string) token { return token{kind, text, start, start + len(text)} }
	if rest == "" {
		return plain(endToken, "")
	}
	if rest[0] == '\'' || rest[0] == '"' {
		return scanQuoted(source, start)
	}
	if number := leadingNumber.FindString(rest); number != "" && !afterDot && !leadingWord.MatchString(rest[len(number):]) {
		return plain(numberToken, number)
	}
	if word := leadingWord.FindString(rest); word != "" {
		return plain(wordToken, word)
	}
	if sign := leadingSign.FindString(rest); sign != "" {
		return plain(signToken, sign)
	}
	return token{badToken, `this character needs straight quotes around it: 'text' or "column"`, start, start}
}

func scanQuoted(source string, start int) token {
	quote, kind := source[start:start+1], textToken
	if quote == `"` {
		kind = quotedToken
	}
	for end := start + 1; ; end++ {
		length := strings.Index(source[end:], quote)
		if length < 0 {
			return token{badToken, "this quote is never closed (a quote within quotes is written twice)", start, start}
		}
		end += length + 1
		if !strings.HasPrefix(source[end:], quote) {
			return token{kind, strings.ReplaceAll(source[start+1:end-1], quote+quote, quote), start, end}
		}
	}
}

// ErrorAt returns a usage error that shows a condition, with a mark under one of its bytes.
func ErrorAt(source string, at int, problem error) error {
	const shownBefore, shownAfter = 60, 30
	before, after := []rune(source[:at]), []rune(source[at:])
	lead := text.Escape(string(before[max(len(before)-shownBefore, 0):]))
	return fault.Usagef("at character %d of the condition: %w\n| %s%s\n| %s^", utf8.RuneCountInString(source[:at])+1, problem,
		lead, text.Escape(string(after[:min(len(after), shownAfter)])), strings.Repeat(" ", uniseg.StringWidth(lead)))
}
