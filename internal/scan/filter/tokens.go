package filter

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"icefs/internal/base/lazy"
	"icefs/internal/format/column"
	"icefs/internal/scan/filter/syntax"
)

// This file reads the numbers, dates, times and words of a text, for the comparisons that no substring can decide.
// Where text can be read in several ways, each counts.

// tokenSpan is how much text is gathered before it is read.
const tokenSpan = 64 << 10

const (
	clockText = `(\d\d?):(\d\d)(:\d\d(?:[.,]\d+)?)?(?: ?([AaPp])[Mm])?`
	afterDate = `(?:(?:T|,? |:)` + clockText + ` ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?)?`
	monthText = `(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*`
)

var (
	numberToken  = regexp.MustCompile(`\d+(?:\.\d+)?(?:[eE][+-]?\d{1,3})?|\.\d+`)
	groupedToken = regexp.MustCompile(`\d{1,3}(?:[,' ]\d{3})+(?:\.\d+)?`)
	commaToken   = regexp.MustCompile(`\d{1,3}(?:[.' ]\d{3})+(?:,\d+)?|\d+,\d+`)
	clockToken   = lazy.Regexp(clockText)
	dateToken    = lazy.Regexp(`(\d{1,4}|` + monthText + `)[-/. ] ?(\d\d?|` + monthText + `),?[-/. ] ?(\d{1,4})` + afterDate)
	wordToken    = lazy.Regexp(`[\pL\pN][\pL\pN_@.-]*`)

	groupMarks = strings.NewReplacer(",", "", "'", "", " ", "")
	commaMarks = strings.NewReplacer(".", "", "'", "", " ", "", ",", ".")
)

// A tokenSearch has, for each comparison that it judges, the first token that meets it or "".
type tokenSearch struct {
	root    *node
	found   map[*comparison]string
	pending []byte
	work
}

func isCompared(kind column.Kind) bool {
	return isNumber(kind) || isMoment(kind) || kind == column.Time
}

// needsTokens reports whether a match may lack the comparison's constants, as they are written.
func (c *comparison) needsTokens() bool {
	isVarious := func(t *test) bool {
		return isCompared(t.Type.Kind) && t.Type.Kind != column.Int && t.Type.Kind != column.Long
	}
	return !c.seeksText() || (c.op == syntax.Equal || c.op == anyOp) && slices.ContainsFunc(c.tests, isVarious)
}

// tokensDecide reports whether a match must show as a token. A null, an empty list or several words need not.
func (c *comparison) tokensDecide() bool {
	isOpen := func(t *test) bool { return !isCompared(t.Type.Kind) || c.negated && !t.bounded }
	isOrder := c.op != syntax.NotNull && c.op != syntax.Like && c.op != syntax.Contains
	return c.op == anyOp || isOrder && c.other == nil && len(c.tests) > 0 && !slices.ContainsFunc(c.tests, isOpen)
}

func (s *tokenSearch) write(data []byte) {
	if len(s.found) == 0 {
		return
	}
	s.pending = append(s.pending, data...)
	if len(s.pending) < tokenSpan {
		return
	}
	end := bytes.LastIndexAny(s.pending, "\n\";|\t") + 1
	rest := end
	if end == 0 { // one long line: the two parts overlap, and neither has half a number
		end = len(bytes.TrimRight(s.pending, "0123456789."))
		rest = bytes.LastIndexAny(s.pending[:max(end-maxZeros, 0)], ", ") + 1
	}
	if rest == 0 {
		end, rest = len(s.pending), len(s.pending)-maxZeros
	}
	s.read(string(s.pending[:end]))
	s.pending = append(s.pending[:0], s.pending[rest:]...)
}

func (s *tokenSearch) flush() {
	s.read(string(s.pending))
	s.pending = s.pending[:0]
}

func (s *tokenSearch) read(text string) {
	done := map[*column.Type]bool{}
	for _, c := range s.root.comparisons() {
		for _, t := range c.tests {
			isAsked := !c.seeksText() || isCompared(t.Type.Kind)
			if token, isJudged := s.found[c]; !isJudged || token != "" || !isAsked || done[t.Type] || t.op == "" {
				continue
			}
			done[t.Type] = true
			eachToken(t.Type.Kind, text, func(token, reading string) { s.judge(t, token, reading) })
		}
	}
}

