package parquet

import (
	"strings"
	"time"
)

// A Calendar says which of a file's values count their days as java.sql does: by the Julian calendar
// before 15 October 1582. Such timestamps also have other offsets for their zone before 1900.
type Calendar struct {
	// Timestamps is about those in 64 bits that have a zone.
	Dates, Timestamps, INT96 bool
	// IsCertain is false if the footer only suggests a writer that counted so.
	IsCertain bool
	// InUTC says that the writer's zone was UTC, so that only the days of its timestamps differ.
	InUTC bool
}

// From these on, the calendars agree.
const (
	FirstGregorianDay = -141_427       // 1582-10-15
	FirstAgreedSecond = -2_208_988_800 // 1900-01-01T00:00:00Z
)

// Calendar goes by the properties that Spark and Hive leave in a footer.
func (f *Footer) Calendar() Calendar {
	found := map[string]string{}
	for _, p := range f.Properties {
		found[p.Key] = p.Value
	}
	has := func(key string) bool {
		_, isSet := found["org.apache.spark."+key]
		return isSet
	}
	version, zone := found["org.apache.spark.version"], found["org.apache.spark.timeZone"]
	isSpark2 := strings.HasPrefix(version, "1.") || strings.HasPrefix(version, "2.")
	c := Calendar{IsCertain: true}
	c.Dates = isSpark2 || has("legacyDateTime")
	c.Timestamps = c.Dates
	c.INT96 = isSpark2 || strings.HasPrefix(version, "3.0.") || has("legacyINT96")
	switch strings.TrimPrefix(zone, "Etc/") {
	case "UTC", "GMT", "Z", "+00:00":
		c.InUTC = true
	}
	// Spark did not record its version before 2.4, and other writers copy its schema's key.
	isEarlySpark := version == "" && has("sql.parquet.row.metadata") && strings.HasPrefix(string(f.Get(FileCreatedBy).Bytes()), "parquet-mr")
	if !c.Dates && !c.INT96 && (isEarlySpark || found["writer.date.proleptic"] == "false") {
		return Calendar{Dates: true, Timestamps: true, INT96: true}
	}
	return c
}

// GregorianDay returns the day since 1970 that has the date which a day has in java.sql's calendar.
// There is none for 29 February of a year such as 1500.
func GregorianDay(day int64) (same int64, exists bool) {
	if day >= FirstGregorianDay {
		return day, true
	}
	// Julian years repeat every four, as Gregorian ones do from 2000 to 2003.
	const julianYearZero, cycle, year2000 = -719_530, 4*365 + 1, 10_957
	cycles, rest := (day-julianYearZero)/cycle, (day-julianYearZero)%cycle
	if rest < 0 {
		cycles, rest = cycles-1, rest+cycle
	}
	const secondsPerDay = 24 * 60 * 60
	year, month, dayOfMonth := time.Unix((year2000+rest)*secondsPerDay, 0).UTC().Date()
	date := time.Date(year-2000+4*int(cycles), month, dayOfMonth, 0, 0, 0, 0, time.UTC)
	return date.Unix() / secondsPerDay, date.Month() == month
}
