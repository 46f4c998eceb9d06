package scan

import (
	"bytes"
	"context"
	"io"
	"regexp"
	"sync"
	"unicode"
	"unicode/utf8"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/format/spell"
)

// CSVCounts say what CSV wrote.
type CSVCounts struct {
	Rows int64
	// Formulas counts the cells that got an apostrophe, since a spreadsheet would have run them.
	Formulas int64
}

// CSV writes a header and the rows as RFC 4180 has it. A null is an empty cell, and the empty string "".
// Other values are as in JSON, where a primitive has no quotes.
func CSV(ctx context.Context, dst io.Writer, s *Scan) (counts CSVCounts, err error) {
	header := csvLines{}
	var cells []csvCell
	for _, t := range s.Row().Children {
		header.text = append(header.appendText(header.text, []byte(t.Name)), ',')
		cells = append(cells, csvCellOf(t))
	}
	counts.Formulas = header.formulas
	if _, err := dst.Write(endCSVLine(header.text)); err != nil {
		return counts, err
	}
	spare := sync.Pool{New: func() any { return &csvLines{cells: cells, text: newPartText()} }}
	err = Read(ctx, s, Sink[*csvLines]{
		New: func() *csvLines { return spare.Get().(*csvLines) },
		Use: func(p *csvLines, rows int) error {
			last := p.ends[rows-1]
			counts.Rows += int64(rows)
			counts.Formulas += last.formulas
			_, err := dst.Write(p.text[:last.offset])
			p.text, p.ends, p.formulas = p.text[:0], p.ends[:0], 0
			spare.Put(p)
			return err
		},
	})
	return counts, err
}

// endCSVLine takes cells that each end in a comma.
func endCSVLine(text []byte) []byte { return append(text[:len(text)-1], '\r', '\n') }

// csvLines is the Part that formats rows as CSV.
type csvLines struct {
	cells         []csvCell
	text, scratch []byte
	formulas      int64
	ends          []csvEnd
}

// A csvEnd has a part's totals after one of its lines.
type csvEnd struct {
	offset   int
	formulas int64
}

// A csvCell appends a value that is not null.
type csvCell func(p *csvLines, dst []byte, v *column.Vector, i int) ([]byte, error)

var errLongCSVLine = fault.New(fault.Unsupported, "a row takes over %d bytes as CSV, which is the limit", spell.MaxLine)

func (p *csvLines) Full() bool { return len(p.text) >= PartSize }

func (p *csvLines) Add(b Batch) (added int, err error) {
	for ; added < len(b.Rows) && !p.Full(); added++ {
		text, i := p.text, b.Rows[added]
		for c, appendCell := range p.cells {
			if v := b.Root.Children[c]; !v.IsNull(i) {
				text, err = appendCell(p, text, v, i)
			}
			if err != nil {
				return added, err
			}
			if len(text) > len(p.text)+spell.MaxLine {
				return added, errLongCSVLine
			}
			text = append(text, ',')
		}
		p.text = endCSVLine(text)
		p.ends = append(p.ends, csvEnd{len(p.text), p.formulas})
	}
	return added, nil
}

func csvCellOf(t *column.Type) csvCell {
	appendJSON := column.JSON(t)
	switch {
	case t.Kind == column.Null:
		return func(_ *csvLines, dst []byte, _ *column.Vector, _ int) ([]byte, error) { return dst, nil }
	case t.Kind == column.String:
		return func(p *csvLines, dst []byte, v *column.Vector, i int) ([]byte, error) {
			return p.appendText(dst, v.Bytes[i]), nil
		}
	case t.Kind.IsNested() || t.Kind == column.Variant:
		return func(p *csvLines, dst []byte, v *column.Vector, i int) (_ []byte, err error) {
			p.scratch, err = appendJSON(p.scratch[:0], v, i)
			return appendQuoted(dst, "", p.scratch), err
		}
	}
	return func(_ *csvLines, dst []byte, v *column.Vector, i int) ([]byte, error) {
		start := len(dst)
		dst, err := appendJSON(dst, v, i)
		if err == nil && dst[start] == '"' && len(dst) > start+len(`""`) { // these have no escapes
			dst = append(dst[:start], dst[start+1:len(dst)-1]...)
		}
		return dst, err
	}
}

// needsQuotes also marks what spreadsheets split cells at in some countries.
var needsQuotes = [256]byte{',': 1, '"': 1, '\r': 1, '\n': 1, ';': 1, '\t': 1}

func (p *csvLines) appendText(dst, text []byte) []byte {
	var special, allBits byte
	for _, c := range text {
		special |= needsQuotes[c]
		allBits |= c
	}
	if allBits >= utf8.RuneSelf && !utf8.Valid(text) {
		text = bytes.ToValidUTF8(text, []byte(string(utf8.RuneError)))
	}
	switch {
	case len(text) > 0 && isFormula(text):
		p.formulas++
		return appendQuoted(dst, "'", text)
	case len(text) == 0 || special != 0:
		return appendQuoted(dst, "", text)
	}
	return append(dst, text...)
}

var negativeNumber = regexp.MustCompile(`^-\d+(\.\d+)?$`)

// isFormula looks past spaces, which an import may trim, and knows the wide signs of East Asian text.
func isFormula(text []byte) bool {
	if text[0] >= 'A' && text[0] <= 'z' {
		return false
	}
	switch first, _ := utf8.DecodeRune(bytes.TrimLeftFunc(text, unicode.IsSpace)); first {
	case '=', '+', '@', '＝', '＋', '－', '＠':
		return true
	case '-':
		return !negativeNumber.Match(text)
	}
	return text[0] == '\t' || text[0] == '\r'
}

func appendQuoted(dst []byte, prefix string, text []byte) []byte {
	dst = append(append(dst, '"'), prefix...)
	for {
		before, after, found := bytes.Cut(text, []byte{'"'})
		dst = append(append(dst, before...), '"')
		if !found {
			return dst
		}
		dst = append(dst, '"')
		text = after
	}
}
