package filter

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode/utf16"
	"unicode/utf8"

	"icefs/internal/format/column"
	"icefs/internal/format/spell"
	"icefs/internal/scan/filter/syntax"
)

// A TextSearch looks for a filter's values in the bytes that are written to it, which have no columns.
type TextSearch struct {
	filter *Filter
	// found has the constants that turned up, for each comparison that seeks any.
	found map[*comparison]map[string]bool
	// window begins with the end of the write before.
	window, folded []byte
	// isCut is set once window no longer begins where the text does.
	isCut  bool
	tokens tokenSearch
}

// A Text is a sought value that a text holds.
type Text struct {
	// Path leads to the column that it was sought in. It is nil for any column.
	Path []int
	Text string
}

// forms are the ways in which text may write a comparison's constants.
type forms struct {
	*substringSet
	origins map[string]string
	longest int
	fold    folder
	// areNumbers is set if they must equal whole numbers.
	areNumbers bool
}

// lazyForms are made for the first text, since most tables have none.
type lazyForms struct {
	once sync.Once
	forms
}

// NewTextSearch returns a search that has seen nothing yet.
func (f *Filter) NewTextSearch() *TextSearch {
	s := &TextSearch{filter: f, found: map[*comparison]map[string]bool{}}
	for _, c := range f.root.comparisons() {
		if c.seeksText() {
			c.inText.once.Do(func() { c.inText.forms = c.newForms() })
			s.found[c] = map[string]bool{}
		}
	}
	return s
}

// NewFileSearch is NewTextSearch for text that may hold rows. It also compares the numbers, dates, times and words there.
func (f *Filter) NewFileSearch() *TextSearch {
	s := f.NewTextSearch()
	s.tokens = tokenSearch{root: f.root, found: map[*comparison]string{}}
	for _, c := range f.root.comparisons() {
		if c.needsTokens() {
			s.tokens.found[c] = ""
		}
	}
	return s
}

// IsMentionedIn reports whether a text has any value that a match must hold. Without a filter it may.
func (f *Filter) IsMentionedIn(text string) bool {
	if f == nil {
		return true
	}
	s := f.NewTextSearch()
	_, _ = s.Write([]byte(text))
	return slices.ContainsFunc(f.root.comparisons(), s.hasSeen)
}

func (c *comparison) seeksText() bool {
	return c.sought != nil && !c.negated && !slices.Contains(c.sought.needles(), "")
}

// newForms takes each constant as it was typed, as rows show it, and as JSON and CSV escape it.
func (c *comparison) newForms() forms {
	f := forms{origins: map[string]string{}, fold: c.sought.fold}
	f.areNumbers = c.op == syntax.Equal && !slices.ContainsFunc(c.tests, func(t *test) bool { return t.Type.Kind != column.Int && t.Type.Kind != column.Long })
	add := func(origin string, texts ...string) {
		for _, form := range f.fold.all(texts) {
			f.origins[form], f.longest = origin, max(f.longest, len(form))
		}
	}
	for key, p := range c.sought.predicates {
		if p == nil || p.inText != nil {
			continue
		}
		for v := range p.all {
			inJSON, _ := v.AppendJSON(nil, &column.Type{Kind: key.kind, Scale: key.scale, Unit: key.unit, Zoned: key.zoned}) // no primitive fails
			shown := strings.Trim(string(inJSON), `"`)
			add(shown, shown)
			if key.kind == column.UUID {
				add(shown, strings.ToUpper(shown))
			}
		}
	}
	for _, text := range c.sought.needles() {
		cases := []string{text}
		if f.fold != nil { // folding does not reach into an escape
			cases = append(cases, strings.ToLower(text), strings.ToUpper(text))
		}
		for _, cased := range slices.Compact(cases) {
			inJSON := spell.String(nil, []byte(cased))
			escaped := string(inJSON[1 : len(inJSON)-1])
			add(text, cased, escaped, strings.ReplaceAll(cased, `"`, `""`), escapeUnicode(escaped, `\u%04x`), escapeUnicode(escaped, `\u%04X`))
		}
	}
	f.substringSet = newSubstringSet(slices.Collect(maps.Keys(f.origins)))
	return f
}

func escapeUnicode(text, format string) string {
	var escaped []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		if unit < utf8.RuneSelf {
			escaped = append(escaped, byte(unit))
		} else {
			escaped = fmt.Appendf(escaped, format, unit)
		}
	}
	return string(escaped)
}

// Write never fails.
func (s *TextSearch) Write(data []byte) (int, error) {
	s.tokens.write(data)
	s.window = append(s.window, data...)
	overlap := 0
	for c, found := range s.found {
		f := &c.inText.forms
		text := f.fold.apply(&s.folded, s.window)
		f.each(text, func(start, end int) bool {
			if !f.areNumbers || isWholeNumber(text, start, end, s.isCut) {
				found[f.origins[string(text[start:end])]] = true
			}
			return true
		})
		overlap = max(overlap, utf8.UTFMax*f.longest+maxZeros) // folding can shorten a character
	}
	s.isCut = s.isCut || len(s.window) > overlap
	s.window = append(s.window[:0], s.window[max(len(s.window)-overlap, 0):]...)
	return len(data), nil
}

// maxZeros is how far a number may be padded, and still be found across two writes.
const maxZeros = 64

// isWholeNumber reports whether a number is not a part of a longer one. One that begins a cut text was judged with the write before.
func isWholeNumber(text []byte, start, end int, isCut bool) bool {
	isDigit := func(b byte) bool { return b >= '0' && b <= '9' }
	if end < len(text) && isDigit(text[end]) {
		return false
	}
	before := bytes.TrimRight(text[:start], "0")
	if len(before) == 0 {
		return !isCut || start >= maxZeros
	}
	return text[start] == '-' || !isDigit(before[len(before)-1])
}

// Found returns the values that the text holds, if it holds enough of them for a match.
func (s *TextSearch) Found() (texts []Text) {
	if s.RulesOut() {
		return nil
	}
	for _, c := range s.filter.root.comparisons() {
		var path []int
		if c.op != anyOp && len(c.tests) > 0 {
			path = c.tests[0].Path
		}
		for _, text := range slices.Sorted(maps.Keys(s.found[c])) {
			texts = append(texts, Text{path, text})
		}
		if token := s.tokens.found[c]; token != "" && len(s.found[c]) == 0 {
			texts = append(texts, Text{path, token})
		}
	}
	return texts
}

func (s *TextSearch) hasSeen(c *comparison) bool {
	return len(s.found[c]) > 0 || s.tokens.found[c] != ""
}

// RulesOut reports whether the text, which has ended, lacks what a match would show.
func (s *TextSearch) RulesOut() bool {
	if len(s.tokens.pending) > 0 {
		s.tokens.flush()
	}
	return !s.filter.root.holds(func(c *comparison) bool {
		if _, hasTokens := s.tokens.found[c]; s.hasSeen(c) || hasTokens && c.tokensDecide() {
			return s.hasSeen(c)
		}
		hasOtherForms := func(t *test) bool { return t.Type.Kind == column.Boolean || t.Type.Kind == column.Binary }
		return !c.seeksText() || c.op == syntax.Equal && slices.ContainsFunc(c.tests, hasOtherForms)
	})
}
