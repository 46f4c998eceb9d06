package avrofile

import "icefs/internal/base/fault"

// maxEmptyItems bounds a count of items that take no bytes, which the data cannot bound.
const maxEmptyItems = 1 << 16

// A Decoder reads Avro values from memory. After its first failure every
// method returns a zero value, so a caller checks Err once for each record.
type Decoder struct {
	data []byte
	pos  int
	err  error
}

// NewDecoder returns a decoder of data.
func NewDecoder(data []byte) *Decoder { return &Decoder{data: data} }

func corrupt(format string, args ...any) error { return fault.New(fault.Corrupt, format, args...) }

// unsupported is for a file that may be sound: it is past a limit, or has what icefs lacks.
func unsupported(format string, args ...any) error {
	return fault.New(fault.Unsupported, format, args...)
}

// Err returns the first failure.
func (d *Decoder) Err() error { return d.err }

// Fail records that the data is malformed.
func (d *Decoder) Fail(format string, args ...any) {
	d.stop(fault.Corrupt, "malformed Avro: "+format, args)
}

// Refuse records that the data is past a limit.
func (d *Decoder) Refuse(format string, args ...any) { d.stop(fault.Unsupported, format, args) }

func (d *Decoder) stop(status fault.Status, format string, args []any) {
	if d.err == nil {
		d.err = fault.New(status, format, args...)
	}
	d.pos = len(d.data)
}

// Long reads an int or a long.
func (d *Decoder) Long() int64 {
	if d.pos < len(d.data) && d.data[d.pos] < 0x80 { // most are one byte: branches, ids and lengths
		b := int64(d.data[d.pos])
		d.pos++
		return b>>1 ^ -(b & 1)
	}
	var value uint64
	for i, shift := d.pos, uint(0); i < len(d.data) && shift < 70; i, shift = i+1, shift+7 {
		b := d.data[i]
		value |= uint64(b&0x7f) << shift
		if b < 0x80 && (shift < 63 || b < 2) {
			d.pos = i + 1
			return int64(value>>1) ^ -int64(value&1)
		}
	}
	d.Fail("a number is cut short or too long")
	return 0
}

// Fixed reads size bytes. Like every slice from a decoder, they are valid until the next record.
func (d *Decoder) Fixed(size int64) []byte {
	if size < 0 || size > int64(len(d.data)-d.pos) {
		d.Fail("a value claims %d bytes, and its block has %d left", size, len(d.data)-d.pos)
		return nil
	}
	d.pos += int(size)
	return d.data[d.pos-int(size) : d.pos : d.pos]
}

// Bytes reads bytes or a string.
func (d *Decoder) Bytes() []byte { return d.Fixed(d.Long()) }

var nullType = &Type{Kind: Null}

// Branch returns the type of the next value: t, or the branch that a union selects.
func (d *Decoder) Branch(t *Type) *Type {
	for t.Kind == Union {
		index := d.Long()
		if d.err != nil || index < 0 || index >= int64(len(t.Branches)) {
			d.Fail("a union has no branch %d", index)
			return nullType
		}
		t = t.Branches[index]
	}
	return t
}

// OptionalLong reads a value of type t that must be an int, a long or null.
func (d *Decoder) OptionalLong(t *Type) (value int64, present bool) {
	switch d.Branch(t).Kind {
	case Int, Long:
		return d.Long(), true
	case Null:
	default:
		d.Fail("a field that must be a number is not")
	}
	return 0, false
}

// OptionalBytes reads a value of type t that must be bytes, a string or null.
func (d *Decoder) OptionalBytes(t *Type) []byte {
	switch d.Branch(t).Kind {
	case Bytes, String:
		return d.Bytes()
	case Null:
	default:
		d.Fail("a field that must be a string or bytes is not")
	}
	return nil
}

// blockCount reads the head of an array's or a map's block. size is -1 if the writer gave none.
func (d *Decoder) blockCount(t *Type) (count, size int64) {
	count, size = d.Long(), -1
	if count < 0 {
		count, size = -count, d.Long()
	}
	limit := int64(len(d.data) - d.pos)
	if size >= 0 {
		limit = min(limit, size)
	}
	if t.Kind == Array && t.Items.width == 0 {
		limit = maxEmptyItems
		if count > limit {
			d.Refuse("a list claims %d items that take no bytes, and the limit is %d", count, limit)
		}
	}
	if count < 0 || count > limit {
		d.Fail("a list claims %d items", count)
		return 0, -1
	}
	return count, size
}

// Items calls item for each item of an array or a map. It must read the item, with a map's key first.
func (d *Decoder) Items(t *Type, item func()) {
	for count, _ := d.blockCount(t); count > 0; count, _ = d.blockCount(t) {
		for ; count > 0 && d.err == nil; count-- {
			item()
		}
	}
}
