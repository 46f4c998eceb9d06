package copytable

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/apache/iceberg-go/encryption"

	"icefs/internal/base/task"
	"icefs/internal/base/text"
	"icefs/internal/table"
	"icefs/internal/table/envelope"
	"icefs/internal/table/keyrecord"
	"icefs/internal/write/commit"
	"icefs/internal/write/rewrite"
	"icefs/keymeta"
	"icefs/metaindex"
	"icefs/parquetcrypt"
)

// A MasterKey is what a copy is encrypted under.
type MasterKey struct {
	ID string
	// KMS is nil for the one that opens the table.
	KMS encryption.KeyManagementClient
}

// Encrypt writes a copy of a table, plain or encrypted, in format version 3 and with every key new. It fails
// as Export does, and writes nothing unless the table can be encrypted and the master key works.
func Encrypt(ctx context.Context, t *table.Table, master MasterKey, options Options) (result Result, err error) {
	if master.KMS == nil {
		master.KMS = t.Options().KMS
	}
	if t.Meta().FormatVersion > 3 {
		return result, fmt.Errorf("the table has format version %d, and icefs encrypts versions 1 to 3: have its engine copy the rows into a version 3 table", t.Meta().FormatVersion)
	}
	c := &copier{Options: options, source: t, copied: map[string]rewrite.Stored{}}
	e := &encrypter{copier: c, upgrade: rewrite.NewUpgrade(t, target{c}), ring: keymeta.NewRing(nil, master.KMS)}
	if err := e.makeKEK(ctx, master); err != nil {
		return result, err
	}
	if err := e.checkFiles(ctx); err != nil {
		return result, err
	}
	if err := e.findWritten(ctx); err != nil {
		return result, err
	}
	c.encrypter = e
	return c.run(ctx)
}

// An encrypter is the part of a copier that makes its copy an encrypted one.
type encrypter struct {
	*copier
	upgrade   *rewrite.Upgrade
	ring      *keymeta.Ring
	kek       keymeta.Entry
	keyLength int
	// written is what mounts made in the original.
	written []*keyrecord.Entry
}

// makeKEK also has the KMS unwrap the new key, since a copy that cannot be
// decrypted would only be found out after the original has been deleted.
func (e *encrypter) makeKEK(ctx context.Context, master MasterKey) (err error) {
	if e.keyLength, err = e.source.Keys().Length(); err != nil {
		return err
	}
	e.kek, err = e.ring.NewKEK(ctx, master.ID, e.keyLength, time.Now())
	return err
}

// checkFiles refuses files that cannot be encrypted, and names those that are left out.
func (e *encrypter) checkFiles(ctx context.Context) error {
	if err := e.source.Files().Index().Wait(ctx); err != nil {
		return err
	}
	statistics, plain := 0, 0
	for file := range e.source.Files().Index().Files("") {
		if !file.Needed {
			continue
		}
		if file.Kind == metaindex.Statistics {
			statistics++
			continue
		}
		if e.isORC(ctx, file) {
			return rewrite.Blame(file, errors.New("ORC files cannot be encrypted: have the table's engine rewrite them as Parquet or Avro, "+
				"then expire the older snapshots or add --snapshot main"))
		}
		if e.source.Meta().Encrypted() && !file.HasKey() {
			plain++
		}
	}
	if plain > 0 {
		e.source.Log().Warn(fmt.Sprintf("this encrypted table has %s without a key, which anyone could have forged; the copy will not show that: run `icefs verify` on the original",
			text.Count(plain, "file")))
	}
	if statistics > 0 {
		e.source.Log().Warn(fmt.Sprintf("leaving out %s, since Iceberg 1.12 cannot read them encrypted, and they show values in the clear: "+
			"queries give the same rows without them", text.Count(statistics, "statistics file")))
	}
	return nil
}

// isORC reads a file only if its manifest names no known format.
func (e *encrypter) isORC(ctx context.Context, file metaindex.File) bool {
	format := table.FormatOf(file)
	if format == metaindex.UnknownFormat {
		_ = e.source.Files().Read(ctx, file, func(plain *envelope.File) (err error) { // copying it reports any failure
			format, err = table.ReadFormat(file, plain)
			return err
		})
	}
	return format == metaindex.ORC
}

