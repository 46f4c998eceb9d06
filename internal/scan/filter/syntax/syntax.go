// Package syntax reads the text of a condition: SQL's WHERE for columns and constants, and the short form
// COLUMN OP VALUE. It knows no table, so the caller chooses between the two.
//
// The SQL parsers for Go are whole dialects of several megabytes, need cgo, or are MySQL's, in which "x" is text.
package syntax

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"icefs/internal/base/fault"
)

// The limits of one condition. A list counts as one comparison.
const (
	MaxBytes       = 1 << 20
	MaxDepth       = 100
	MaxComparisons = 2000
)

// An Op says what a Node asks.
type Op string

// The first three join Parts. The others compare Left with Right, which only In has several of and the last two none.
const (
	And, Or, Not     Op = "and", "or", "not"
	Equal, Unequal   Op = "=", "!="
	Less, AtMost     Op = "<", "<="
	Greater, AtLeast Op = ">", ">="
	In, Contains     Op = "in", "~"
	Like, ILike      Op = "like", "ilike"
	NotNull, IsTrue  Op = "is not null", "is true"
)

var signs = map[string]Op{"=": Equal, "==": Equal, "!=": Unequal, "<>": Unequal, "<": Less, "<=": AtMost, ">": Greater, ">=": AtLeast, "~": Contains}

// Accepts takes the result of comparing the left side with the right.
func (op Op) Accepts(order int) bool {
	switch op {
	case Equal:
		return order == 0
	case Unequal:
		return order != 0
	case Less:
		return order < 0
	case AtMost:
		return order <= 0
	case Greater:
		return order > 0
	}
	return order >= 0
}

// A Node is a condition, or a part of one.
type Node struct {
	Op    Op
	Parts []*Node
	Left  Operand
	Right []Operand
	// Escape is a pattern's escape character, or "".
	Escape string
}

// An OperandKind tells names from constants.
type OperandKind uint8

// A Word is a name without quotes, which may also be a constant that SQL has no keyword for, such as NaN.
const (
	Word OperandKind = iota
	QuotedName
	Text
	Number
	Boolean
	Null
	// Typed is a constant with the name of its type.
	Typed
)

// An Operand is one side of a comparison.
type Operand struct {
	Kind OperandKind
	// Text is a constant as it was typed, without quotes, or a name's Parts with dots between.
	Text  string
	Parts []string
	// Type is that of a Typed constant, in lower case.
	Type string
	// At is its place in the condition.
	At int
}

// IsName reports whether the operand may be a column.
func (o Operand) IsName() bool { return o.Kind <= QuotedName }

var typeNames = []string{"date", "time", "timestamp", "timestamptz", "uuid"}

// CheckSize refuses a condition that is past the limit, in either form.
func CheckSize(source string) error {
	if len(source) > MaxBytes {
		return fault.Usagef("a condition has %d bytes, and the limit is %d", len(source), MaxBytes)
	}
	return nil
}

// Parse reads SQL. Its error is a usage error that points at its place.
func Parse(source string) (*Node, error) {
	p := &parser{source: source, err: CheckSize(source)}
	p.advance()
	root := p.or()
	if p.next.kind != endToken {
		p.fail("expected and, or, or the end")
	}
	if p.err != nil {
		return nil, p.err
	}
	return root, nil
}

// A parser keeps its first error, and sees only the end after that.
type parser struct {
	source             string
	next               token
	depth, comparisons int
	err                error
}

func (p *parser) advance() (taken token) {
	taken = p.next
	if p.err == nil {
		p.next = scan(p.source, taken.end, taken.kind == signToken && taken.text == ".")
	}
	if p.next.kind == badToken {
		p.fail(p.next.text)
	}
	return taken
}

func (p *parser) fail(problem string) {
	if p.err == nil {
		p.err = ErrorAt(p.source, p.next.start, errors.New(problem))
	}
	p.next = token{}
}

// take passes a keyword or a sign, if it comes next.
func (p *parser) take(text string) bool {
	found := (p.next.kind == wordToken || p.next.kind == signToken) && strings.EqualFold(p.next.text, text)
	if found {
		p.advance()
	}
	return found
}

func (p *parser) expect(text string) {
	if !p.take(text) {
		p.fail(fmt.Sprintf("expected %q", text))
	}
}

func (p *parser) or() *Node { return p.joined(Or, func() *Node { return p.joined(And, p.factor) }) }

