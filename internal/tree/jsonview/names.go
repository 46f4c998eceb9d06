package jsonview

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf16"

	"icefs/internal/table/tablemeta"
)

// unescapedNames returns a function that gives "order id" for the order_x20id that
// Java and PyIceberg write to Parquet. Only the table knows whether that is an escape.
func unescapedNames(meta *tablemeta.Metadata) func(id int, stored string) string {
	namesByID := sync.OnceValue(func() map[int][]string {
		names := map[int][]string{}
		for _, encoded := range meta.Schemas {
			var schema any
			_ = json.Unmarshal(encoded, &schema) // a malformed one names nothing
			gatherNames(names, schema)
		}
		return names
	})
	return func(id int, stored string) string {
		if !strings.HasPrefix(stored, "_") && !strings.Contains(stored, "_x") {
			return stored
		}
		names := namesByID()[id]
		if i := slices.IndexFunc(names, func(name string) bool { return isEscapeOf(stored, name) }); i >= 0 {
			return names[i]
		}
		return stored
	}
}

func gatherNames(names map[int][]string, icebergType any) {
	node, _ := icebergType.(map[string]any)
	fields, _ := node["fields"].([]any)
	for _, field := range fields {
		field, _ := field.(map[string]any)
		id, hasID := field["id"].(float64)
		if name, ok := field["name"].(string); ok && hasID {
			names[int(id)] = append(names[int(id)], name)
		}
		gatherNames(names, field["type"])
	}
	for _, part := range []string{"element", "key", "value"} {
		if partType, found := node[part]; found {
			gatherNames(names, partType)
		}
	}
}

// isEscapeOf allows each character in any form, since writers differ on which ones they escape.
func isEscapeOf(stored, name string) bool {
	if name != "" && name[0] >= '0' && name[0] <= '9' {
		stored = strings.TrimPrefix(stored, "_")
	}
	for _, r := range name {
		high, low := utf16.EncodeRune(r)
		found := false
		for _, form := range []string{string(r), fmt.Sprintf("_x%X", r), fmt.Sprintf("_x%X_x%X", high, low)} {
			if stored, found = strings.CutPrefix(stored, form); found {
				break
			}
		}
		if !found {
			return false
		}
	}
	return stored == ""
}
