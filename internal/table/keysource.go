package table

import (
	"cmp"
	"fmt"

	"icefs/internal/base/fault"
)

// ForWriting returns the master key under which to write into the table.
// Unless a catalog vouches for it, metadata.json must not choose among a KMS's
// keys: it could name one that someone else can decrypt with.
func (k *Keys) ForWriting() (string, error) { return k.keyForWriting() }

func (v *version) keyForWriting() (string, error) {
	recorded := v.meta.MasterKeyID()
	switch {
	case v.options.KeyID == "" && recorded == "":
		return "", fault.Usagef("the table names no master key: add --key-id")
	case v.options.KeyID != "" && recorded != "" && v.options.KeyID != recorded:
		return "", fault.Usagef("--key-id is %q, but the table's master key is %q: check that this is the right table, and that its metadata is genuine", v.options.KeyID, recorded)
	case v.options.KeyID == "" && !v.options.OwnKeys && v.options.KMS != nil && !v.vouched:
		return "", fault.Usagef("writing through a KMS needs --key-id, since no catalog vouches for metadata.json and anyone could have changed it; it names %q", recorded)
	}
	return cmp.Or(v.options.KeyID, recorded), nil
}

// WarnOfPlaintextSnapshots logs that an encrypted table has snapshots which no key protects.
func (t *Table) WarnOfPlaintextSnapshots() {
	var ids []int64
	for _, snapshot := range t.history.snapshots {
		if t.meta.Encrypted() && snapshot.Key.IsZero() {
			ids = append(ids, snapshot.ID)
		}
	}
	if len(ids) > 0 {
		t.options.Log.Warn(fmt.Sprintf("plaintext-snapshot: snapshot %d of this encrypted table has no key, so anyone could have forged it (%d such in all): run `icefs verify`", ids[0], len(ids)))
	}
}