func (p *parser) joined(op Op, part func() *Node) *Node {
	parts := []*Node{part()}
	for p.take(string(op)) {
		parts = append(parts, part())
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return &Node{Op: op, Parts: parts}
}

func notIf(negated bool, n *Node) *Node {
	if negated {
		return &Node{Op: Not, Parts: []*Node{n}}
	}
	return n
}

func (p *parser) factor() *Node {
	p.depth++
	defer func() { p.depth-- }()
	if p.depth > MaxDepth {
		p.fail(fmt.Sprintf("it is nested deeper than the limit of %d", MaxDepth))
	}
	if p.take("not") {
		return notIf(true, p.factor())
	}
	if p.take("(") {
		defer p.expect(")")
		return p.or()
	}
	p.comparisons++
	if p.comparisons > MaxComparisons {
		p.fail(fmt.Sprintf("it has more comparisons than the limit of %d: use in (...)", MaxComparisons))
	}
	return p.comparison(p.operand())
}

func (p *parser) comparison(left Operand) *Node {
	with := func(op Op) *Node { return &Node{Op: op, Left: left, Right: []Operand{p.operand()}} }
	if op, isSign := signs[p.next.text]; isSign && p.next.kind == signToken {
		p.advance()
		if p.next.kind == wordToken && strings.EqualFold(p.next.text, "null") {
			p.fail("a comparison with null is never true: write `is null`, or 'null' for the text")
		}
		return with(op)
	}
	if p.take("is") {
		return p.is(left)
	}
	negated := p.take("not")
	switch {
	case p.take("in"):
		p.expect("(")
		list := with(In)
		for p.take(",") {
			list.Right = append(list.Right, p.operand())
		}
		p.expect(")")
		return notIf(negated, list)
	case p.take("between"):
		from := with(AtLeast)
		p.expect("and")
		return notIf(negated, &Node{Op: And, Parts: []*Node{from, with(AtMost)}})
	case p.take("like"):
		return notIf(negated, p.escape(with(Like)))
	case p.take("ilike"):
		return notIf(negated, p.escape(with(ILike)))
	case negated:
		p.fail("expected in, between, like or ilike")
	case p.next.kind != endToken && !slices.Contains([]string{"and", "or", ")"}, strings.ToLower(p.next.text)):
		p.fail("expected =, !=, <, <=, >, >=, ~, in, between, like, ilike or is")
	}
	return &Node{Op: IsTrue, Left: left}
}

func (p *parser) escape(like *Node) *Node {
	if p.take("escape") {
		if p.next.kind != textToken || utf8.RuneCountInString(p.next.text) > 1 {
			p.fail("expected one character in single quotes")
		}
		like.Escape = p.advance().text
	}
	return like
}

func (p *parser) is(left Operand) *Node {
	negated, present := p.take("not"), &Node{Op: NotNull, Left: left}
	switch truth := (&Node{Op: IsTrue, Left: left}); {
	case p.take("null"):
		return notIf(!negated, present)
	case p.take("true"):
		return notIf(negated, &Node{Op: And, Parts: []*Node{present, truth}})
	case p.take("false"):
		return notIf(negated, &Node{Op: And, Parts: []*Node{present, notIf(true, truth)}})
	}
	p.fail("expected null, true or false")
	return nil
}

func (p *parser) operand() Operand {
	if kind := p.next.kind; kind == endToken || kind == signToken {
		p.fail("expected a column or a constant")
	}
	first := p.next
	if (first.kind == wordToken || first.kind == quotedToken) && strings.HasPrefix(p.source[first.end:], ".") {
		return p.dottedName()
	}
	p.advance()
	o := Operand{Text: first.text, Parts: []string{first.text}, At: first.start}
	switch word := strings.ToLower(first.text); {
	case first.kind == textToken && p.take("::"):
		o.Kind, o.Type = Typed, strings.ToLower(p.next.text)
		if !slices.Contains(typeNames, o.Type) {
			p.fail("expected one of " + strings.Join(typeNames, ", "))
		}
		p.advance()
	case first.kind == textToken:
		o.Kind = Text
	case first.kind == numberToken:
		o.Kind = Number
	case first.kind == quotedToken:
		o.Kind = QuotedName
	case word == "null":
		o.Kind = Null
	case word == "true" || word == "false":
		o.Kind = Boolean
	case p.next.kind == textToken && slices.Contains(typeNames, word):
		o.Kind, o.Type, o.Text = Typed, word, p.advance().text
	}
	return o
}

func (p *parser) dottedName() Operand {
	o := Operand{At: p.next.start}
	for p.next.kind == wordToken || p.next.kind == quotedToken {
		o.Parts = append(o.Parts, p.next.text)
		if p.next.kind == quotedToken {
			o.Kind = QuotedName
		}
		end := p.next.end
		if !strings.HasPrefix(p.source[end:], ".") {
			p.advance()
			o.Text = strings.Join(o.Parts, ".")
			return o
		}
		p.next = token{signToken, ".", end, end + 1} // or .1 would be a number
		p.advance()
	}
	p.fail("expected a name after the dot")
	return o
}
