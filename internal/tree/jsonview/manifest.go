package jsonview

import (
	"encoding/base64"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/format/spell"
)

// A manifestView shows the fields of lists, manifests and partition
// statistics that their types alone would leave unreadable, or would give away.
type manifestView struct {
	columns  *columns
	showKeys bool
	// summaries are the partition fields whose summaries the present record of a list has yet to give.
	summaries []namedColumn
	// bound is the format of the column or partition field that is being shown.
	bound boundFormat
}

// members is column.Members for a whole record. It is not safe for concurrent use.
func (m *manifestView) members(record *column.Type) column.Appender {
	members := column.Style(m.style).Members(record)
	return func(dst []byte, v *column.Vector, row int) ([]byte, error) {
		m.summaries = nil // the last record's spec must not stand in for this one's
		m.bound = spell.Hex
		return members(dst, v, row)
	}
}

// The ids of key_metadata in a manifest and in a list. Readers go by id, so the name may differ.
const fileKeyID, manifestKeyID = 131, 519

func (m *manifestView) style(t *column.Type) column.Appender {
	isNumber := t.Kind == column.Int || t.Kind == column.Long
	switch name := t.Name; {
	case name == "key_metadata", t.ID == fileKeyID, t.ID == manifestKeyID:
		return m.key(t)
	case name == "partition", name == "content_stats": // a user named their fields
		return column.JSON(t)
	case strings.HasSuffix(name, "snapshot_id") && isNumber:
		return func(dst []byte, v *column.Vector, i int) ([]byte, error) { return appendID(dst, v.Ints[i]), nil }
	case name == "partition_spec_id" && isNumber:
		return func(dst []byte, v *column.Vector, i int) ([]byte, error) {
			m.summaries = m.columns.partitionFields(int(v.Ints[i]))
			return spell.Integer(dst, v.Ints[i]), nil
		}
	case name == "partitions" && t.Kind == column.List && t.Children[0].Kind == column.Struct:
		return m.partitionSummaries(t.Children[0])
	case (name == "lower_bound" || name == "upper_bound") && t.Kind == column.Binary:
		return m.appendBound
	case t.Kind == column.Map && isByColumn(t):
		return m.byColumn(t, t)
	case t.Kind == column.List && t.Children[0].Kind == column.Struct && isByColumn(t.Children[0]):
		return m.byColumn(t, t.Children[0])
	}
	return nil
}

// key hides a value of any type.
func (m *manifestView) key(t *column.Type) column.Appender {
	switch {
	case !m.showKeys:
		return func(dst []byte, _ *column.Vector, _ int) ([]byte, error) { return append(dst, `"<redacted>"`...), nil }
	case t.Kind == column.Binary && t.Size == 0:
		return func(dst []byte, v *column.Vector, i int) ([]byte, error) {
			dst = base64.StdEncoding.AppendEncode(append(dst, '"'), v.Bytes[i])
			return append(dst, '"'), nil
		}
	}
	return column.JSON(t)
}

func (m *manifestView) appendBound(dst []byte, v *column.Vector, i int) ([]byte, error) {
	if v.IsNull(i) {
		return append(dst, "null"...), nil
	}
	return m.bound(dst, v.Bytes[i]), nil
}

func isByColumn(pair *column.Type) bool {
	return len(pair.Children) == 2 && pair.Children[0].Kind == column.Int
}

// byColumn shows counts or bounds: pairs of a column's id and a value, in a map or in a list.
func (m *manifestView) byColumn(t, pair *column.Type) column.Appender {
	value := column.Style(m.style).JSON(pair.Children[1])
	if strings.HasSuffix(t.Name, "_bounds") && pair.Children[1].Kind == column.Binary {
		value = m.appendBound
	}
	return column.Items("{}", func(dst []byte, pairs *column.Vector, i int) ([]byte, error) {
		if t.Kind == column.List {
			pairs = pairs.Children[0]
		}
		ids := pairs.Children[0]
		if ids.IsNull(i) {
			return dst, fault.New(fault.Corrupt, "malformed Avro: a count or a bound names no column")
		}
		named := m.columns.byID(int(ids.Ints[i]))
		m.bound = named.bound
		dst = append(dst, named.quotedName...)
		return value(append(dst, ':'), pairs.Children[1], i)
	})
}

// partitionSummaries adds each partition field's name to its summary, where the spec is known.
func (m *manifestView) partitionSummaries(summary *column.Type) column.Appender {
	members := column.Style(m.style).Members(summary)
	return column.Items("[]", func(dst []byte, list *column.Vector, i int) ([]byte, error) {
		field := namedColumn{bound: spell.Hex}
		if len(m.summaries) > 0 {
			field, m.summaries = m.summaries[0], m.summaries[1:]
		}
		if list.Children[0].IsNull(i) {
			return append(dst, "null"...), nil
		}
		dst = append(dst, '{')
		if field.quotedName != "" {
			dst = append(dst, `"name":`+field.quotedName+","...)
		}
		m.bound = field.bound
		dst, err := members(dst, list.Children[0], i)
		return spell.End(dst, '}'), err
	})
}
