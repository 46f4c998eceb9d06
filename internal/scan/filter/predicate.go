package filter

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"iter"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"icefs/internal/format/column"
	"icefs/internal/format/spell"
	"icefs/internal/scan/filter/syntax"
)

// anyOp is Contains for text, and Equal for all else.
const anyOp syntax.Op = "any"

// A test asks something of one column. It is true for a list or a map if it is for any item.
type test struct {
	target
	*predicate
	// bounded is set if bounds and partitions tell of the leaf's values.
	bounded bool
}

// A predicate asks something of the values of one type.
type predicate struct {
	op syntax.Op
	// values are the constants in that type, for an order or for equality. Equal
	// without any is never true, and Unequal always is: the type cannot hold them.
	// Of a long list of anything but text or bytes, they are only the first maxProbes+1.
	values []column.Value
	// all yields every value, unless inText is set.
	all iter.Seq[column.Value]
	// fold is applied to text first.
	fold folder
	// numbers and texts hold the values of a list, by the field of a Vector that has them.
	numbers *numberSet
	texts   *textSet
	// inText judges text, or what rows show of another type, where values cannot.
	inText func(text []byte) bool
	// needle is set if inText only looks for that within the text.
	needle []byte
	// inNumber judges a variant's number.
	inNumber func(text string) bool
	// prefix is what all matches of a pattern begin with.
	prefix string
	// span has the least and the greatest of values.
	span func() (least, greatest column.Value)
}

// constants are the right side of a comparison. They make its predicates, one for each type.
type constants struct {
	texts  []string
	fold   folder
	escape string
	// isTyped lets a time be compared with dates.
	isTyped bool

	predicates map[typeKey]*predicate
	// problems has for each text why it suits no type so far.
	problems []error
	suited   []bool
	// substrings is shared by the types.
	substrings *substringSet
	// pattern is set for Like.
	pattern *pattern

	sortOnce sync.Once
	sorted   []string
}

type typeKey struct {
	kind  column.Kind
	scale int
	unit  spell.Unit
	zoned bool
}

// predicate returns nil for a type that suits none of the constants.
func (c *constants) predicate(op syntax.Op, t *column.Type) (p *predicate, err error) {
	if c.predicates == nil {
		c.predicates, c.problems, c.suited = map[typeKey]*predicate{}, make([]error, len(c.texts)), make([]bool, len(c.texts))
		switch op {
		case syntax.Like:
			c.pattern, err = newPattern(c.texts[0], c.escape, c.fold)
		case syntax.Contains, anyOp:
			c.substrings = newSubstringSet(c.fold.all(c.texts))
		}
	}
	key := typeKey{t.Kind, t.Scale, t.Unit, t.Zoned}
	p, isKnown := c.predicates[key]
	if !isKnown && err == nil {
		p = c.newPredicate(op, t)
		c.predicates[key] = p
	}
	return p, err
}

func (c *constants) firstUnsuited() (int, error) {
	for i, problem := range c.problems {
		if problem != nil && !c.suited[i] {
			return i, problem
		}
	}
	return 0, nil
}

func (c *constants) newPredicate(op syntax.Op, t *column.Type) *predicate {
	p := &predicate{op: op, fold: c.fold, all: slices.Values([]column.Value(nil))}
	isText := t.Kind == column.String || t.Kind == column.Variant
	switch {
	case op == syntax.NotNull || t.Kind == column.Null:
	case t.Kind.IsNested():
		return c.compareValues(p, t) // which says why not
	case op == syntax.Like:
		p.inText, p.prefix = c.pattern.matches, c.pattern.prefix
	case op == syntax.Contains || op == anyOp && (isText || t.Kind == column.Binary):
		p.inText, p.needle = c.substrings.isIn, c.substrings.only
	case isText:
		c.compareText(p, t.Kind)
	default:
		return c.compareValues(p, t)
	}
	if t.Kind == column.Variant && op != syntax.NotNull && op != syntax.Like && op != syntax.Contains {
		p.inNumber = numberJudge(op, c.texts)
	}
	for i := range c.suited {
		c.suited[i] = true
	}
	return p
}

