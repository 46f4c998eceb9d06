package datafile

import (
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"

	"icefs/internal/format/column"
)

// scan takes in the rows from start to end of an array, in none of which the column's parent is null.
func (c *match) scan(t *column.Type, values *column.Vector, start, end int) error {
	for start < end {
		isNull, next := values.IsNull(start), start+1
		if len(values.Nulls) == 0 {
			next = end
		}
		for next < end && values.IsNull(next) == isNull {
			next++
		}
		var err error
		switch {
		case !isNull:
			err = c.scanPresent(t, values, start, next)
		case c.Required:
			err = misfit(c.path, "is required, and has nulls")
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
func (c *match) addNulls(count int) error {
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

func (c *match) scanPresent(t *column.Type, values *column.Vector, start, end int) error {
	switch t.Kind {
	case column.Variant:
		return nil
	case column.List, column.Map:
		if t.Kind == column.Map && RepeatedKey(t, values, start, end) >= 0 {
			return misfit(c.path, "has a key twice")
		}
		start, end = int(values.Offsets[start]), int(values.Offsets[end])
	case column.Struct:
	default:
		return c.scanPrimitives(t, values, start, end)
	}
	for i, child := range c.children {
		if err := child.scan(t.Children[i], values.Children[i], start, end); err != nil {
			return err
		}
	}
	return nil
}

func (c *match) scanPrimitives(t *column.Type, values *column.Vector, start, end int) error {
	_, isText := c.Type.(iceberg.StringType)
	for row := start; row < end; row++ {
		v := valueAt(t.Kind, values, row)
		if isText && !utf8.Valid(v.bytes) {
			return misfit(c.path, "has a string that is not UTF-8")
		} else if t.Kind == column.Decimal && !decimal128.New(v.number, v.low).FitsInPrecision(int32(t.Precision)) {
			return misfit(c.path, "has a number that is too long")
		} else if c.limit != nil && c.limit(column.ValueAt(t.Kind, values, row)) != nil {
			return misfit(c.path, "has a value that is out of range")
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