// maxDeletesSize is eight times the size that Java aims at for a delete file.
const maxDeletesSize = 512 << 20

// encryptFile writes a file's copy to dst, under a key of its own.
func (e *encrypter) encryptFile(ctx context.Context, dst io.Writer, file metaindex.File) (stored rewrite.Stored, err error) {
	rewritten := func(dst io.Writer) (err error) {
		stored, err = e.upgrade.File(ctx, dst, file)
		e.Progress.Advance(file.Size)
		return err
	}
	parquet := func(dst io.Writer, src io.ReaderAt, size int64, key keymeta.Metadata) (err error) {
		stored.Moved = true
		stored.SplitOffsets, err = parquetcrypt.Encrypt(dst, src, size, parquetcrypt.Options{Key: key.Key, AADPrefix: key.AADPrefix})
		return err
	}
	var encrypt commit.Fill
	switch {
	case file.IsParquet && file.Kind == metaindex.PositionDeletes:
		encrypt = func(dst io.Writer, key keymeta.Metadata) error {
			// Encrypting Parquet starts at its footer, and plaintext must not touch a disk.
			plain := rewrite.Buffer{Limit: maxDeletesSize, Remedy: "have the table's engine rewrite it as smaller ones"}
			if err := rewritten(&plain); err != nil {
				return err
			}
			return parquet(dst, bytes.NewReader(plain.Data), int64(len(plain.Data)), key)
		}
	case rewrite.Changes(file):
		encrypt = commit.AsStream(rewritten)
	case file.IsParquet:
		encrypt = func(dst io.Writer, key keymeta.Metadata) error {
			return e.source.Files().Read(ctx, file, func(plain *envelope.File) error {
				if err := e.source.Files().CheckWhole(ctx, file, plain); err != nil {
					return err
				}
				return parquet(io.MultiWriter(dst, e.progressUpTo(file.Size)), plain, plain.Size(), key)
			})
		}
	default:
		encrypt = commit.AsStream(func(dst io.Writer) error { return e.copyPlaintext(ctx, dst, file) })
	}
	key, err := commit.WriteUnderNewKey(dst, e.keyLength, encrypt)
	stored.KeyMetadata = key.Marshal()
	return stored, err
}

// progressUpTo advances by what is written, but by no more than was expected.
func (e *encrypter) progressUpTo(left int64) task.Counter {
	return func(n int64) {
		n = min(n, left)
		left -= n
		e.Progress.Advance(n)
	}
}

// sealedMetadata writes the lists that snapshots lack, and returns a metadata.json with every list's key.
func (e *encrypter) sealedMetadata(ctx context.Context) ([]byte, error) {
	keys := rewrite.Keys{KEK: e.kek, Lists: map[int64]keymeta.Entry{}}
	for _, snapshot := range e.snapshots() {
		key, err := e.listKey(ctx, snapshot)
		if err != nil {
			return nil, err
		}
		if keys.Lists[snapshot.ID], err = e.ring.Seal(ctx, e.kek, key); err != nil {
			return nil, err
		}
	}
	return e.upgrade.Metadata(ctx, e.Location, keys)
}

func (e *encrypter) listKey(ctx context.Context, snapshot table.Snapshot) (key keymeta.Metadata, err error) {
	list := e.upgrade.ListOf(snapshot)
	if snapshot.ManifestList != "" {
		return keymeta.Parse(e.copied[list.Path].KeyMetadata)
	}
	size, err := e.dest.write(ctx, rewrite.Name(list), func(dst io.Writer) (err error) {
		key, err = commit.WriteUnderNewKey(dst, e.keyLength, commit.AsStream(func(dst io.Writer) error { return e.upgrade.List(ctx, dst, snapshot) }))
		return err
	})
	e.copied[list.Path] = rewrite.Stored{Size: size}
	return key, err
}