func (c *constants) compareText(p *predicate, kind column.Kind) {
	texts := c.fold.all(c.texts)
	if p.op == syntax.Equal && len(texts) > 1 {
		p.inText = newTextSet(texts).has
	} else {
		wanted, accepted := []byte(texts[0]), acceptedBy(p.op)
		p.inText = func(text []byte) bool { return accepted[bytes.Compare(text, wanted)+1] }
	}
	if kind == column.String && c.fold == nil {
		p.values = make([]column.Value, len(texts))
		for i, text := range texts {
			p.values[i] = column.BytesValue([]byte(text))
		}
		p.setSpan(kind)
	}
}

// acceptedBy returns an operator's answers for less, equal and greater.
func acceptedBy(op syntax.Op) [3]bool { return [3]bool{op.Accepts(-1), op.Accepts(0), op.Accepts(1)} }

func (p *predicate) setSpan(kind column.Kind) {
	p.span = sync.OnceValues(func() (column.Value, column.Value) {
		order := func(a, b column.Value) int { return column.Compare(kind, a, b) }
		return slices.MinFunc(p.values, order), slices.MaxFunc(p.values, order)
	})
}

var startsAsDate = regexp.MustCompile(`^[+-]?\d{4,9}-\d\d-\d\d`)

// mayBe spares a search in any column the parsing of what cannot be of a kind, and keeps 1 from meaning true.
func mayBe(kind column.Kind, text string) bool {
	switch {
	case isNumber(kind):
		return syntax.IsNumber(text)
	case isMoment(kind):
		return strings.Count(text, "-") >= 2 && startsAsDate.MatchString(text)
	case kind == column.Time:
		return strings.IndexByte(text, ':') == len("15")
	}
	return kind == column.UUID && len(text) >= hex.EncodedLen(16)
}

// compareValues moves a constant that lies between two values of the type to the lower one, and the operator with it.
func (c *constants) compareValues(p *predicate, t *column.Type) *predicate {
	isAny, suitsAny := p.op == anyOp, false
	p.fold = nil
	if isAny {
		p.op = syntax.Equal
	}
	var list valueList
	for i, text := range c.texts {
		if isAny && !mayBe(t.Kind, text) {
			continue
		}
		floor, isExact, err := c.floorOf(t, text)
		if err != nil {
			c.problems[i] = cmp.Or(c.problems[i], err)
			continue
		}
		c.suited[i], suitsAny = true, true
		isBelow := p.op == syntax.Less || p.op == syntax.AtMost
		switch {
		case isExact:
			list.add(t.Kind, floor, len(c.texts))
			if len(p.values) <= maxProbes || t.Kind == column.Binary { // the collector would spend longer on them than the search takes
				p.values = append(p.values, floor)
			}
		case p.op == syntax.Equal || p.op == syntax.Unequal:
		case !floor.Present && isBelow:
			p.op = syntax.Equal
		case !floor.Present:
			p.op = syntax.Unequal
		case isBelow:
			p.op, p.values = syntax.AtMost, []column.Value{floor}
		default:
			p.op, p.values = syntax.Greater, []column.Value{floor}
		}
	}
	if !suitsAny || isAny && len(p.values) == 0 {
		return nil
	}
	p.all = slices.Values(p.values)
	if len(p.values) > 1 {
		p.numbers, p.texts = newNumberSet(list.numbers), newTextSet(list.texts)
		p.span = func() (column.Value, column.Value) { return list.least, list.greatest }
	}
	if len(p.values) > maxProbes {
		p.all = c.exactValues(t, isAny)
	}
	return p
}

