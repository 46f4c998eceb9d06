package rewrite

import (
	"cmp"
	"slices"

	"icefs/internal/tablemeta"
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

func (d document) marshal() ([]byte, error) {
	if *d.err != nil {
		return nil, *d.err
	}
	return d.MarshalJSON()
}
