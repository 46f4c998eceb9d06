package javaform

import (
	"icefs/internal/table/tablemeta"
)

// An object is a part of what tablemeta.ParseTree returns.
type object = tablemeta.Object

// asObject returns an empty object for any other value.
func asObject(value any) *object {
	if o, isObject := value.(*object); isObject {
		return o
	}
	return new(object)
}

// fill sets a member that is absent or null.
func fill(o *object, name string, value any) {
	if !o.Has(name) {
		o.Put(name, value)
	}
}

func listOf(o *object, name string) []any {
	list, _ := o.Value(name).([]any)
	return list
}

// editText changes a member that is a string.
func editText(o *object, name string, edit func(string) string) {
	if text, isText := o.Value(name).(string); isText {
		o.Put(name, edit(text))
	}
}
