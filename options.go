package icefs

import (
	"log/slog"
	"time"

	"github.com/apache/iceberg-go/encryption"

	"icefs/internal/base/wording"
	"icefs/internal/connect"
	"icefs/internal/store"
	"icefs/internal/table"
)

// Options say how to reach a table and its master key. Each field has the
// meaning of the command's flag of that name.
type Options struct {
	// KeyFile names a JSON file of master key id to base64 key. It outranks a KMS that
	// Properties name, so that a catalog's whole configuration works with a copy of its key.
	KeyFile string
	// KeyFiles add their keys to KeyFile's, as further --key-file flags do.
	KeyFiles []string
	// KMS, if set, unwraps keys in place of all these.
	KMS encryption.KeyManagementClient
	// KeyOptional opens a table whose master key is absent or does not fit. Its encrypted files then cannot be read.
	KeyOptional bool
	// Properties configure the KMS, the stores and the catalog, under the names that Spark uses.
	Properties map[string]string
	// Catalog is "rest", "glue" or "hive", if a catalog is to find the table.
	Catalog string
	// AllowMismatch opens, with a warning, a metadata file that is not what the catalog committed.
	AllowMismatch bool
	// AllowDamage opens a table as repair does: at the last sound metadata file if the
	// newest is half written, and despite a damaged KEK that another metadata file has whole.
	AllowDamage bool
	// Accept waives doubts that otherwise make reads of rows fail: "newer-metadata" and "plaintext-snapshot".
	Accept []string
	// Mappings say where the files are that the table records elsewhere.
	Mappings []Mapping

	// History also reads older metadata files, for expired snapshots and lost keys.
	History bool
	// Snapshot limits the table to one snapshot: a ref, an id or a unique start of one, and perhaps ~N to go N commits back.
	Snapshot string
	// AsOf, if set, limits it to the snapshot that was current at that time, or was committed in that very millisecond.
	AsOf *time.Time

	// Location is the URI by which engines reach the mount. The default is the mountpoint.
	Location string
	// ShowKeys puts the keys that manifests hold into .icefs/json.
	ShowKeys bool
	// Writable lets a mount take new files, which are stored encrypted.
	Writable bool
	// KeyID is the master key that the table must have to be written to. With a
	// KMS it is needed, unless a catalog vouches for the key that the table names.
	KeyID string

	// CacheSize is the memory for decrypted blocks, in bytes. The default is 64 MiB, and a negative size means none.
	CacheSize int64
	// Log receives warnings, and the causes of failures. The default discards them.
	Log *slog.Logger
}

// A Mapping says that what a table records under one prefix is now under another.
type Mapping struct{ Recorded, Actual string }

func (o Options) parse() (connect.Options, error) {
	accepted, err := connect.ParseDoubts(o.Accept)
	parsed := connect.Options{
		Options: table.Options{
			KMS: o.KMS, KeyID: o.KeyID, KeyOptional: o.KeyOptional, OpenMismatched: o.AllowMismatch, AllowDamage: o.AllowDamage,
			Accept: accepted, History: o.History, Snapshot: o.Snapshot, AsOf: o.AsOf, Log: wording.Program.Logger(o.Log),
		},
		KeyFiles: connect.NamedFiles(append([]string{o.KeyFile}, o.KeyFiles...)), Properties: o.Properties, CatalogKind: o.Catalog,
		Location: o.Location, ShowKeys: o.ShowKeys, Writable: o.Writable, CacheSize: o.CacheSize,
	}
	for _, mapping := range o.Mappings {
		parsed.Mappings = append(parsed.Mappings, store.NewMapping(mapping.Recorded, mapping.Actual))
	}
	return parsed, reword(err)
}

// reword makes an error name Options in place of the command's flags. Every error that leaves the package passes through it.
func reword(err error) error { return wording.Program.Reword(err) }
