package rewrite

import (
	"cmp"
	"encoding/json"
	"slices"

	"icefs/internal/table/tablemeta"
)

// A document is a JSON object being edited. It and the objects in it remember
// their first failure, which marshal returns.
type document struct {
	*tablemeta.Object
	err *error
}

func newDocument(object *tablemeta.Object) document { return document{object, new(error)} }

func (d document) fail(err error) { *d.err = cmp.Or(*d.err, err) }

func (d document) get(key string, into any) bool {
	found, err := d.Get(key, into)
	d.fail(err)
	return found && err == nil
}

func (d document) set(key string, value any) { d.fail(d.Set(key, value)) }

func (d document) long(key string) (value int64) {
	d.get(key, &value)
	return value
}

func (d document) text(key string) (value string) {
	d.get(key, &value)
	return value
}

// edit changes a member that is an object, if there is one.
func (d document) edit(key string, change func(document)) {
	var member *tablemeta.Object
	if d.get(key, &member) && member != nil {
		change(document{member, d.err})
		d.set(key, member)
	}
}

// filter changes or drops the items of a member that is an array of objects, if there is one.
func (d document) filter(key string, keep func(document) bool) {
	var items []*tablemeta.Object
	if d.get(key, &items) && items != nil {
		d.set(key, slices.DeleteFunc(items, func(item *tablemeta.Object) bool { return item == nil || !keep(document{item, d.err}) }))
	}
}

// each changes the items of a member that is an array of objects, if there is one.
func (d document) each(key string, change func(document)) {
	d.filter(key, func(item document) bool {
		change(item)
		return true
	})
}

// ids returns one number of each item of a member that is an array of objects.
func (d document) ids(key, idKey string) (ids []int64) {
	d.each(key, func(item document) { ids = append(ids, item.long(idKey)) })
	return ids
}

// has reports whether a member is there and is not null.
func (d document) has(key string) bool {
	var value *json.RawMessage
	return d.get(key, &value) && value != nil
}

func (d document) setDefault(key string, value any) {
	if !d.has(key) {
		d.set(key, value)
	}
}

// raise sets a number that is absent or lower.
func (d document) raise(key string, least int64) {
	if !d.has(key) || d.long(key) < least {
		d.set(key, least)
	}
}

// dropNulls removes the members that are null, but for those named.
func (d document) dropNulls(except ...string) {
	for _, key := range d.Keys() {
		if !d.has(key) && !slices.Contains(except, key) {
			d.Delete(key)
		}
	}
}

// quoteValues makes every member a string, as those of properties and summaries must be.
func (d document) quoteValues() {
	d.dropNulls()
	for _, key := range d.Keys() {
		var value json.RawMessage
		if d.get(key, &value) && value[0] != '"' {
			d.set(key, string(value))
		}
	}
}

func (d document) marshal() ([]byte, error) {
	if *d.err != nil {
		return nil, *d.err
	}
	return d.MarshalJSON()
}
