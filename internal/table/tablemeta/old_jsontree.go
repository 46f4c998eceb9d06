package tablemeta

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// A treeObject is a JSON object, decoded to any depth, that keeps its members' order.
// A value is a *treeObject, []any, string, json.Number, bool or nil.
type treeObject struct {
	names  []string
	values map[string]any
}

func newTreeObject() *treeObject { return &treeObject{values: map[string]any{}} }

// asObject returns an empty object for any other value.
func asObject(value any) *treeObject {
	if o, isObject := value.(*treeObject); isObject {
		return o
	}
	return newTreeObject()
}

func (o *treeObject) set(name string, value any) {
	if _, found := o.values[name]; !found {
		o.names = append(o.names, name)
	}
	o.values[name] = value
}

// fill sets a member that is absent or null.
func (o *treeObject) fill(name string, value any) {
	if o.values[name] == nil {
		o.set(name, value)
	}
}

func (o *treeObject) drop(names ...string) {
	for _, name := range names {
		delete(o.values, name)
	}
	o.names = slices.DeleteFunc(o.names, func(name string) bool { return slices.Contains(names, name) })
}

func (o *treeObject) list(name string) []any {
	list, _ := o.values[name].([]any)
	return list
}

// editText changes a member that is a string.
func (o *treeObject) editText(name string, edit func(string) string) {
	if text, isText := o.values[name].(string); isText {
		o.values[name] = edit(text)
	}
}

// parseTree takes JSON that Parse has accepted, which bounds its depth and size.
// It refuses a repeated member, since readers differ on what that means.
func parseTree(data []byte) (*treeObject, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	value, err := decodeTree(decoder)
	return asObject(value), err
}

func decodeTree(decoder *json.Decoder) (any, error) {
	token, err := decoder.Token()
	if _, opens := token.(json.Delim); !opens {
		return token, err
	}
	var items []any
	for decoder.More() {
		item, err := decodeTree(decoder)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	if _, err := decoder.Token(); err != nil || token == json.Delim('[') {
		return items, err
	}
	o := newTreeObject()
	for pair := range slices.Chunk(items, 2) {
		name, _ := pair[0].(string)
		if _, repeated := o.values[name]; repeated {
			return nil, fmt.Errorf("it has the member %.60q twice", name)
		}
		o.set(name, pair[1])
	}
	return o, nil
}

// appendTree writes compact JSON, and escapes just what Jackson does.
func appendTree(out []byte, value any) []byte {
	switch value := value.(type) {
	case nil:
		return append(out, "null"...)
	case string:
		out = append(out, '"')
		for _, b := range []byte(value) {
			if i := strings.IndexByte("\"\\\b\t\n\f\r", b); i >= 0 {
				out = append(out, '\\', `"\btnfr`[i])
			} else if b < ' ' {
				out = fmt.Appendf(out, `\u%04X`, b)
			} else {
				out = append(out, b)
			}
		}
		return append(out, '"')
	case []any:
		out = append(out, '[')
		for _, item := range value {
			out = append(appendTree(out, item), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), ']')
	case *treeObject:
		out = append(out, '{')
		for _, name := range value.names {
			out = append(appendTree(out, name), ':')
			out = append(appendTree(out, value.values[name]), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), '}')
	}
	return fmt.Append(out, value)
}
