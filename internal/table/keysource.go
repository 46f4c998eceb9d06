package table

import (
	"cmp"
	"context"
	"fmt"

	"github.com/apache/iceberg-go/encryption"

	"icefs/internal/base/fault"
	"icefs/kms"
)

// OpenKeySource opens a key file, or else the KMS that the properties name. It returns nil if there is neither.
func OpenKeySource(ctx context.Context, keyFile string, properties map[string]string) (client encryption.KeyManagementClient, err error) {
	if keyFile == "" {
		client, err = kms.Open(ctx, properties)
	} else if client, err = kms.OpenKeyFile(keyFile); err != nil {
		err = fmt.Errorf("--key-file: %w", err)
	}
	if err != nil {
		return nil, fault.KeySourceError{Err: err}
	}
	return client, nil
}

// KeyForWriting returns the master key under which to write into the table.
// Unless a catalog vouches for it, metadata.json must not choose among a KMS's
// keys: it could name one that someone else can decrypt with.
func (t *Table) KeyForWriting() (string, error) {
	recorded := t.Meta.MasterKeyID()
	switch {
	case t.KeyID == "" && recorded == "":
		return "", fault.Usagef("the table names no master key: add --key-id")
	case t.KeyID != "" && recorded != "" && t.KeyID != recorded:
		return "", fault.Usagef("--key-id is %q, but the table's master key is %q: check that this is the right table, and that its metadata is genuine", t.KeyID, recorded)
	case t.KeyID == "" && !t.OwnKeys && t.KMS != nil && !t.Vouched:
		return "", fault.Usagef("writing through a KMS needs --key-id, since no catalog vouches for metadata.json and anyone could have changed it; it names %q", recorded)
	}
	return cmp.Or(t.KeyID, recorded), nil
}

// WarnOfPlaintextSnapshots logs that an encrypted table has snapshots which no key protects.
func (t *Table) WarnOfPlaintextSnapshots() {
	var ids []int64
	for _, snapshot := range t.Snapshots {
		if t.Meta.Encrypted() && snapshot.Key.IsZero() {
			ids = append(ids, snapshot.ID)
		}
	}
	if len(ids) > 0 {
		t.Log.Warn(fmt.Sprintf("plaintext-snapshot: snapshot %d of this encrypted table has no key, so anyone could have forged it (%d such in all): run `icefs verify`", ids[0], len(ids)))
	}
}