func (c *constants) floorOf(t *column.Type, text string) (floor column.Value, isExact bool, err error) {
	floor, isExact, err = column.ParseFloor(t, text, time.Local)
	if err != nil && t.Kind == column.Date && c.isTyped {
		return dayOf(text)
	}
	return floor, isExact, err
}

// exactValues parses a long list again.
func (c *constants) exactValues(t *column.Type, isAny bool) iter.Seq[column.Value] {
	return func(yield func(column.Value) bool) {
		for _, text := range c.texts {
			if isAny && !mayBe(t.Kind, text) {
				continue
			}
			if v, isExact, err := c.floorOf(t, text); err == nil && isExact && !yield(v) {
				return
			}
		}
	}
}

func dayOf(text string) (day column.Value, isMidnight bool, err error) {
	const perDay = spell.SecondsPerDay * int64(spell.Micros)
	at, isExact, err := column.ParseFloor(&column.Type{Kind: column.Timestamp, Unit: spell.Micros}, text, time.UTC)
	sinceMidnight := (at.Int%perDay + perDay) % perDay
	return column.IntValue((at.Int - sinceMidnight) / perDay), isExact && sinceMidnight == 0, err
}

// A valueList gathers the members of a predicate's sets.
type valueList struct {
	numbers         []int64
	texts           []string
	least, greatest column.Value
}

// add takes the most values that the list may come to have.
func (l *valueList) add(kind column.Kind, v column.Value, most int) {
	if !l.least.Present {
		l.least, l.greatest, l.numbers = v, v, make([]int64, 0, most)
	} else if column.Compare(kind, v, l.greatest) > 0 {
		l.greatest = v
	} else if column.Compare(kind, v, l.least) < 0 {
		l.least = v
	}
	switch {
	case kind.InInts():
		l.numbers = append(l.numbers, v.Int)
	case kind.InFloats():
		l.numbers = append(l.numbers, floatKey(v.Float))
	case kind == column.Decimal && len(v.Bytes) <= 8: // a parsed decimal is at its shortest
		l.numbers = append(l.numbers, spell.Unscaled(v.Bytes))
	default:
		l.texts = append(l.texts, string(v.Bytes))
	}
}

// hasDecimal looks among the numbers for one that fits an int64.
func (p *predicate) hasDecimal(number []byte) bool {
	if len(number) > 8 {
		number = column.Shortest(number)
	}
	if len(number) > 8 {
		return p.texts.has(number)
	}
	return p.numbers.has(spell.Unscaled(number))
}

// floatKey is equal for floats that SQL takes for equal.
func floatKey(f float64) int64 {
	switch {
	case f == 0:
		return 0
	case math.IsNaN(f):
		return -1
	}
	return int64(math.Float64bits(f))
}

// exactly returns nil for what is not a number.
func exactly(text string) *big.Rat {
	if !syntax.IsNumber(text) {
		return nil
	}
	number, _ := new(big.Rat).SetString(text)
	return number
}

// numberJudge compares the text of a number with constants, by value.
func numberJudge(op syntax.Op, texts []string) func(string) bool {
	if op != syntax.Equal && op != anyOp {
		wanted := exactly(strings.TrimSpace(texts[0]))
		return func(text string) bool {
			if number := exactly(text); number != nil && wanted != nil {
				return op.Accepts(number.Cmp(wanted))
			}
			return op == syntax.Unequal
		}
	}
	wanted := map[string]bool{}
	for _, text := range texts {
		wanted[numberKey(strings.TrimSpace(text))] = true
	}
	delete(wanted, "")
	return func(text string) bool { return len(wanted) > 0 && wanted[numberKey(text)] }
}

// numberKey is the same for all ways to write a number, and "" for other text.
func numberKey(text string) string {
	if !syntax.IsNumber(text) {
		return ""
	}
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return strconv.FormatInt(whole, 10)
	}
	if number := exactly(text); number != nil {
		return number.RatString()
	}
	return ""
}
