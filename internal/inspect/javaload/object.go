package javaload

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A form is what Java's parser takes for a field: one kind of value, and perhaps the lack of one.
type form uint8

const (
	anything form = iota
	integer
	long
	text
	boolean
	list
	dictionary
	textMap

	orAbsent form = 1 << 6
	// orNull allows a null, and absence too.
	orNull form = 1 << 7
)

var formNames = [...]string{"a value", "a 32-bit whole number", "a whole number", "a string", "true or false", "a list", "an object", "an object of strings"}

func (f form) kind() form { return f &^ (orAbsent | orNull) }

func (f form) fits(value any) bool {
	switch value := value.(type) {
	case nil:
		return f&orNull != 0
	case json.Number:
		n, err := value.Int64()
		return err == nil && (f.isOneOf(long) || f.isOneOf(integer) && n == int64(int32(n)))
	case string:
		return f.isOneOf(text)
	case bool:
		return f.isOneOf(boolean)
	case []any:
		return f.isOneOf(list)
	case map[string]any:
		for _, member := range value {
			if _, isText := member.(string); !isText {
				return f.isOneOf(dictionary)
			}
		}
	}
	return f.isOneOf(dictionary, textMap)
}

func (f form) isOneOf(kinds ...form) bool {
	return f.kind() == anything || slices.Contains(kinds, f.kind())
}

type fields map[string]form

// An object is a JSON object with its place in the file. What is not an object has no members.
type object struct {
	c       *checker
	path    string
	members map[string]any
}

func decode(valid []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(valid))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	return value
}

func (o object) pathOf(name string) string { return strings.TrimPrefix(o.path+"."+name, ".") }

func (o object) child(name string, value any) object {
	members, _ := value.(map[string]any)
	return object{o.c, o.pathOf(name), members}
}

func (o object) has(name string) bool {
	_, found := o.members[name]
	return found
}

func (o object) text(name string) string {
	value, _ := o.members[name].(string)
	return value
}

func (o object) number(name string) (value int64, found bool) {
	digits, _ := o.members[name].(json.Number)
	value, err := digits.Int64()
	return value, err == nil
}

func (o object) objects(name string) (children []object) {
	items, _ := o.members[name].([]any)
	for i, item := range items {
		children = append(children, o.child(fmt.Sprintf("%s[%d]", name, i), item))
	}
	return children
}

// expect reports the members that do not have their form.
func (o object) expect(wanted fields) {
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		switch value, found := o.members[name]; {
		case !found && wanted[name] == wanted[name].kind():
			o.c.malformed("it lacks %s", o.pathOf(name))
		case found && !wanted[name].fits(value):
			o.c.malformed("%s is not %s", o.pathOf(name), formNames[wanted[name].kind()])
		}
	}
}

// expectWord reports a string that is none of some words, in any case.
func (o object) expectWord(name string, words ...string) {
	if word, isText := o.members[name].(string); isText && !slices.Contains(words, strings.ToLower(word)) {
		o.c.malformed("%s is not %s", o.pathOf(name), strings.Join(words, " or "))
	}
}
