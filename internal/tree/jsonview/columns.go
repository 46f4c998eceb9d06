package jsonview

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"icefs/internal/base/bound"
	"icefs/internal/format/spell"
	"icefs/internal/table/tablemeta"
)

// A namedColumn is what it takes to show the counts and bounds of a column or a partition field.
type namedColumn struct {
	quotedName string
	bound      boundFormat
}

func newColumn(name string, bound boundFormat) namedColumn {
	return namedColumn{string(spell.String(nil, []byte(name))), bound}
}

var reservedColumns = map[int64]namedColumn{
	math.MaxInt32 - 101: newColumn("file_path", boundFormatOf("string")),
	math.MaxInt32 - 102: newColumn("pos", boundFormatOf("long")),
	math.MaxInt32 - 103: newColumn("row", hexBound),
	math.MaxInt32 - 107: newColumn("_row_id", boundFormatOf("long")),
	math.MaxInt32 - 108: newColumn("_last_updated_sequence_number", boundFormatOf("long")),
}

// maxNameBytes bounds the dotted names, each of which repeats its parent's.
const maxNameBytes = 32 << 20

// columns finds columns in a manifest's own schema, then in the table's.
//
// It walks the JSON itself: iceberg-go refuses a whole schema or spec for one
// type or transform that it does not know, which here costs only that column.
type columns struct {
	meta *tablemeta.Metadata
	// unread holds the schemas that no id has called for yet, the most trusted last.
	unread    []json.RawMessage
	known     map[int64]namedColumn
	taken     map[string]bool
	nameBytes int
	specs     map[int64][]namedColumn
}

func newColumns(ownSchema []byte, meta *tablemeta.Metadata) *columns {
	return &columns{
		meta: meta, unread: append(slices.Clone(meta.Schemas), ownSchema),
		known: map[int64]namedColumn{}, taken: map[string]bool{},
	}
}

// byID names an unknown column by its id.
func (c *columns) byID(id int64) namedColumn {
	if reserved, found := reservedColumns[id]; found {
		return reserved
	}
	for {
		if known, found := c.known[id]; found {
			return known
		}
		if len(c.unread) == 0 {
			return namedColumn{string(appendID(nil, id)), hexBound}
		}
		last := len(c.unread) - 1
		var schema any
		if bound.JSON(c.unread[last], "") == nil && json.Unmarshal(c.unread[last], &schema) == nil {
			c.addChildren("", schema)
		}
		c.unread = c.unread[:last]
	}
}

func (c *columns) addChildren(prefix string, icebergType any) {
	node, _ := icebergType.(map[string]any)
	fields, _ := node["fields"].([]any)
	for _, field := range fields {
		field, _ := field.(map[string]any)
		if name, ok := field["name"].(string); ok {
			c.add(prefix, name, field["id"], field["type"])
		}
	}
	for _, part := range []string{"element", "key", "value"} {
		if partType, found := node[part]; found {
			c.add(prefix, part, node[part+"-id"], partType)
		}
	}
}

func (c *columns) add(prefix, name string, jsonID, icebergType any) {
	number, hasID := jsonID.(float64)
	id := int64(number)
	_, isKnown := c.known[id]
	typeName, isPrimitive := icebergType.(string)
	if !hasID || isKnown && isPrimitive {
		return
	}
	if c.nameBytes += len(prefix) + len(name); c.nameBytes > maxNameBytes {
		return
	}
	name = prefix + name
	if !isKnown {
		shown := name
		if c.taken[name] { // a dropped column, whose name another has now
			shown += "#" + strconv.FormatInt(id, 10)
		}
		c.known[id], c.taken[name] = newColumn(shown, boundFormatOf(typeName)), true
	}
	c.addChildren(name+".", icebergType)
}

type partitionField struct {
	Name      string  `json:"name"`
	Transform string  `json:"transform"`
	SourceID  int64   `json:"source-id"`
	SourceIDs []int64 `json:"source-ids"`
}

// partitionFields returns the fields of a partition spec, or nil if the table has lost it.
func (c *columns) partitionFields(specID int64) []namedColumn {
	if c.specs == nil {
		c.readSpecs()
	}
	return c.specs[specID]
}

func (c *columns) readSpecs() {
	type spec struct {
		ID     int64            `json:"spec-id"`
		Fields []partitionField `json:"fields"`
	}
	var document struct {
		Specs  []spec           `json:"partition-specs"`
		V1Spec []partitionField `json:"partition-spec"`
	}
	_ = json.Unmarshal(c.meta.Raw, &document) // it fills in what it can
	if len(document.Specs) == 0 {
		document.Specs = []spec{{0, document.V1Spec}}
	}
	c.specs = map[int64][]namedColumn{}
	for _, spec := range document.Specs {
		fields := make([]namedColumn, len(spec.Fields))
		for i, field := range spec.Fields {
			fields[i] = newColumn(field.Name, c.resultFormat(field))
		}
		c.specs[spec.ID] = fields
	}
}

// resultFormat goes by the type that a transform yields.
func (c *columns) resultFormat(field partitionField) boundFormat {
	switch transform, _, _ := strings.Cut(strings.ToLower(field.Transform), "["); transform {
	case "bucket", "year", "month", "hour":
		return boundFormatOf("int")
	case "day":
		return boundFormatOf("date")
	case "identity", "truncate", "void":
		if len(field.SourceIDs) == 1 {
			field.SourceID = field.SourceIDs[0]
		}
		return c.byID(field.SourceID).bound
	}
	return hexBound
}
