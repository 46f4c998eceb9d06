package metaindex

import (
	"path"
	"strings"
)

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

var formatsBySuffix = map[string]Format{".avro": Avro, ".parquet": Parquet, ".orc": ORC, ".puffin": Puffin, ".stats": Puffin}

// FormatByName returns the format that a file's suffix suggests.
func FormatByName(name string) Format { return formatsBySuffix[path.Ext(name)] }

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
