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

	groupColumns    = 1 // RowGroup
	groupPlainSize  = 2
	groupOffset     = 5
	groupStoredSize = 6
	groupOrdinal    = 7

	chunkFilePath          = 1 // ColumnChunk
	chunkFileOffset        = 2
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

	columnEncodings        = 2 // ColumnMetaData
	columnPath             = 3
	columnValues           = 5
	columnPlainSize        = 6
	columnStoredSize       = 7
	columnDataOffset       = 9
	columnIndexPageOffset  = 10
	columnDictionaryOffset = 11
	columnEncodingStats    = 13
	columnBloomOffset      = 14
	columnBloomLength      = 15

	statsPageType = 1 // PageEncodingStats
	statsEncoding = 2

	pageType       = 1 // PageHeader
	pagePlainSize  = 2
	pageStoredSize = 3
	pageCRC        = 4
	pageV1         = 5
	pageV2         = 8

	dataValues = 1 // DataPageHeader and DataPageHeaderV2

	v2DefinitionLength = 5 // DataPageHeaderV2
	v2RepetitionLength = 6

	indexLocations = 1 // OffsetIndex
	locationOffset = 1 // PageLocation
	locationSize   = 2

	bloomBitsetSize = 1 // BloomFilterHeader
)

// Enum values from parquet.thrift.
const (
	typeDataV1     = 0 // PageType
	typeDictionary = 2
	typeDataV2     = 3

	encodingPlainDictionary = 2 // Encoding
	encodingRLEDictionary   = 8
)