// judge counts a token only if it meets all that is asked of its column, as both ends of a range.
func (s *tokenSearch) judge(t *test, token, reading string) {
	comparisons := s.root.comparisons()
	zones := []*time.Location{time.UTC}
	if t.Type.Zoned {
		zones = append(zones, time.Local)
	}
	for _, zone := range zones {
		value, err := column.ParseValue(t.Type, reading, zone)
		if err != nil {
			return
		}
		met := s.candidateOf(comparisons, t.Leaf, Stored{Value: value})
		if met == nil {
			continue
		}
		anyOther := map[*comparison]bool{}
		for _, c := range comparisons {
			anyOther[c] = true
		}
		if _, takesPart := s.root.holdsWith(met, anyOther); !takesPart && t.bounded {
			continue
		}
		for c := range met.passes {
			if first, isJudged := s.found[c]; isJudged && first == "" {
				s.found[c] = token
			}
		}
	}
}

// eachToken calls use with what may be a value of a kind, as it is written and as column.ParseValue takes it.
func eachToken(kind column.Kind, text string, use func(token, reading string)) {
	switch {
	case isNumber(kind):
		eachNumber(text, use)
		if kind.InFloats() {
			eachWord(text, func(word, _ string) {
				if slices.Contains([]string{"nan", "inf", "infinity"}, strings.ToLower(word)) {
					use(word, word)
					use(word, "-"+word)
				}
			})
		}
	case isMoment(kind):
		eachMoment(text, func(token, date, clock string) {
			if kind == column.Date || clock == "" {
				use(token, date)
			} else {
				use(token, date+"T"+clock)
			}
		})
	case kind == column.Time:
		for _, parts := range clockToken().FindAllStringSubmatch(text, -1) {
			use(parts[0], clockOf(parts[1:]))
		}
	default:
		eachWord(text, use)
	}
}

func eachWord(text string, use func(token, reading string)) {
	for _, word := range wordToken().FindAllString(text, -1) {
		use(word, word)
	}
}

func eachNumber(text string, use func(token, reading string)) {
	each := func(form *regexp.Regexp, clean func(string) string) {
		for _, at := range form.FindAllStringIndex(text, -1) {
			token, before := text[at[0]:at[1]], text[:at[0]]
			rest, hasDash := strings.CutSuffix(before, "-")
			isJoined := rest != "" && (unicode.IsLetter(rune(rest[len(rest)-1])) || unicode.IsDigit(rune(rest[len(rest)-1])))
			if hasDash && !isJoined {
				token = "-" + token
			}
			use(token, clean(token))
		}
	}
	each(numberToken, strings.TrimSpace)
	each(groupedToken, groupMarks.Replace)
	each(commaToken, commaMarks.Replace)
}

// eachMoment reads dates with the year first or last, as 20260301, and as seconds or finer since 1970.
func eachMoment(text string, use func(token, date, clock string)) {
	for _, parts := range dateToken().FindAllStringSubmatch(text, -1) {
		clock := ""
		if parts[4] != "" {
			clock = clockOf(parts[4:]) + strings.Replace(parts[8], "UTC", "Z", 1)
		}
		for _, order := range [][3]int{{1, 2, 3}, {3, 2, 1}, {3, 1, 2}} {
			year, month, day := parts[order[0]], parts[order[1]], parts[order[2]]
			if len(month) > 2 {
				month = month[:3]
			}
			for _, layout := range []string{"2006 1 2", "2006 Jan 2", "06 1 2", "06 Jan 2"} {
				if date, err := time.Parse(layout, year+" "+month+" "+day); err == nil {
					use(strings.TrimSpace(parts[0]), date.Format(time.DateOnly), clock)
				}
			}
		}
	}
	for _, token := range numberToken.FindAllString(text, -1) {
		whole, fraction, _ := strings.Cut(token, ".")
		if date, err := time.Parse("20060102", token); err == nil {
			use(token, date.Format(time.DateOnly), "")
		}
		const secondsDigits = 10
		if !slices.Contains([]int{secondsDigits, 13, 16, 19}, len(whole)) {
			continue
		}
		if seconds, err := strconv.ParseInt(whole[:secondsDigits], 10, 64); err == nil && seconds < 1<<31 {
			at := time.Unix(seconds, 0).UTC()
			use(token, at.Format(time.DateOnly), strings.TrimSuffix(at.Format(time.TimeOnly)+"."+whole[secondsDigits:]+fraction, ".")+"Z")
		}
	}
}

// clockOf takes the groups of clockText.
func clockOf(parts []string) string {
	hour, _ := strconv.Atoi(parts[0])
	switch strings.ToLower(parts[3]) {
	case "a":
		hour %= 12
	case "p":
		hour = hour%12 + 12
	}
	return fmt.Sprintf("%02d:%s%s", hour, parts[1], strings.Replace(cmp.Or(parts[2], ":00"), ",", ".", 1))
}
