package copytable

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"icefs/internal/base/task"
	"icefs/internal/base/text"
	"icefs/internal/store"
	"icefs/internal/table/envelope"
	"icefs/internal/table/keyrecord"
	"icefs/internal/write/commit"
	"icefs/internal/write/rewrite"
)

// nameWrittenFiles warns of the files that mounts wrote. A plain copy is for handing on, so it leaves them out.
func (c *copier) nameWrittenFiles(ctx context.Context) {
	const mostNamed = 5
	files, err := c.source.Files().WrittenFiles(ctx)
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		c.source.Log().Warn("the copy leaves out any files that were written through a mount, and they cannot all be listed", "error", err)
	}
	if len(files) == 0 {
		return
	}
	var names []string
	for _, file := range files[:min(len(files), mostNamed)] {
		names = append(names, file.Path)
	}
	if len(files) > mostNamed {
		names = append(names, "...")
	}
	c.source.Log().Warn(fmt.Sprintf("the copy leaves out %s written through a mount (%s): copy what you need with `icefs cat`, or from a mount",
		text.Count(len(files), "file"), strings.Join(names, ", ")))
}

// findWritten lists what mounts made, and refuses what the copy would lose.
func (e *encrypter) findWritten(ctx context.Context) (err error) {
	e.written, err = e.source.Files().WrittenEntries(ctx)
	if errors.Is(err, fs.ErrPermission) && e.source.Files().Folder().Capabilities().Flat && len(e.written) == 0 {
		e.source.Log().Warn("the bucket refuses to list, so any files that were written through a mount are left out", "error", err)
	} else if err != nil {
		return fmt.Errorf("the files that were written through a mount cannot all be found, so no table was written: %w", err)
	}
	for _, entry := range e.written {
		if entry.KeyErr != nil {
			return blameWritten(entry.Path, entry.KeyErr)
		}
		e.Progress.Expect(entry.Size)
	}
	return nil
}

func blameWritten(path string, err error) error {
	if _, cannotWrite := errors.AsType[*store.WriteError](err); cannotWrite || err == nil {
		return err
	}
	return fmt.Errorf("%s: %w. No table was written: restore this file, or remove it through `icefs mount --rw`", path, err)
}

// copyWritten gives the copy what mounts made, with its modes and times, and each file under a new key.
func (e *encrypter) copyWritten(ctx context.Context) error {
	records := keyrecord.NewSet(e.dest, e.ring)
	copyOne := func(entry *keyrecord.Entry) (size int64, err error) {
		record := *entry.Record
		if entry.IsDir {
			err = e.dest.makeDir(ctx, keyrecord.StoredName(entry.Path))
		} else {
			record, err = e.encryptWritten(ctx, entry.Path)
		}
		if err != nil {
			return 0, blameWritten(entry.Path, err)
		}
		if !entry.IsDir {
			size = record.Key.FileLength
		}
		e.dest.note(record.Name())
		return size, records.Put(ctx, &record)
	}
	return task.Ordered(slices.Values(e.written), e.source.Workers(), copyOne, func(entry *keyrecord.Entry, size int64, err error) error {
		if _, taken := e.copied[entry.Path]; taken {
			return fmt.Errorf("%s was written through a mount, and the table has a file of that name: rename the written one", entry.Path)
		}
		if !entry.IsDir {
			e.copied[entry.Path] = rewrite.Stored{Size: size}
		}
		return err
	})
}

// encryptWritten copies the version that is at a path now, and returns the copy's record.
func (e *encrypter) encryptWritten(ctx context.Context, path string) (record keyrecord.Record, err error) {
	entry, err := e.source.Files().OpenWritten(ctx, path)
	if err != nil {
		return record, err
	}
	if entry.Record == nil || entry.IsDir {
		entry.Close()
		return record, errors.Join(errors.New("it has changed during the copy"), entry.KeyErr)
	}
	plain, err := envelope.Open(entry.Object, envelope.Spec{Key: entry.Record.Key})
	if err != nil {
		return record, err
	}
	defer func() { _ = plain.Close() }()
	record = *entry.Record
	encrypt := commit.AsStream(func(dst io.Writer) error {
		_, err := io.Copy(io.MultiWriter(dst, task.Counter(e.Progress.Advance)), plain.Stream())
		return err
	})
	var start beginning
	_, err = e.dest.write(ctx, keyrecord.StoredName(path), func(dst io.Writer) error {
		key, err := commit.WriteUnderNewKey(io.MultiWriter(dst, &start), e.keyLength, encrypt)
		record.Key, record.KEK = &key, e.kek
		return err
	})
	if err != nil {
		return record, err
	}
	record.Tag, err = keyrecord.TagOf(bytes.NewReader(start))
	return record, err
}

// A beginning keeps as much of a file as holds its tag.
type beginning []byte

func (b *beginning) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), keyrecord.TagEnd-len(*b))]...)
	return len(p), nil
}
