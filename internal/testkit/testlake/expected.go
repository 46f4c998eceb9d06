package testlake

// Expected is a table's expected.json: what Java read back from it.
type Expected struct {
	Table             string     `json:"table"`
	Location          string     `json:"location"`
	WrittenBy         string     `json:"written_by"`
	FormatVersion     int        `json:"format_version"`
	Encrypted         bool       `json:"encrypted"`
	CurrentMetadata   string     `json:"current_metadata"`
	CurrentSnapshotID int64      `json:"current_snapshot_id"` // 0 if there is no snapshot
	MetadataFiles     []string   `json:"metadata_files"`      // oldest first
	Snapshots         []Snapshot `json:"snapshots"`           // of every metadata file, by sequence number
	Files             []File     `json:"files"`
	Orphans           []File     `json:"orphans"` // only Location, Envelope and StoredSize are set
}

// Snapshot describes one snapshot. Its row count and digest have deletes applied.
type Snapshot struct {
	ID             int64    `json:"id"`
	SequenceNumber int64    `json:"sequence_number"` // 0 in a v1 table
	Operation      string   `json:"operation"`
	Expired        bool     `json:"expired"`  // the current metadata no longer has it
	Metadata       string   `json:"metadata"` // the newest metadata file that has it
	Refs           []string `json:"refs"`
	RowCount       int64    `json:"row_count"`
	IDSum          int64    `json:"id_sum"`
	IDSHA256       string   `json:"id_sha256"` // see IDDigest
	Files          []string `json:"files"`     // its list, manifests, and live data and delete files
}

// File describes one location. Its record count and digest have no deletes applied.
type File struct {
	Location string `json:"location"`
	// Kind is manifest-list, manifest, data, position-deletes, equality-deletes, deletion-vector or statistics.
	Kind         string `json:"kind"`
	Format       string `json:"format"`   // avro, parquet or puffin
	Envelope     string `json:"envelope"` // ags1, parquet or none
	Expired      bool   `json:"expired"`  // only expired snapshots need it
	StoredSize   int64  `json:"stored_size"`
	RecordedSize int64  `json:"recorded_size"` // what its parent says; 0 for a manifest list

	KeyLength             int   `json:"key_length"`
	KeyMetadataFileLength int64 `json:"key_metadata_file_length"` // 0 if none is recorded

	// Unset for the envelope "parquet", which has no one plaintext.
	PlaintextSize   int64  `json:"plaintext_size"`
	PlaintextSHA256 string `json:"plaintext_sha256"`

	RecordCount int64    `json:"record_count"` // set for Parquet files, and for Avro data and deletes
	IDSum       int64    `json:"id_sum"`
	IDSHA256    string   `json:"id_sha256"` // set for data and equality deletes
	Vectors     []Vector `json:"vectors"`   // those of a Puffin file that were ever live
}

// Size is the size of the file as icefs shows it.
func (f File) Size() int64 {
	if f.Envelope == "parquet" {
		return f.StoredSize
	}
	return f.PlaintextSize
}

// Vector is one deletion vector in a Puffin file.
type Vector struct {
	ReferencedDataFile string `json:"referenced_data_file"`
	ContentOffset      int64  `json:"content_offset"`
	ContentSize        int64  `json:"content_size"`
	Cardinality        int64  `json:"cardinality"`
}
