package design

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/table/model"
	"icefs/internal/table/tablemeta"
)

// A Term is one field of --partition-by.
type Term struct {
	typed string
	// transform is as a spec names it, and suffix is what Java adds to the column's name.
	transform, suffix string
	column            string
}

const termForms = "write a column, or year(COL), month(COL), day(COL), hour(COL), bucket(N, COL) or truncate(N, COL), with commas between them"

var (
	// transforms has the words of Iceberg, Spark and Trino.
	transforms = map[string]string{
		"identity": "identity", "bucket": "bucket", "truncate": "truncate",
		"year": "year", "years": "year", "month": "month", "months": "month",
		"day": "day", "days": "day", "date": "day", "hour": "hour", "hours": "hour", "date_hour": "hour",
	}
	call = regexp.MustCompile(`(?s)^(\w*)\s*(?:\[\s*(\d+)\s*\])?\s*\((.*)\)$`)
	// quoted matches a name, or one part of a dotted name, in which the quote is doubled.
	quoted = regexp.MustCompile("\"(?:[^\"]|\"\")*\"|`(?:[^`]|``)*`|'(?:[^']|'')*'")
)

// ParsePartitioning reads a list such as "region, day(ts), bucket(8, id)".
func ParsePartitioning(typed string) (terms []Term, err error) {
	for _, item := range splitAtCommas(typed) {
		parts := call.FindStringSubmatch(item)
		switch {
		case parts == nil:
			terms = append(terms, Term{typed: item, transform: "identity", column: item})
		case parts[1] == "": // as in PARTITIONED BY (a, b)
			inner, err := ParsePartitioning(parts[3])
			if err != nil {
				return nil, err
			}
			terms = append(terms, inner...)
		default:
			term, err := parseCall(item, parts[1], append(splitAtCommas(parts[2]), splitAtCommas(parts[3])...))
			if err != nil {
				return nil, err
			}
			terms = append(terms, term)
		}
	}
	return terms, nil
}

// splitAtCommas passes over those within quotes or brackets, and leaves out empty items.
func splitAtCommas(list string) (items []string) {
	masked := quoted.ReplaceAllStringFunc(list, func(name string) string { return strings.Repeat("x", len(name)) })
	start, depth := 0, 0
	for at, letter := range masked + "," {
		switch {
		case letter == '(':
			depth++
		case letter == ')':
			depth--
		case letter == ',' && depth == 0 || at == len(list):
			if item := strings.TrimSpace(list[start:at]); item != "" {
				items = append(items, item)
			}
			start = at + 1
		}
	}
	return items
}

func parseCall(typed, function string, arguments []string) (Term, error) {
	name := transforms[strings.ToLower(function)]
	isSized := name == "bucket" || name == "truncate"
	switch {
	case name == "identity" && len(arguments) == 1:
		return Term{typed, name, "", arguments[0]}, nil
	case name != "" && !isSized && len(arguments) == 1:
		return Term{typed, name, "_" + name, arguments[0]}, nil
	case isSized && len(arguments) == 2:
		for i, argument := range arguments { // Spark has the number first, and Trino last
			if size, err := strconv.ParseInt(argument, 10, 32); err == nil && size > 0 {
				return Term{typed, fmt.Sprintf("%s[%d]", name, size), "_" + strings.TrimSuffix(name, "ate"), arguments[1-i]}, nil
			}
		}
	}
	return Term{}, fault.Usagef("--partition-by cannot use %q: %s", typed, termForms)
}

// find returns the column that a term names. Case counts only if it has to.
func (t Term) find(columns []model.Column) (model.Column, error) {
	bare := quoted.ReplaceAllStringFunc(t.column, func(name string) string {
		quote := name[:1]
		return strings.ReplaceAll(name[1:len(name)-1], quote+quote, quote)
	})
	var alike []model.Column
	var names []string
	for _, c := range columns {
		if c.Name == bare {
			return c, nil
		}
		if strings.EqualFold(c.Name, bare) {
			alike = append(alike, c)
		}
		names = append(names, c.Name)
	}
	switch len(alike) {
	case 0:
		return model.Column{}, fault.Usagef("--partition-by names %q, but the files' columns are %.1000s: %s", bare, strings.Join(names, ", "), termForms)
	case 1:
		return alike[0], nil
	}
	return model.Column{}, fault.Usagef("--partition-by names %q, which could be %q or %q: write it as the files do", bare, alike[0].Name, alike[1].Name)
}

type specField struct {
	Name      string `json:"name"`
	Transform string `json:"transform"`
	SourceID  int    `json:"source-id"`
	ID        int    `json:"field-id"`
}

// Spec returns the partition spec with some terms, and refuses what Java would.
func Spec(schema *model.Schema, terms []Term) (json.RawMessage, error) {
	columns, err := schema.Columns()
	if err != nil {
		return nil, err
	}
	fields := []specField{}
	for i, term := range terms {
		source, err := term.find(columns)
		if err != nil {
			return nil, err
		}
		transform := column.ParseTransform(term.transform)
		if isRepeated(schema, source) {
			return nil, fault.Usagef("--partition-by cannot use %s, since a row has any number of %q: choose a column outside lists and maps", term.typed, source.Name)
		}
		if !transform.Accepts(source.Type) {
			return nil, fault.Usagef("--partition-by cannot use %s, since %q is %s: cast it in the files, or partition otherwise", term.typed, source.Name, source.Type)
		}
		repeats := func(f specField) bool {
			return f.SourceID == source.Type.ID && (f.Transform == term.transform || transform.IsTime() && column.ParseTransform(f.Transform).IsTime())
		}
		if earlier := slices.IndexFunc(fields, repeats); earlier >= 0 {
			return nil, fault.Usagef("--partition-by has both %s and %s, and one says all that the other does: keep one", terms[earlier].typed, term.typed)
		}
		name := source.Name + term.suffix
		for n := 2; term.suffix != "" && isTaken(name, columns, fields); n++ {
			name = fmt.Sprint(source.Name, term.suffix, "_", n)
		}
		fields = append(fields, specField{name, term.transform, source.Type.ID, manifest.FirstPartitionID + i})
	}
	return tablemeta.JSON(map[string]any{"spec-id": 0, "fields": fields}), nil
}

func isRepeated(schema *model.Schema, c model.Column) bool {
	parent, isNested := schema.Column(c.Parent.ID)
	return isNested && (parent.Type.Kind != column.Struct || isRepeated(schema, parent))
}

func isTaken(name string, columns []model.Column, fields []specField) bool {
	return slices.ContainsFunc(columns, func(c model.Column) bool { return strings.EqualFold(c.Name, name) }) ||
		slices.ContainsFunc(fields, func(f specField) bool { return f.Name == name })
}
