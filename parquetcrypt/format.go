package parquetcrypt

import "math"

const (
	magicPlain     = "PAR1"
	magicEncrypted = "PARE"
	magicSize      = 4
	trailerSize    = 8 // the footer's length and the magic
)

// Limits on what a file may ask for. Nothing is ever allocated for bytes that
// lie outside the file, either.
const (
	maxFooterSize = 256 << 20
	maxHeaderSize = 64 << 20      // a page header, statistics included
	maxModuleSize = 1 << 30       // a page, an index or a bloom filter
	maxOrdinal    = math.MaxInt16 // of a row group, a column or a data page
)

// Field ids from parquet.thrift.
const (
	cryptoAlgorithm = 1 // FileCryptoMetaData

	algorithmGCM = 1 // EncryptionAlgorithm
	algorithmCTR = 2

	aadPrefix       = 1 // AesGcmV1 and AesGcmCtrV1
	aadFileUnique   = 2
	aadSupplyPrefix = 3

	fileRowGroups  = 4 // FileMetaData
	fileAlgorithm  = 8
	fileSigningKey = 9

	groupColumns = 1 // RowGroup
	groupOrdinal = 7

	chunkFilePath          = 1 // ColumnChunk
	chunkMetadata          = 3
	chunkOffsetIndexOffset = 4
	chunkOffsetIndexLength = 5
	chunkColumnIndexOffset = 6
	chunkColumnIndexLength = 7
	chunkCrypto            = 8
	chunkEncryptedMetadata = 9

	withFooterKey = 1 // ColumnCryptoMetaData
	withColumnKey = 2
	columnKeyPath = 1 // EncryptionWithColumnKey

	columnPath             = 3 // ColumnMetaData
	columnStoredSize       = 7
	columnDataOffset       = 9
	columnDictionaryOffset = 11
	columnBloomOffset      = 14
	columnBloomLength      = 15

	pageStoredSize = 3 // PageHeader
	pageCRC        = 4
	pageV2         = 8

	v2DefinitionLength = 5 // DataPageHeaderV2
	v2RepetitionLength = 6

	indexLocations = 1 // OffsetIndex
	locationOffset = 1 // PageLocation
	locationSize   = 2

	bloomBitsetSize = 1 // BloomFilterHeader
)
