package jsonview

import (
	"encoding/base64"
	"strings"

	"icefs/internal/format/avrofile"
	"icefs/internal/format/spell"
)

// A manifestView renders the fields of lists, manifests and partition
// statistics that Avro's types alone would leave unreadable, or would give away.
type manifestView struct {
	columns  *columns
	showKeys bool
	// fields compiles the specification's fields, and values those that a user named.
	fields, values *compiler

	// summaries are the partition fields whose summaries the present record of a list has yet to give.
	summaries []namedColumn
	summary   namedColumn
	hasSpecID bool // among the fields compiled so far
}

func newManifestCompiler(columns *columns, showKeys bool) *compiler {
	v := &manifestView{columns: columns, showKeys: showKeys, values: newCompiler(nil), summary: namedColumn{bound: hexBound}}
	v.fields = newCompiler(v.special)
	return v.fields
}

// The ids of key_metadata in a manifest and in a list. Readers go by id, so the name may differ.
const fileKeyID, manifestKeyID = 131, 519

func (v *manifestView) special(field avrofile.Field) renderer {
	name, t, inner := field.Name, field.Type, field.Type.NonNull()
	isNumber := inner.Kind == avrofile.Int || inner.Kind == avrofile.Long
	switch {
	case name == "key_metadata", field.ID == fileKeyID, field.ID == manifestKeyID:
		return v.key(t)
	case name == "partition", name == "content_stats":
		return v.values.compile(t)
	case strings.HasSuffix(name, "snapshot_id") && isNumber:
		return optional(t, func(o *output, d *avrofile.Decoder) { o.buf = appendID(o.buf, d.Long()) })
	case name == "partition_spec_id" && isNumber:
		v.hasSpecID = true
		specID := optional(t, func(o *output, d *avrofile.Decoder) {
			id := d.Long()
			o.buf, v.summaries = spell.Integer(o.buf, id), v.columns.partitionFields(id)
		})
		return func(o *output, d *avrofile.Decoder) {
			v.summaries = nil
			specID(o, d)
		}
	case name == "partitions" && inner.Kind == avrofile.Array && inner.Items.NonNull().Kind == avrofile.Record:
		return optional(t, v.partitionSummaries(inner))
	case (name == "lower_bound" || name == "upper_bound") && inner.Kind == avrofile.Bytes:
		return optional(t, func(o *output, d *avrofile.Decoder) { v.summary.bound(o, d.Bytes()) })
	case inner.Kind == avrofile.Array && isPair(inner.Items.NonNull()) && inner.Items.NonNull().Fields[0].Type.NonNull().Kind == avrofile.Int:
		return optional(t, v.byColumn(inner, strings.HasSuffix(name, "_bounds")))
	}
	return nil
}

// optional applies render to the branch of t that NonNull gives.
func optional(t *avrofile.Type, render renderer) renderer {
	if t.Kind != avrofile.Union {
		return render
	}
	return union(t, func(branch *avrofile.Type) renderer {
		if branch == t.NonNull() {
			return render
		}
		return func(o *output, d *avrofile.Decoder) {
			if branch.Kind != avrofile.Null {
				d.Fail("a field has two types")
			}
			o.literal("null")
		}
	})
}

// key hides a value of any type.
func (v *manifestView) key(t *avrofile.Type) renderer {
	return func(o *output, d *avrofile.Decoder) {
		switch branch := d.Branch(t); {
		case branch.Kind == avrofile.Null:
			o.literal("null")
		case !v.showKeys:
			d.Skip(branch)
			o.literal(`"<redacted>"`)
		case branch.Kind == avrofile.Bytes:
			o.buf = append(base64.StdEncoding.AppendEncode(append(o.buf, '"'), d.Bytes()), '"')
		default:
			v.values.compile(branch)(o, d)
		}
	}
}

// byColumn renders counts or bounds, which Avro holds as pairs of a column's id and a value.
func (v *manifestView) byColumn(t *avrofile.Type, isBounds bool) renderer {
	var present namedColumn
	pair := t.Items.NonNull()
	valueType := pair.Fields[1].Type
	value := v.fields.compile(valueType)
	if isBounds && valueType.NonNull().Kind == avrofile.Bytes {
		value = optional(valueType, func(o *output, d *avrofile.Decoder) { present.bound(o, d.Bytes()) })
	}
	return object(t, func(o *output, d *avrofile.Decoder) {
		if d.Branch(t.Items) != pair || d.Branch(pair.Fields[0].Type).Kind != avrofile.Int {
			d.Fail("a count or a bound names no column")
		}
		present = v.columns.byID(d.Long())
		o.literal(present.quotedName)
	}, value)
}

// partitionSummaries adds each partition field's name to its summary, where the spec is known.
func (v *manifestView) partitionSummaries(t *avrofile.Type) renderer {
	if !v.hasSpecID { // it comes later, if at all, and the last record's must not stand in for it
		return v.fields.compile(t)
	}
	members := v.fields.members(t.Items.NonNull())
	summary := optional(t.Items, func(o *output, d *avrofile.Decoder) {
		o.literal("{")
		if v.summary.quotedName != "" {
			o.literal(`"name":` + v.summary.quotedName + ",")
		}
		members(o, d)
		o.end('}')
	})
	return array(t, func(o *output, d *avrofile.Decoder) {
		if len(v.summaries) > 0 {
			v.summary, v.summaries = v.summaries[0], v.summaries[1:]
		}
		summary(o, d)
		v.summary = namedColumn{bound: hexBound}
	})
}
