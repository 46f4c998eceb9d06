package tablemeta

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// An Object is a JSON object that keeps its members' order and text, so that
// an edit loses no unknown field and rounds no number. The zero Object is empty.
// It remembers the first edit that failed, and then refuses to be marshalled.
type Object struct {
	keys   []string
	values map[string]json.RawMessage
	err    error
}

// ParseObject reads a JSON object. Of a repeated key, the last value counts, as in Java.
func ParseObject(data []byte) (*Object, error) {
	o := new(Object)
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte(byteOrderMark)), o); err != nil {
		return nil, err
	}
	return o, nil
}

// UnmarshalJSON replaces o's members.
func (o *Object) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if token, _ := decoder.Token(); token != json.Delim('{') {
		return errors.New("not a JSON object")
	}
	*o = Object{}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return err
		}
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		key, _ := token.(string)
		o.put(key, value)
	}
	_, err := decoder.Token()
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
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.UseNumber()
	err := decoder.Decode(into)
	if err != nil {
		o.Fail(fmt.Errorf("field %q: %w", key, err))
	}
	return err == nil
}

// Has reports whether a member is there and is not null.
func (o *Object) Has(key string) bool { return o.values[key] != nil && string(o.values[key]) != "null" }

// Long returns a member that is a whole number, or 0 if there is none.
func (o *Object) Long(key string) (value int64) {
	o.Get(key, &value)
	return value
}

// Text returns a member that is a string, or "" if there is none.
func (o *Object) Text(key string) (value string) {
	o.Get(key, &value)
	return value
}

// Set replaces a member in its place, or adds it at the end.
func (o *Object) Set(key string, value any) {
	var text bytes.Buffer
	if err := encode(&text, value); err != nil {
		o.Fail(fmt.Errorf("field %q: %w", key, err))
		return
	}
	o.put(key, text.Bytes())
}

// SetDefault sets a member that is absent or null.
func (o *Object) SetDefault(key string, value any) {
	if !o.Has(key) {
		o.Set(key, value)
	}
}

// Append adds items to a member that is an array, or absent.
func (o *Object) Append(key string, items ...any) {
	var old []json.RawMessage
	o.Get(key, &old)
	all := make([]any, 0, len(old)+len(items))
	for _, item := range old {
		all = append(all, item)
	}
	o.Set(key, append(all, items...))
}

// Edit changes a member that is an object, if there is one.
func (o *Object) Edit(key string, change func(*Object)) {
	var member *Object
	if o.Get(key, &member) && member != nil {
		change(member)
		o.Fail(member.err)
		o.Set(key, member)
	}
}

// Filter changes or drops the items of a member that is an array of objects, if there is one.
func (o *Object) Filter(key string, keep func(*Object) bool) {
	var items []*Object
	if !o.Get(key, &items) || items == nil {
		return
	}
	o.Set(key, slices.DeleteFunc(items, func(item *Object) bool {
		if item == nil {
			return true
		}
		kept := keep(item)
		o.Fail(item.err)
		return !kept
	}))
}

// Each changes the items of a member that is an array of objects, if there is one.
func (o *Object) Each(key string, change func(*Object)) {
	o.Filter(key, func(item *Object) bool {
		change(item)
		return true
	})
}

func (o *Object) put(key string, value json.RawMessage) {
	if o.values == nil {
		o.values = map[string]json.RawMessage{}
	}
	if _, found := o.values[key]; !found {
		o.keys = append(o.keys, key)
	}
	o.values[key] = value
}

// Delete removes those of keys that o has.
func (o *Object) Delete(keys ...string) {
	for _, key := range keys {
		delete(o.values, key)
	}
	o.keys = slices.DeleteFunc(o.keys, func(key string) bool { return o.values[key] == nil })
}

// Keys returns the members' names in order, in a slice of the caller's own.
func (o *Object) Keys() []string { return slices.Clone(o.keys) }

// MarshalJSON returns compact JSON. Call it directly: json.Marshal would escape <, > and & in the result.
func (o Object) MarshalJSON() ([]byte, error) {
	if o.err != nil {
		return nil, o.err
	}
	out := bytes.NewBufferString("{")
	for i, key := range o.keys {
		if i > 0 {
			out.WriteByte(',')
		}
		if err := encode(out, key); err != nil {
			return nil, err
		}
		out.WriteByte(':')
		if err := json.Compact(out, o.values[key]); err != nil {
			return nil, err
		}
	}
	out.WriteByte('}')
	return out.Bytes(), nil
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
