package catalog

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"icefs/internal/table/javaform"
	"icefs/internal/table/tablemeta"
)

// An entry is what a catalog holds about a table at one moment.
type entry struct {
	location string
	// parameters are those of Hive or Glue.
	parameters map[string]string
	// metadata is a REST catalog's copy of the metadata file.
	metadata json.RawMessage
}

func entryOf(parameters map[string]string) entry {
	return entry{location: parameters[locationParameter], parameters: parameters}
}

// check compares a stored metadata file with the entry. vouched says that the
// entry confirms at least which master key the file names.
func (e entry) check(stored *tablemeta.Metadata) (vouched bool, mismatch error) {
	if answer, err := tablemeta.Parse(e.metadata); err == nil {
		members, err := javaform.Differences(stored, answer)
		if len(members) > 0 {
			err = fmt.Errorf("it differs from the catalog's copy in %.300s", strings.Join(members, ", "))
		}
		return err == nil, err
	}
	keyID, hash := e.parameters[keyIDParameter], e.parameters[hashParameter]
	if keyID != "" {
		mismatch = e.checkKey(stored, keyID)
	}
	if mismatch == nil && hash != "" {
		mismatch = checkHash(stored, hash)
	} else if mismatch == nil && keyID != "" {
		mismatch = checkKEKs(stored, keyID)
	}
	return mismatch == nil && (keyID != "" || hash != ""), mismatch
}

func (e entry) checkKey(stored *tablemeta.Metadata, keyID string) error {
	const length, usual = "encryption.data-key-length", "16"
	if stored.MasterKeyID() != keyID {
		return fmt.Errorf("its encryption.key-id is %.200q, and the catalog's is %.200q", stored.MasterKeyID(), keyID)
	}
	if got, want := cmp.Or(stored.Properties[length], usual), cmp.Or(e.parameters[length], usual); got != want {
		return fmt.Errorf("its %s is %.20q, and the catalog's is %.20q", length, got, want)
	}
	return nil
}

// checkKEKs matters because Java unwraps every KEK with the catalog's key, and icefs with the one that the KEK names.
func checkKEKs(stored *tablemeta.Metadata, keyID string) error {
	for _, key := range stored.Keys {
		if key.Properties["KEY_TIMESTAMP"] != "" && key.EncryptedByID != keyID {
			return fmt.Errorf("it has a KEK under the master key %.200q, and the catalog's is %.200q", key.EncryptedByID, keyID)
		}
	}
	return nil
}

func hashOf(data []byte) string {
	sum := sha256.Sum256(data)
	return base64.StdEncoding.EncodeToString(sum[:])
}

func checkHash(stored *tablemeta.Metadata, hash string) error {
	if hashOf(stored.Raw) == hash {
		return nil
	}
	form, sure, err := javaform.Of(stored) // Java hashes a registered file as it would write it
	switch {
	case err != nil:
		return err
	case hashOf(form) == hash:
		return nil
	case !sure:
		return errors.New("it does not have the catalog's metadata_hash, or Java spells it in a way that icefs does not know")
	}
	return errors.New("it does not have the catalog's metadata_hash")
}
