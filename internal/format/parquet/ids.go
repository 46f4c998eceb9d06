package parquet

// Field ids from parquet.thrift, with the struct that has them.
const (
	FileVersion, FileSchema, FileRows, FileRowGroups, FileProperties = 1, 2, 3, 4, 5 // FileMetaData
	FileCreatedBy, FileColumnOrders, FileAlgorithm, FileSigningKey   = 6, 7, 8, 9
	PropertyKey, PropertyValue                                       = 1, 2 // KeyValue

	NodeType, NodeLength, NodeRepetition, NodeName, NodeChildren      = 1, 2, 3, 4, 5 // SchemaElement
	NodeConverted, NodeScale, NodePrecision, NodeFieldID, NodeLogical = 6, 7, 8, 9, 10

	GroupColumns, GroupPlainSize, GroupRows, GroupOffset, GroupStoredSize, GroupOrdinal = 1, 2, 3, 5, 6, 7 // RowGroup

	ChunkFilePath, ChunkFileOffset, ChunkMetadata, ChunkCrypto, ChunkEncryptedMetadata             = 1, 2, 3, 8, 9 // ColumnChunk
	ChunkOffsetIndexOffset, ChunkOffsetIndexLength, ChunkColumnIndexOffset, ChunkColumnIndexLength = 4, 5, 6, 7

	ColumnType, ColumnEncodings, ColumnPath, ColumnCodec, ColumnValues, ColumnPlainSize = 1, 2, 3, 4, 5, 6 // ColumnMetaData
	ColumnStoredSize, ColumnDataOffset, ColumnIndexPageOffset, ColumnDictionaryOffset   = 7, 9, 10, 11
	ColumnStatistics, ColumnEncodingStats, ColumnBloomOffset, ColumnBloomLength         = 12, 13, 14, 15
	StatsPageType, StatsEncoding                                                        = 1, 2    // PageEncodingStats
	StatisticsNulls, StatisticsUpper, StatisticsLower                                   = 3, 5, 6 // Statistics
	TypeOrder                                                                           = 1       // ColumnOrder

	PageType, PagePlainSize, PageStoredSize, PageCRC, PageV1, PageDictionary, PageV2 = 1, 2, 3, 4, 5, 7, 8 // PageHeader
	PageValues                                                                       = 1                   // the header of any type of page
	DictionaryEncoding                                                               = 2                   // DictionaryPageHeader
	V1Encoding, V1DefinitionEncoding, V1RepetitionEncoding, V1Statistics             = 2, 3, 4, 5          // DataPageHeader
	V2Nulls, V2Encoding, V2DefinitionLength, V2RepetitionLength, V2IsCompressed      = 2, 4, 5, 6, 7       // DataPageHeaderV2
	V2Statistics                                                                     = 8

	IndexLocations, LocationOffset, LocationSize, LocationFirstRow = 1, 1, 2, 3 // OffsetIndex and PageLocation
	IndexNullPages, IndexLowers, IndexUppers                       = 1, 2, 3    // ColumnIndex
	BloomBitsetSize                                                = 1          // BloomFilterHeader

	CryptoAlgorithm, AlgorithmGCM, AlgorithmCTR = 1, 1, 2 // FileCryptoMetaData and EncryptionAlgorithm
	AADPrefix, AADFileUnique, AADSupplyPrefix   = 1, 2, 3 // AesGcmV1 and AesGcmCtrV1
	WithFooterKey, WithColumnKey, ColumnKeyPath = 1, 2, 1 // ColumnCryptoMetaData and EncryptionWithColumnKey

	LogicalString, LogicalMap, LogicalList, LogicalEnum, LogicalDecimal, LogicalDate = 1, 2, 3, 4, 5, 6 // LogicalType
	LogicalTime, LogicalTimestamp, LogicalInteger, LogicalNull, LogicalJSON          = 7, 8, 10, 11, 12
	LogicalUUID, LogicalFloat16, LogicalVariant, LogicalGeometry, LogicalGeography   = 14, 15, 16, 17, 18
	UnitMillis, UnitMicros, UnitNanos                                                = 1, 2, 3 // TimeUnit
	TimeIsUTC, TimeUnit                                                              = 1, 2    // TimeType and TimestampType
	DecimalScale, DecimalPrecision                                                   = 1, 2    // DecimalType
	IntegerBits, IntegerIsSigned                                                     = 1, 2    // IntType
	ShapeCRS, ShapeEdges                                                             = 1, 2    // GeometryType and GeographyType
)

// Enum values from parquet.thrift.
const (
	Boolean, Int32, Int64, Int96, Float, Double, Bytes, Fixed = 0, 1, 2, 3, 4, 5, 6, 7 // Type
	Required, Optional, Repeated                              = 0, 1, 2                // FieldRepetitionType
	DataPageV1, DictionaryPage, DataPageV2                    = 0, 2, 3                // PageType

	ConvertedUTF8, ConvertedMap, ConvertedMapKeyValue, ConvertedList                              = 0, 1, 2, 3 // ConvertedType
	ConvertedEnum, ConvertedDecimal, ConvertedDate, ConvertedTimeMillis, ConvertedTimestampMicros = 4, 5, 6, 7, 10
	ConvertedUint8, ConvertedInt8, ConvertedInt64, ConvertedJSON                                  = 11, 15, 18, 19

	Plain, PlainDictionary, BitPacked, DeltaNumbers, DeltaLengths, DeltaPrefixes = 0, 2, 4, 5, 6, 7 // Encoding
	RLE, RLEDictionary, ByteStreamSplit                                          = 3, 8, 9

	Uncompressed, Snappy, Gzip, Brotli, HadoopLZ4, Zstd, LZ4 = 0, 1, 2, 4, 5, 6, 7 // CompressionCodec
)

// EdgeNames are the ways in which a geography joins two points, by their ids.
var EdgeNames = map[int64]string{0: "spherical", 1: "vincenty", 2: "thomas", 3: "andoyer", 4: "karney"}
