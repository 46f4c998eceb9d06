package scan

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/format/spell"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
	"icefs/metaindex"
)

const searchYourself = "search it yourself with `icefs cat`, or remove it through a mount"

var (
	errNotText   = fault.New(fault.Unsupported, "it was written through a mount, and is not UTF-8 text, Parquet or Avro: %s", searchYourself)
	errNoColumns = fault.New(fault.Unsupported, "it was written through a mount, and lacks the columns that it would take to rule these conditions out: %s", searchYourself)
)

// searchWritten looks in a file that was written through a mount, which may hold anything. Rows with the
// conditions' columns are searched as rows, and other rows and text for the conditions' values. All else is a loss.
func (f *finder) searchWritten(file metaindex.File) fileTask {
	place := len(f.places) // tasks run at once, so each has its own
	f.places = append(f.places, nil)
	return func(ctx context.Context) (*fileScan, error) {
		if file.Err != nil {
			return nil, entries.LossOf(file.Path, -1, file.Err)
		}
		search := newTextSearch(f.conditions)
		opened, err := f.open(ctx, &entries.File{File: file})
		if err == nil {
			opened.foreign, opened.byName, opened.byPosition = true, true, false
			if schema := opened.typeToFind(opened.root, model.RootID, false); f.hasColumns(schema) {
				return f.searchRows(opened, RowHit, schema, f.noFates), nil
			}
			err = opened.writeAsText(ctx, search)
			opened.close()
		} else if errors.Is(err, errNotRows) || errors.Is(err, errORC) { // text can begin with "ORC" too
			err = f.writeText(ctx, search, file)
		}
		switch {
		case search.foundAll():
			f.places[place] = search.hits(file.Path, f.model)
			return nil, nil
		case err == nil && !search.rulesOut():
			err = errNoColumns
		}
		return nil, entries.LossOf(file.Path, -1, err)
	}
}

// writeAsText writes all of a file's rows as JSON.
func (f *openFile) writeAsText(ctx context.Context, dst io.Writer) error {
	appendRow := column.JSON(f.root)
	var line []byte
	for g := range f.groups(ctx) {
		err := g.Read(f.root, func(rows int, root *column.Vector) (err error) {
			for i := 0; i < rows && err == nil; i++ {
				if line, err = appendRow(line[:0], root, i); err == nil {
					_, err = dst.Write(line)
				}
			}
			return errors.Join(err, ctx.Err())
		})
		if err != nil {
			return err
		}
	}
	if hasBinary(f.root) { // which JSON shows in hex
		return errNoColumns
	}
	return nil
}

func hasBinary(t *column.Type) bool {
	return t.Kind == column.Binary || slices.ContainsFunc(t.Children, hasBinary)
}

// writeText writes all of a file's bytes, since a value may show in any, and then fails unless they were text.
func (f *finder) writeText(ctx context.Context, dst io.Writer, file metaindex.File) error {
	plain, err := f.table.Files().OpenFile(ctx, file)
	if err != nil {
		return err
	}
	defer func() { _ = plain.Close() }()
	var check textCheck
	if _, err := io.CopyBuffer(io.MultiWriter(dst, &check), io.NewSectionReader(plain, 0, plain.Size()), make([]byte, PartSize)); err != nil {
		return err
	}
	if check.failed || len(check.rest) > 0 {
		return errNotText
	}
	return nil
}

// A textCheck fails at a zero byte, and at anything but UTF-8.
type textCheck struct {
	failed bool
	// rest is the start of a character that the last write cut off.
	rest []byte
}

func (c *textCheck) Write(data []byte) (int, error) {
	all := append(c.rest, data...)
	end := len(all)
	for i := max(end-utf8.UTFMax+1, 0); i < end; i++ {
		if !utf8.FullRune(all[i:]) {
			end = i
		}
	}
	c.failed = c.failed || !utf8.Valid(all[:end]) || bytes.IndexByte(data, 0) >= 0
	c.rest = append(all[:0], all[end:]...)
	return len(data), nil
}

// A needle is the value of an = or a ~, in each of the ways that text may write it.
type needle struct {
	*test
	forms [][]byte
	found bool
}

// A textSearch looks for the values of conditions in the bytes that are written to it.
type textSearch struct {
	needles []*needle
	// window begins with the last overlap bytes of the write before.
	window  []byte
	overlap int
}

func newTextSearch(conditions []condition) *textSearch {
	s := &textSearch{}
	for _, c := range conditions {
		if len(c.tests) == 0 || c.tests[0].op != equal && c.tests[0].op != contains || c.tests[0].text == "" {
			continue
		}
		n := &needle{test: c.tests[0], forms: formsOf(c.tests[0])}
		for _, form := range n.forms {
			s.overlap = max(s.overlap, len(form))
		}
		s.needles = append(s.needles, n)
	}
	return s
}

// formsOf returns a test's value as it was typed, as rows show it, and as JSON and CSV escape it.
func formsOf(t *test) (forms [][]byte) {
	inJSON := spell.String(nil, []byte(t.text))
	if t.value.Present {
		inJSON, _ = t.value.AppendJSON(nil, t.leaf) // only a variant can fail
	}
	shown := strings.TrimSuffix(strings.TrimPrefix(string(inJSON), `"`), `"`)
	texts := []string{t.text, shown, strings.ReplaceAll(t.text, `"`, `""`), escapeUnicode(shown, `\u%04x`), escapeUnicode(shown, `\u%04X`)}
	if t.leaf.Kind == column.UUID {
		texts = append(texts, strings.ToUpper(shown))
	}
	slices.Sort(texts)
	for _, text := range slices.Compact(texts) {
		forms = append(forms, []byte(text))
	}
	return forms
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

func (s *textSearch) Write(data []byte) (int, error) {
	s.window = append(s.window, data...)
	for _, n := range s.needles {
		n.found = n.found || slices.ContainsFunc(n.forms, func(form []byte) bool { return bytes.Contains(s.window, form) })
	}
	s.window = append(s.window[:0], s.window[max(len(s.window)-s.overlap, 0):]...)
	return len(data), nil
}

func (s *textSearch) foundAll() bool {
	return len(s.needles) > 0 && !slices.ContainsFunc(s.needles, func(n *needle) bool { return !n.found })
}

// rulesOut reports whether the text surely lacks a value. Times and fractions have too many forms for that.
func (s *textSearch) rulesOut() bool {
	sureKinds := []column.Kind{column.String, column.Int, column.Long, column.UUID, column.Variant}
	return slices.ContainsFunc(s.needles, func(n *needle) bool {
		return !n.found && (n.op == contains || slices.Contains(sureKinds, n.leaf.Kind))
	})
}

// hits returns one for each value.
func (s *textSearch) hits(path string, m *model.Model) (hits []Hit) {
	for _, n := range s.needles {
		hits = append(hits, Hit{Kind: WrittenFileHit, Path: path, Column: m.DottedName(n.path), Value: spell.String(nil, []byte(n.text))})
	}
	return hits
}
