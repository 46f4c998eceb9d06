package parquet

import (
	"crypto/sha256"

	"icefs/internal/format/thrift"
)

// A Form is a digest of what decides whether a reader can take a file at all.
type Form [sha256.Size]byte

// Form is equal for files with the same schema, properties and writer, that begin with the same codecs and encodings.
func (f *Footer) Form() Form {
	var parts thrift.Struct
	add := func(from thrift.Struct, ids ...int16) {
		for _, id := range ids {
			if value := from.Get(id); value.Present() {
				parts = append(parts, thrift.Field{ID: id, Value: value})
			}
		}
	}
	add(f.Struct, FileSchema, FileProperties, FileCreatedBy)
	if len(f.Groups) > 0 {
		for _, chunk := range f.Groups[0].Chunks {
			add(chunk.Metadata.Struct(), ColumnEncodings, ColumnCodec)
		}
	}
	return sha256.Sum256(parts.Append(nil))
}
