package metaindex

import "icefs/keymeta"

// Kind is a file's role in its table.
type Kind uint8

// The kinds. The zero value is for a file that the table does not name.
const (
	Other Kind = iota
	Metadata
	ManifestList
	Manifest
	Data
	PositionDeletes
	EqualityDeletes
	DeletionVector
	Statistics
)

var kindNames = [...]string{
	"other", "metadata", "manifest-list", "manifest", "data",
	"position-deletes", "equality-deletes", "deletion-vector", "statistics",
}

func (k Kind) String() string {
	if int(k) >= len(kindNames) {
		k = Other
	}
	return kindNames[k]
}

func (k Kind) listsFiles() bool { return k == ManifestList || k == Manifest }

// MarshalText spells a kind as String does.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// A File is what a table records about one of its files.
type File struct {
	// Path is the Source's name for the location.
	Path     string
	Location string
	Kind     Kind
	// Size is the stored size that the parent records, or 0.
	Size int64
	// Format is the one that a manifest records. A list records none, so a
	// manifest is Avro unless its name ends in .parquet.
	Format Format
	// IsParquet says that Format is Parquet.
	IsParquet bool
	// Records is how many rows, or entries of a manifest, the parent counts, if HasRecords.
	Records    int64
	HasRecords bool
	// HoldsDeletes says that a manifest's list calls it one of delete files.
	HoldsDeletes bool
	// KeyMetadata holds the key of a file that a manifest or list names.
	KeyMetadata string
	// KeyRef leads to the key of a file that metadata.json names.
	KeyRef keymeta.Ref
	// Needed says that a retained snapshot needs the file. Otherwise only a
	// DELETED entry or an expired snapshot names it.
	Needed bool
	// Parent is the path of the manifest or list that gave the key, or that first named the file.
	Parent string

	// Err is why a manifest or list could not be read to its end.
	Err error
	// HoldsKeys says that a manifest or list records a key for any of its entries.
	HoldsKeys bool
}

// HasKey reports whether a key is recorded, even one that cannot be unwrapped.
func (f File) HasKey() bool { return f.KeyMetadata != "" || !f.KeyRef.IsZero() }
