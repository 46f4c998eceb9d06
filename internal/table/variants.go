package table

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"icefs/internal/base/bound"
	"icefs/internal/table/tablemeta"
)

// VariantColumns returns a function that says whether a file's column is a variant in any of
// the table's schemas. Some writers do not say so in the file. A column without an id (-1) goes by
// its path, in which a list's item is "element" and a map's are "key" and "value".
func VariantColumns(meta *tablemeta.Metadata) func(id int, path []string) bool {
	load := sync.OnceValue(func() *variantColumns {
		v := &variantColumns{ids: map[int]bool{}}
		for _, encoded := range meta.Schemas {
			var schema any
			_ = json.Unmarshal(encoded, &schema) // a malformed one names nothing
			v.names = append(v.names, v.gather(schema)...)
		}
		var mapping []mappedField
		if text := []byte(meta.Properties["schema.name-mapping.default"]); bound.JSON(text, "") == nil && json.Unmarshal(text, &mapping) == nil {
			v.names = mapping
		}
		return v
	})
	return func(id int, path []string) bool { return load().has(id, path) }
}

type variantColumns struct {
	ids map[int]bool
	// names is the table's name mapping, or else the names in its schemas.
	names []mappedField
}

type mappedField struct {
	ID     int           `json:"field-id"`
	Names  []string      `json:"names"`
	Fields []mappedField `json:"fields"`
}

// gather notes the variants within a type, and returns its fields.
func (v *variantColumns) gather(icebergType any) (fields []mappedField) {
	add := func(name, jsonID, fieldType any) {
		text, _ := name.(string)
		id, hasID := jsonID.(float64)
		if !hasID {
			return
		}
		if typeName, _ := fieldType.(string); strings.EqualFold(typeName, "variant") {
			v.ids[int(id)] = true
		}
		fields = append(fields, mappedField{int(id), []string{text}, v.gather(fieldType)})
	}
	node, _ := icebergType.(map[string]any)
	members, _ := node["fields"].([]any)
	for _, member := range members {
		member, _ := member.(map[string]any)
		add(member["name"], member["id"], member["type"])
	}
	for _, part := range []string{"element", "key", "value"} {
		add(part, node[part+"-id"], node[part])
	}
	return fields
}

func (v *variantColumns) has(id int, path []string) bool {
	if id >= 0 {
		return v.ids[id]
	}
	return v.hasPath(v.names, path)
}

func (v *variantColumns) hasPath(fields []mappedField, path []string) bool {
	return len(path) > 0 && slices.ContainsFunc(fields, func(f mappedField) bool {
		return slices.Contains(f.Names, path[0]) && (len(path) == 1 && v.ids[f.ID] || v.hasPath(f.Fields, path[1:]))
	})
}
