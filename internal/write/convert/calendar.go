package convert

import (
	"encoding/binary"
	"errors"
	"slices"

	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
	"icefs/internal/format/parquetrows"
	"icefs/internal/format/spell"
)

var (
	errOldCalendar = errors.New("the file is in the old calendar of Spark or Hive, in which so early a value means another: " +
		"have Spark 3.1 or later read it and write it again, with spark.sql.parquet.datetimeRebaseModeInWrite and int96RebaseModeInWrite set to CORRECTED")
	errLeapDay = errors.New("the file is in Spark's old calendar, where that is a 29 February that Iceberg's calendar lacks: correct it first")
)

// leaveOldCalendar makes the file's own dates and timestamps beneath l read as their writer meant them.
func (b *binder) leaveOldCalendar(l *link, c parquet.Calendar) {
	if l.supply != nil {
		return
	}
	for _, child := range l.children {
		b.leaveOldCalendar(child, c)
	}
	if from := l.from; c.Dates && from.Kind == column.Date ||
		c.Timestamps && from.Kind == column.Timestamp && from.Zoned || c.INT96 && from.Declared == parquetrows.INT96 {
		l.rule = calendarRule(from, c).then(l.rule)
		l.keepsValues = false
		b.addsValues = true
	}
}

// calendarRule converts only whole days. Outside UTC, a timestamp's offset would take Java's own tables of zones.
func calendarRule(t *column.Type, c parquet.Calendar) rule {
	isConvertible, agreedFrom := c.IsCertain && (t.Kind == column.Date || c.InUTC), int64(parquet.FirstAgreedSecond)
	if t.Kind == column.Date || c.InUTC {
		agreedFrom = parquet.FirstGregorianDay * spell.SecondsPerDay
	}
	return func(v column.Value) (column.Value, error) {
		seconds, nanos := split(t, v)
		if seconds >= agreedFrom {
			return v, nil
		} else if !isConvertible {
			return v, errOldCalendar
		}
		day := (seconds - spell.SecondsPerDay + 1) / spell.SecondsPerDay // rounded down, since it is negative
		same, exists := parquet.GregorianDay(day)
		if !exists {
			return v, errLeapDay
		} else if t.Declared != parquetrows.INT96 {
			return join(t, seconds+(same-day)*spell.SecondsPerDay, nanos)
		}
		const dayAt = 8
		moved := binary.LittleEndian.Uint32(v.Bytes[dayAt:]) + uint32(same-day)
		return column.BytesValue(binary.LittleEndian.AppendUint32(slices.Clone(v.Bytes[:dayAt]), moved)), nil
	}
}
