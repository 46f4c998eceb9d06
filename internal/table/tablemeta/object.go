package tablemeta

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// An Object is a JSON object that keeps its members' order and text, so that
// an edit loses no unknown field and rounds no number. The zero Object is empty.
type Object struct {
	keys   []string
	values map[string]json.RawMessage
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

// Get decodes a member into into, if there is one. A number that lands in an
// interface is a json.Number. A null is found, and decodes as json.Unmarshal has it.
func (o *Object) Get(key string, into any) (found bool, err error) {
	if o == nil { // a null in a []*Object
		return false, nil
	}
	value, found := o.values[key]
	if !found {
		return false, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		return true, fmt.Errorf("field %q: %w", key, err)
	}
	return true, nil
}

// Set replaces a member in its place, or adds it at the end.
func (o *Object) Set(key string, value any) error {
	if o == nil {
		return fmt.Errorf("field %q: its object is null", key)
	}
	var text bytes.Buffer
	if err := encode(&text, value); err != nil {
		return fmt.Errorf("field %q: %w", key, err)
	}
	o.put(key, text.Bytes())
	return nil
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
	if o == nil {
		return
	}
	for _, key := range keys {
		delete(o.values, key)
	}
	o.keys = slices.DeleteFunc(o.keys, func(key string) bool { return o.values[key] == nil })
}

// Keys returns the members' names in order, in a slice of the caller's own.
func (o *Object) Keys() []string {
	if o == nil {
		return nil
	}
	return slices.Clone(o.keys)
}

// MarshalJSON returns compact JSON. Call it directly: json.Marshal would escape <, > and & in the result.
func (o Object) MarshalJSON() ([]byte, error) {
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

func encode(out *bytes.Buffer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	out.Truncate(out.Len() - 1) // the encoder's newline
	return nil
}
