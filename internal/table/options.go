package table

import (
	"log/slog"
	"time"

	"github.com/apache/iceberg-go/encryption"

	"icefs/internal/base/fault"
	"icefs/internal/catalog"
	"icefs/internal/store"
)

// Options name a table and say how to reach it.
type Options struct {
	// Name is a folder or a metadata file. It is ignored if Catalog is set.
	Name string
	// Catalog, if set, names the current metadata file, and checks it.
	Catalog *catalog.Table
	// Pinned, if set, is where this table was found before. It is opened there again.
	Pinned *Source
	// OpenMismatched opens a table that the catalog disowns, with a warning, for a command that examines it.
	OpenMismatched bool
	// AllowDamage opens, for a repair, a table whose newest metadata file is half written or has a damaged KEK.
	AllowDamage bool
	// ToWrite leaves out the warning that Files.CheckFolder repeats when the write is refused.
	ToWrite  bool
	Mappings []store.Mapping
	Dialer   *store.Dialer
	// Recent may be nil.
	Recent *Recent
	// KMS is nil if the user gave no key source.
	KMS encryption.KeyManagementClient
	// OwnKeys says that KMS is a key file, in which every key is the user's own.
	OwnKeys bool
	// KeyID is the master key that the user expects the table to have.
	KeyID string
	// KeyOptional puts a master key's failure in Keys.Err, and opens the table anyway.
	KeyOptional bool
	History     bool
	// Snapshot, a name that History.Resolve takes, limits the table to one snapshot.
	Snapshot string
	// AsOf, if set, replaces Snapshot with the id of the one that was current at that time.
	AsOf *time.Time
	// Newest, if not 0, limits the table to that many of its newest snapshots.
	Newest int
	// Accept names the doubts that the user waives.
	Accept []fault.DoubtKind
	Log    *slog.Logger
}

// IsLimited reports whether some of the table's snapshots may have been left out, so that its other files cannot be judged.
func (o Options) IsLimited() bool { return o.Snapshot != "" || o.Newest > 0 }
