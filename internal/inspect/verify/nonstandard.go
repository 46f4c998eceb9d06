package verify

import (
	"icefs/ags1"
	"icefs/internal/table/envelope"
	"icefs/parquetcrypt"
)

// checkStreamForm looks at what no tag covers in an AGS1 stream. A file of one
// block authenticates under any block length that holds it.
func (v *verdict) checkStreamForm(f *envelope.File) {
	const headerSize = 8
	switch blockLength := f.BlockLength(); {
	case blockLength != ags1.BlockSize:
		v.add(Nonstandard, "its AGS1 header gives the block length %d, and Java reads only %d: the content authenticates, "+
			"so the header was damaged or its writer chose that length", blockLength, ags1.BlockSize)
	case f.Length == headerSize:
		v.add(Nonstandard, "it is an AGS1 header with no block, which Java refuses")
	case v.File.IsParquet:
		v.add(Nonstandard, "it is Parquet inside AGS1, and Java's own readers expect Parquet's modular encryption")
	}
}

func (v *verdict) addQuirks(quirks parquetcrypt.Quirks) {
	if quirks.WrongPrefixFlag {
		v.add(Nonstandard, "its crypto metadata is wrong about needing an AAD prefix, so Java refuses it: the content authenticates, "+
			"so that byte was damaged or its writer left it out")
	}
	if quirks.PlainBloomFilters > 0 {
		v.add(Unauthenticated, "its bloom filters are not encrypted (%d), so anyone can test them for a value or change them: icefs leaves them out",
			quirks.PlainBloomFilters)
	}
}
