// Package uncommitted looks after the files that engines write through a mount's catalog, until a commit takes them or none will.
//
// A data file has a twin, which is the same file in the form that Java reads. It is made when the engine
// closes the file, at its final name in the table, so that a commit has only to name it.
//
//  1. A record is stored before its twin, and goes after it unless the twin is committed. So the cleaner finds what a crash leaves.
//  2. Whoever commits a twin, or deletes a young one, first takes its claim, which only one can have.
//     A commit whose outcome is unknown never gives its claims back.
//  3. No commit takes a twin older than CommitAge. After CleanAge it goes, unless the latest commit names it.
package uncommitted

import (
	"context"
	"errors"
	"io"
	"path"
	"strings"
	"time"

	"icefs/internal/base/bound"
	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/format/avrofile"
	"icefs/internal/format/parquet"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/keyrecord"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/keymeta"
	"icefs/parquetcrypt"
)

// maxSplitOffsets keeps a record small. A file with more row groups is committed without offsets, which is safe.
const maxSplitOffsets = 2048

// OnPage is as in parquetcrypt.Writer.
type OnPage = func(inFile, inTwin, size int64)

// A Pending is a twin that has been written, and does not show yet.
type Pending struct {
	table  *table.Table
	record *keyrecord.Record
	dst    store.Writer
}

// Begin writes the twin of a file that an engine has closed, and sets record.Twin. onPage may be nil. It returns nil for
// all but a whole data file: another may yet be finished, and a commit that names it as it is learns why it has no twin.
func Begin(ctx context.Context, t *table.Table, record *keyrecord.Record, plain io.ReaderAt, onPage OnPage) (*Pending, error) {
	if strings.HasPrefix(record.Path, "metadata/") { // its manifests are Avro too
		return nil, nil
	}
	pending, err := begin(ctx, t, record, plain, onPage)
	if errors.Is(err, update.ErrInvalid) {
		return nil, nil
	}
	return pending, err
}

// Store stores the record as it is now, and then the twin, durably.
func (p *Pending) Store(ctx context.Context) error {
	defer p.Abort()
	if err := engines(p.table).Put(ctx, p.record); err != nil {
		return err
	}
	return p.dst.Commit()
}

// Abort discards the twin, unless it was stored.
func (p *Pending) Abort() { p.dst.Abort() }

func engines(t *table.Table) keyrecord.Engines { return t.Keys().Records().Engines() }

func begin(ctx context.Context, t *table.Table, record *keyrecord.Record, plain io.ReaderAt, onPage OnPage) (*Pending, error) {
	twin := &keyrecord.Twin{TableUUID: t.Meta().UUID, MadeMS: time.Now().UnixMilli()}
	encrypt, err := encrypterOf(ctx, twin, io.NewSectionReader(plain, 0, record.Size()), onPage)
	if err != nil {
		return nil, blame(record, err)
	}
	keyLength, err := t.Keys().Length()
	if err != nil {
		return nil, err
	}
	twin.Location = commit.DataLocation(t, partitionOf(record.Path), record.NewTwinName(twin.Format))
	dst, err := create(ctx, t, twin.Location)
	if err != nil {
		return nil, err
	}
	err = task.Guard(func() (err error) {
		twin.Key, err = commit.WriteUnderNewKey(dst, keyLength, encrypt)
		return err
	})
	if err != nil {
		dst.Abort()
		return nil, blame(record, err)
	}
	record.Twin = twin
	return &Pending{t, record, dst}, nil
}

// blame turns a fault in a file's content into a refusal.
func blame(record *keyrecord.Record, err error) error {
	isParquets := errors.Is(err, parquetcrypt.ErrCorrupt) || errors.Is(err, parquetcrypt.ErrTruncated) || errors.Is(err, parquetcrypt.ErrUnsupported)
	if isParquets || !fault.Transient(err) {
		return update.Invalidf("%s cannot be encrypted as a data file: %v", record.Path, err)
	}
	return err
}

// encrypterOf goes by a file's first bytes. The twin is fully described once the result has run.
func encrypterOf(ctx context.Context, twin *keyrecord.Twin, plain *io.SectionReader, onPage OnPage) (commit.Fill, error) {
	head := make([]byte, parquet.MagicSize)
	n, err := plain.ReadAt(head, 0)
	if err != nil && err != io.EOF {
		return nil, err
	}
	switch magic := string(head[:n]); {
	case magic == parquet.Magic:
		return parquetEncrypter(twin, plain, onPage)
	case magic == avrofile.Magic:
		twin.Format = "AVRO"
		return commit.AsStream(func(dst io.Writer) (err error) {
			twin.Rows, err = avrofile.Count(io.TeeReader(plain, dst), bound.MeterOf(ctx))
			return err
		}), nil
	case magic == "":
		return nil, fault.New(fault.Truncated, "it is empty")
	case magic == parquet.MagicEncrypted, magic == "AGS1":
		return nil, errEncrypted
	case strings.HasPrefix(magic, "ORC"):
		return nil, fault.New(fault.Unsupported, "it is ORC, which Iceberg cannot encrypt: set write.format.default to parquet or avro")
	}
	return nil, fault.New(fault.Unsupported, "it is neither Parquet nor Avro")
}

var errEncrypted = fault.New(fault.Unsupported, "it is already encrypted: turn the engine's own encryption off")

func parquetEncrypter(twin *keyrecord.Twin, plain *io.SectionReader, onPage OnPage) (commit.Fill, error) {
	footer, err := parquet.ReadFooter(plain, plain.Size(), nil)
	if errors.Is(err, parquet.ErrEncrypted) {
		return nil, errEncrypted
	} else if err != nil {
		return nil, err
	}
	twin.Format, twin.Rows = "PARQUET", footer.Rows
	return func(dst io.Writer, key keymeta.Metadata) error {
		w, err := parquetcrypt.NewWriter(dst, parquetcrypt.Options{Key: key.Key, AADPrefix: key.AADPrefix})
		if err != nil {
			return err
		}
		w.OnPage = onPage
		if err := w.Append(plain, plain.Size()); err != nil {
			return err
		}
		offsets, err := w.Close()
		if len(offsets) <= maxSplitOffsets {
			twin.SplitOffsets = offsets
		}
		return err
	}, nil
}

// partitionOf returns those of a path's folders that are named as a partition's, in characters that every reader takes literally.
func partitionOf(enginePath string) string {
	isUnusual := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"#:<>?[\]^{|}`+"`", r) }
	var folders []string
	for name := range strings.SplitSeq(path.Dir(enginePath), "/") {
		if strings.ContainsFunc(name, isUnusual) {
			return ""
		}
		if strings.Contains(name, "=") {
			folders = append(folders, name)
		}
	}
	return path.Join(folders...)
}

func locate(ctx context.Context, t *table.Table, location string) (store.Store, string, error) {
	return t.Files().Locate(ctx, t.Files().At(location))
}

func create(ctx context.Context, t *table.Table, location string) (store.Writer, error) {
	s, name, err := locate(ctx, t, location)
	switch {
	case err != nil:
		return nil, update.Invalidf("cannot write into %s: %v", path.Dir(location), err)
	case s == t.Files().Folder():
		return store.CreateStaged(ctx, s, name, keyrecord.ScratchDir)
	}
	return s.Create(ctx, name, store.CreateOptions{})
}
