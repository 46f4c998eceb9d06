package avrofile

import "slices"

// Fields is a record cut into its fields' encodings, so that some can be
// replaced while the rest keep their bytes. It reports failures to its Decoder.
type Fields struct {
	decoder *Decoder
	record  *Type
	// branch is the union index that precedes an optional record.
	branch []byte
	values [][]byte
}

// Fields reads a record of type t, which may be optional but must not be null.
func (d *Decoder) Fields(t *Type) *Fields {
	start := d.pos
	f := &Fields{decoder: d, record: d.Branch(t)}
	if f.record.Kind != Record {
		d.Fail("a value that must be a record is not")
		return f
	}
	f.branch, f.values = d.data[start:d.pos], make([][]byte, len(f.record.Fields))
	for i, field := range f.record.Fields {
		f.values[i] = d.Raw(field.Type)
	}
	return f
}

func (f *Fields) index(name string) int {
	return slices.IndexFunc(f.record.Fields, func(field Field) bool { return field.Name == name })
}

// read calls do with a decoder of one field, if the record has it.
func (f *Fields) read(name string, do func(*Decoder, *Type)) {
	if i := f.index(name); i >= 0 && f.decoder.err == nil {
		d := Decoder{data: f.values[i]}
		if do(&d, f.record.Fields[i].Type); d.err != nil {
			f.decoder.Fail("the field %s has the wrong type", name)
		}
	}
}

// Long returns a number, or 0 if it is null or absent.
func (f *Fields) Long(name string) (value int64) {
	f.read(name, func(d *Decoder, t *Type) { value, _ = d.OptionalLong(t) })
	return value
}

// Bytes returns bytes or a string, or nil if it is null or absent.
func (f *Fields) Bytes(name string) (value []byte) {
	f.read(name, func(d *Decoder, t *Type) { value = d.OptionalBytes(t) })
	return value
}

// Edit lets edit change a field that is a record.
func (f *Fields) Edit(name string, edit func(*Fields)) {
	f.read(name, func(d *Decoder, t *Type) {
		inner := d.Fields(t)
		inner.decoder = f.decoder
		edit(inner)
		f.values[f.index(name)] = inner.Append(nil)
	})
}

// Filter lets keep change or drop the items of a field that is an array of records.
func (f *Fields) Filter(name string, keep func(*Fields) bool) {
	f.read(name, func(d *Decoder, t *Type) {
		array := d.Branch(t)
		if array.Kind != Array {
			if array.Kind != Null { // or the caller would take its items for edited
				d.Fail("not an array")
			}
			return
		}
		var items []byte
		var count int64
		d.Items(array, func() {
			if item := d.Fields(array.Items); keep(item) {
				items, count = item.Append(items), count+1
			}
		})
		f.set(name, arrayOf(count, items), Array)
	})
}

func arrayOf(count int64, items []byte) []byte {
	if count == 0 {
		return AppendLong(nil, 0)
	}
	return AppendLong(append(AppendLong(nil, count), items...), 0)
}

// SetLong replaces a number.
func (f *Fields) SetLong(name string, value int64) { f.set(name, AppendLong(nil, value), Long, Int) }

// SetBytes replaces bytes or a string.
func (f *Fields) SetBytes(name string, value []byte) {
	f.set(name, AppendBytes(nil, value), Bytes, String)
}

// SetLongs replaces an array of longs.
func (f *Fields) SetLongs(name string, values []int64) {
	var items []byte
	for _, value := range values {
		items = AppendLong(items, value)
	}
	f.set(name, arrayOf(int64(len(values)), items), Array)
}

// SetNull clears an optional field. One that the record lacks is null already.
func (f *Fields) SetNull(name string) {
	if f.Has(name) {
		f.set(name, nil, Null)
	}
}

// Has reports whether the record's schema has a field.
func (f *Fields) Has(name string) bool { return f.index(name) >= 0 }

func (f *Fields) set(name string, encoded []byte, kinds ...Kind) {
	if i := f.index(name); i >= 0 {
		t := f.record.Fields[i].Type
		if slices.Contains(kinds, t.Kind) {
			f.values[i] = encoded
			return
		}
		if branch := slices.IndexFunc(t.Branches, func(b *Type) bool { return slices.Contains(kinds, b.Kind) }); branch >= 0 {
			f.values[i] = append(AppendLong(nil, int64(branch)), encoded...)
			return
		}
	}
	f.decoder.Fail("the field %s is absent, or has the wrong type", name)
}

// Append appends the record's encoding to dst.
func (f *Fields) Append(dst []byte) []byte {
	dst = append(dst, f.branch...)
	for _, value := range f.values {
		dst = append(dst, value...)
	}
	return dst
}
