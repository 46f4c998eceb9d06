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

// MarshalText spells a kind as String does.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// A File is what a table records about one of its files.
type File struct {
	// Path is the Source's name for the location.
	Path     string
	Location string
	Kind     Kind
	// Size is the stored size that the parent records, or 0.
	Size      int64
	IsParquet bool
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

// A node is a File as the index keeps it: small, since there can be millions.
type node struct {
	path, location, keyMetadata string

	size      int64
	parent    *node
	branch    *branch
	kind      Kind
	isParquet bool
	needed    bool
}

// A branch is the part of a node that only roots, lists and manifests have.
type branch struct {
	keyRef    keymeta.Ref
	live      []*node
	deleted   []*node
	err       error
	read      bool
	queued    bool
	holdsKeys bool
}

func (n *node) hasKey() bool {
	return n.keyMetadata != "" || n.branch != nil && !n.branch.keyRef.IsZero()
}

func (n *node) listsFiles() bool { return n.kind == ManifestList || n.kind == Manifest }

func (n *node) file() File {
	f := File{
		Path: n.path, Location: n.location, Kind: n.kind, Size: n.size,
		IsParquet: n.isParquet, KeyMetadata: n.keyMetadata, Needed: n.needed,
	}
	if n.parent != nil {
		f.Parent = n.parent.path
	}
	if b := n.branch; b != nil {
		f.KeyRef, f.Err, f.HoldsKeys = b.keyRef, b.err, b.holdsKeys
	}
	return f
}

func (n *node) markNeeded() {
	if n.needed {
		return
	}
	n.needed = true
	if n.branch != nil {
		for _, child := range n.branch.live {
			child.markNeeded()
		}
	}
}
