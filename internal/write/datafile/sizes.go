package datafile

import (
	"runtime"
	"strconv"
	"strings"

	"icefs/internal/format/parquet"
)

const (
	defaultFileBytes     = 512 << 20
	defaultGroupBytes    = 64 << 20
	defaultManifestBytes = 8 << 20
	maxStashBytes        = 256 << 20
	maxPieceBytes        = 16 << 20
	maxEncoders          = 4
	// encoderFactor is an encoder's memory over its row group's size: the rows, their pages, and room for those to grow.
	encoderFactor = 3
	// maxGroups is well within what an encrypted file can number.
	maxGroups = 10_000
)

// sizes bound a Writer's memory. All but fileBytes count rows before these are encoded and compressed.
type sizes struct {
	stashBytes, fileBytes int64
	// pieceBytes is what a Part gathers before it passes rows to the stash.
	pieceBytes, groupBytes int
	encoders               int
}

// sizesWithin gives a quarter of a budget to the stash and half to the encoders. With little memory, row groups are smaller.
func (l *Layout) sizesWithin(budget int64) sizes {
	fileBytes := TargetFileBytes(l.properties)
	groupBytes := min(sizeProperty(l.properties, "write.parquet.row-group-size-bytes", defaultGroupBytes), fileBytes/4, budget/2/encoderFactor/maxEncoders, 512<<20)
	return sizes{
		stashBytes: min(budget/4, maxStashBytes),
		fileBytes:  fileBytes,
		pieceBytes: int(min(groupBytes/4, maxPieceBytes)),
		groupBytes: int(groupBytes),
		encoders:   min(runtime.GOMAXPROCS(0)+1, maxEncoders),
	}
}

// TargetFileBytes returns the size at which a Writer begins another file.
func TargetFileBytes(properties map[string]string) int64 {
	return sizeProperty(properties, "write.target-file-size-bytes", defaultFileBytes)
}

// TargetManifestBytes returns the size up to which manifests are merged.
func TargetManifestBytes(properties map[string]string) int64 {
	return sizeProperty(properties, "commit.manifest.target-size-bytes", defaultManifestBytes)
}

// sizeProperty returns a table property, or fallback unless that is a positive number.
func sizeProperty(properties map[string]string, name string, fallback int64) int64 {
	if size, err := strconv.ParseInt(properties[name], 10, 64); err == nil && size > 0 {
		return size
	}
	return fallback
}

// Codec returns the name of the table's codec, or "" if it has none.
func (l *Layout) Codec() string {
	return strings.ToLower(l.properties["write.parquet.compression-codec"])
}

// writtenCodec is zstd unless the table asks for another that every engine reads.
func (l *Layout) writtenCodec() int {
	codecs := map[string]int{"uncompressed": parquet.Uncompressed, "snappy": parquet.Snappy, "gzip": parquet.Gzip}
	if codec, isKnown := codecs[l.Codec()]; isKnown {
		return codec
	}
	return parquet.Zstd
}
