package datafile

import (
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
)

// scan takes in the rows from start to end of an array, in none of which the column's parent is null.
func (c *column) scan(values arrow.Array, start, end int) error {
	if extension, ok := values.(array.ExtensionArray); ok {
		values = extension.Storage() // a variant that holds null is not itself null
	}
	for start < end {
		isNull, next := values.IsNull(start), start+1
		if values.NullN() == 0 {
			next = end
		}
		for next < end && values.IsNull(next) == isNull {
			next++
		}
		var err error
		switch {
		case !isNull:
			err = c.scanPresent(values, start, next)
		case c.Required:
			err = misfit(c.path, "has nulls, and the table requires a value: fill them in, or drop those rows")
		default:
			err = c.addNulls(next - start)
		}
		if err != nil {
			return err
		}
		start = next
	}
	return nil
}

// addNulls counts a null struct as a null in each of its fields, as Parquet does.
func (c *column) addNulls(count int) error {
	c.tally.nulls += int64(count)
	for _, p := range c.partitions {
		if err := p.add(nil); err != nil {
			return err
		}
	}
	for _, child := range c.children {
		if err := child.addNulls(count); err != nil {
			return err
		}
	}
	return nil
}

func (c *column) scanPresent(values arrow.Array, start, end int) error {
	switch c.Type.(type) {
	case iceberg.VariantType:
		return nil
	case iceberg.NestedType:
	default:
		return c.scanPrimitives(values, start, end)
	}
	if list, isList := values.(array.ListLike); isList {
		first, _ := list.ValueOffsets(start)
		_, last := list.ValueOffsets(end - 1)
		values, start, end = list.ListValues(), int(first), int(last)
		if len(c.children) == 1 {
			return c.children[0].scan(values, start, end)
		}
	}
	fields, isStruct := values.(*array.Struct) // or a map's pairs
	if !isStruct || fields.NumField() != len(c.children) {
		return c.unreadable(values)
	}
	for i, child := range c.children {
		if err := child.scan(fields.Field(i), start, end); err != nil {
			return err
		}
	}
	return nil
}

func (c *column) unreadable(values arrow.Array) error {
	return misfit(c.path, "is stored as %.200s, which does not match its annotation: write the file again", values.DataType())
}

func (c *column) scanPrimitives(values arrow.Array, start, end int) error {
	read := valuesOf(values)
	if read == nil {
		return c.unreadable(values)
	}
	_, isText := c.Type.(iceberg.StringType)
	decimal, isDecimal := c.Type.(iceberg.DecimalType)
	for row := start; row < end; row++ {
		v := read(row)
		if isText && !utf8.Valid(v.bytes) {
			return misfit(c.path, "has a string that is not UTF-8: convert it")
		} else if isDecimal && !decimal128.New(v.number, v.low).FitsInPrecision(int32(decimal.Precision())) {
			return misfit(c.path, "has a number that is too long for %s: write the file again", decimal)
		}
		c.tally.add(v)
		for _, p := range c.partitions {
			if err := p.addValue(v); err != nil {
				return err
			}
		}
	}
	return nil
}
