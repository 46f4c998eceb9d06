package jsonview

import (
	"fmt"
	"strings"
	"unicode/utf16"

	"icefs/internal/format/column"
	"icefs/internal/table/model"
)

// unescaped returns a copy of a file's type that has "order id" for the order_x20id
// that Java and PyIceberg write. Only the table knows whether that is an escape.
func unescaped(t *column.Type, tableModel func() *model.Model) *column.Type {
	copied := *t
	mayBeEscaped := strings.HasPrefix(t.Name, "_") || strings.Contains(t.Name, "_x")
	if mayBeEscaped && tableModel().Field(t.ID) != nil {
		for _, name := range tableModel().Field(t.ID).Names {
			if isEscapeOf(t.Name, name) {
				copied.Name = name
			}
		}
	}
	copied.Children = nil
	for _, child := range t.Children {
		copied.Children = append(copied.Children, unescaped(child, tableModel))
	}
	return &copied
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
