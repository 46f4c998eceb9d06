package metaindex

import "strings"

// Format is how a file's plaintext is laid out.
type Format uint8

// The formats. The zero value is for a file whose parent records none, or none of these.
const (
	UnknownFormat Format = iota
	Avro
	Parquet
	ORC
	Puffin
)

var formatNames = [...]string{"unknown", "avro", "parquet", "orc", "puffin"}

func (f Format) String() string {
	if int(f) >= len(formatNames) {
		f = UnknownFormat
	}
	return formatNames[f]
}

// ParseFormat reads a manifest's file_format.
func ParseFormat(name string) Format {
	for format, known := range formatNames {
		if strings.EqualFold(name, known) {
			return Format(format)
		}
	}
	return UnknownFormat
}

// rootFormat fills in the format of a root whose caller left it out.
func rootFormat(root File) Format {
	switch {
	case root.IsParquet:
		return Parquet
	case root.Format == UnknownFormat && root.Kind.listsFiles():
		return Avro
	}
	return root.Format
}
