package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/apache/iceberg-go/encryption"

	"icefs/internal/table/tablemeta"
	"icefs/keymeta"
)

// checkMasterKey unwraps the newest snapshot's KEK that is still recorded, so
// that a wrong key fails once, here, and not at each file. If the master key
// opens another KEK it is the right one, and the table is only damaged.
func (t *Table) checkMasterKey(ctx context.Context) error {
	const maxTries = 3
	var refusal *keymeta.MasterKeyError
	tried := map[string]bool{}
	for _, snapshot := range t.history.snapshots {
		chain := t.keys.ring.Chain(snapshot.Key)
		if len(chain) < 2 || tried[chain[0].KeyID] || refusal != nil && chain[0].EncryptedByID != refusal.MasterKeyID {
			continue
		}
		tried[chain[0].KeyID] = true
		_, err := t.keys.ring.Unwrap(ctx, snapshot.Key)
		failure, refused := errors.AsType[*keymeta.MasterKeyError](err)
		if !refused {
			if err == nil || refusal == nil {
				return ctx.Err()
			}
			continue
		}
		refusal = cmp.Or(refusal, failure)
		if !errors.Is(err, encryption.ErrAuthenticationFailed) || len(tried) == maxTries {
			break
		}
	}
	if refusal != nil {
		return refusal
	}
	return nil
}

// Length returns the length of the keys that the table's writers make.
func (k *Keys) Length() (int, error) {
	const property = tablemeta.KeyLengthProperty
	switch text := cmp.Or(k.meta.Properties[property], "16"); text {
	case "16", "24", "32":
		return strconv.Atoi(text)
	default:
		return 0, fmt.Errorf("the table's %s is %q: set it to 16, 24 or 32", property, text)
	}
}
