package survey

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"

	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/envelope"
	"icefs/internal/table/inventory"
)

// A Hashed is a record of a file that has been read. Its JSON is a line of `ls --json --hash`.
type Hashed struct {
	inventory.Record
	// Each is nil if those bytes could not be read.
	SHA256       *string `json:"sha256"`
	StoredSHA256 *string `json:"stored_sha256"`
}

// Hash reads one version of a file, as stored and decrypted, and corrects the
// record by what that shows. advance is told of the bytes read.
func Hash(ctx context.Context, files *table.Files, r inventory.Record, advance func(int64)) Hashed {
	h := Hashed{Record: r}
	if r.StoredSize == nil {
		return h
	}
	var object store.Object
	plain, err := files.OpenFile(ctx, r.File)
	h.Fail(err)
	if err == nil {
		object = plain.Stored
		h.Envelope, h.Size = plain.Kind, plain.Size()
	} else {
		object, err = files.OpenStored(ctx, r.File)
	}
	if err != nil {
		return h
	}
	defer func() { _ = object.Close() }()
	h.StoredSize, h.ModTime = new(object.Info().Size), new(object.Info().ModTime.UTC())
	asStored, _ := envelope.Open(object, envelope.Spec{}) // cannot fail without a key
	h.StoredSHA256, err = digest(asStored, advance)
	h.Fail(err)
	if plain != nil && plain.Kind == envelope.None {
		h.SHA256 = h.StoredSHA256
	} else if plain != nil {
		h.SHA256, err = digest(plain, advance)
		h.Fail(err)
	}
	return h
}

func digest(file *envelope.File, advance func(int64)) (*string, error) {
	hash := sha256.New()
	if _, err := io.Copy(io.MultiWriter(hash, task.Counter(advance)), file.Stream()); err != nil {
		return nil, err
	}
	return new(hex.EncodeToString(hash.Sum(nil))), nil
}
