package tablemeta

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
)

// An Object is a JSON object that keeps its members' order and text, so that
// an edit loses no unknown field and rounds no number. The zero Object is empty.
// It remembers the first edit that failed, and then refuses to be marshalled.
type Object struct {
	keys []string
	// A value is compact text, a json.RawMessage, until an edit opens it into an *Object or a []any.
	values map[string]any
	err    error
}

// ParseObject reads a JSON object. Of a repeated key, the last value counts, as in Java.
func ParseObject(data []byte) (*Object, error) {
	o := new(Object)
	if err := o.UnmarshalJSON(bytes.TrimPrefix(data, []byte(byteOrderMark))); err != nil {
		return nil, err
	}
	return o, nil
}

// UnmarshalJSON replaces o's members.
func (o *Object) UnmarshalJSON(data []byte) error {
	p, err := newParser(data)
	if err == nil {
		*o = *p.object(1)
	}
	return err
}

// Fail records a failure, unless it is nil or there is an earlier one.
func (o *Object) Fail(err error) { o.err = cmp.Or(o.err, err) }

// Err returns the first failure of an edit of o, or of an object in it.
func (o *Object) Err() error { return o.err }

// Get decodes a member into into, and reports whether it did. A number that
// lands in an interface is a json.Number. A null decodes as json.Unmarshal has it.
func (o *Object) Get(key string, into any) bool {
	value, found := o.values[key]
	if !found {
		return false
	}
	decoder := json.NewDecoder(bytes.NewReader(textOf(value)))
	decoder.UseNumber()
	err := decoder.Decode(into)
	if err != nil {
		o.Fail(fmt.Errorf("field %q: %w", key, err))
	}
	return err == nil
}

// Has reports whether a member is there and is not null.
func (o *Object) Has(key string) bool { return !isNull(o.values[key]) }

// Long returns a member that is a whole number, or 0 if there is none.
func (o *Object) Long(key string) (value int64) {
	text, _ := o.values[key].(json.RawMessage)
	if number, err := strconv.ParseInt(string(text), 10, 64); err == nil { // this runs for each snapshot of each commit
		return number
	}
	o.Get(key, &value)
	return value
}

// Text returns a member that is a string, or "" if there is none.
func (o *Object) Text(key string) (value string) {
	if o.IsText(key) {
		return unquote(textOf(o.values[key]))
	}
	o.Get(key, &value)
	return value
}

// IsText reports whether a member is a string.
func (o *Object) IsText(key string) bool { return textOf(o.values[key])[0] == '"' }

// Set replaces a member in its place, or adds it at the end.
func (o *Object) Set(key string, value any) {
	var text bytes.Buffer
	if err := encode(&text, value); err != nil {
		o.Fail(fmt.Errorf("field %q: %w", key, err))
		return
	}
	o.Put(key, json.RawMessage(text.Bytes()))
}

// SetDefault sets a member that is absent or null.
func (o *Object) SetDefault(key string, value any) {
	if !o.Has(key) {
		o.Set(key, value)
	}
}

// Append adds items to a member that is an array, or absent.
func (o *Object) Append(key string, items ...any) {
	list, _ := open[[]any](o, key, 1)
	for _, item := range items {
		var text bytes.Buffer
		if err := encode(&text, item); err != nil {
			o.Fail(fmt.Errorf("field %q: %w", key, err))
			return
		}
		list = append(list, json.RawMessage(text.Bytes()))
	}
	o.Put(key, list)
}

// Edit changes a member that is an object, if there is one.
func (o *Object) Edit(key string, change func(*Object)) {
	if member, found := open[*Object](o, key, 1); found {
		change(member)
		o.Fail(member.err)
	}
}

// Filter changes or drops the items of a member that is an array of objects, if there is one.
func (o *Object) Filter(key string, keep func(*Object) bool) {
	items, found := open[[]any](o, key, 2)
	if !found {
		return
	}
	var kept []any
	for _, item := range items {
		if isNull(item) {
			continue
		}
		object, isObject := opened(item, 1).(*Object)
		if !isObject {
			o.Fail(fmt.Errorf("field %q: an item is not a JSON object", key))
			return
		}
		if keep(object) {
			kept = append(kept, object)
		}
		o.Fail(object.err)
	}
	o.Put(key, kept)
}

// open splits a member to a depth, in its place, and reports whether it is a T. Any other but null is a failure.
func open[T *Object | []any](o *Object, key string, depth int) (member T, found bool) {
	if !o.Has(key) {
		return nil, false
	}
	o.values[key] = opened(o.values[key], depth)
	member, found = o.values[key].(T)
	if !found {
		o.Fail(fmt.Errorf("field %q cannot be %.40s", key, textOf(o.values[key])))
	}
	return member, found
}

// Each changes the items of a member that is an array of objects, if there is one.
func (o *Object) Each(key string, change func(*Object)) {
	o.Filter(key, func(item *Object) bool {
		change(item)
		return true
	})
}

// Value returns a member of an object that ParseTree made, or nil. It is the member itself, not a copy.
func (o *Object) Value(key string) any { return o.values[key] }

// Put is Set for a value of the kinds that Value returns. It makes no copy.
func (o *Object) Put(key string, value any) {
	if o.values == nil {
		o.values = map[string]any{}
	}
	if _, found := o.values[key]; !found {
		o.keys = append(o.keys, key)
	}
	o.values[key] = value
}

// Delete removes those of keys that o has.
func (o *Object) Delete(keys ...string) {
	count := len(o.values)
	for _, key := range keys {
		delete(o.values, key)
	}
	if len(o.values) == count {
		return
	}
	o.keys = slices.DeleteFunc(o.keys, func(key string) bool {
		_, found := o.values[key]
		return !found
	})
}

// Keys returns the members' names in order, in a slice of the caller's own.
func (o *Object) Keys() []string { return slices.Clone(o.keys) }

// SortKeys orders the members, and keeps the order of those that compare equal.
func (o *Object) SortKeys(compare func(a, b string) int) { slices.SortStableFunc(o.keys, compare) }

// MarshalJSON returns compact JSON. Call it directly: json.Marshal would escape <, > and & in the result.
func (o Object) MarshalJSON() ([]byte, error) {
	if o.err != nil {
		return nil, o.err
	}
	return textOf(&o), nil
}

// JSON encodes a value that cannot fail to be encoded, and leaves <, > and & as they are.
func JSON(value any) json.RawMessage {
	var text bytes.Buffer
	if err := encode(&text, value); err != nil {
		panic(err)
	}
	return text.Bytes()
}

func encode(out *bytes.Buffer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	out.Truncate(out.Len() - 1) // the encoder's newline
	return nil
}
