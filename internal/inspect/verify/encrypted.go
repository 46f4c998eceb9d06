package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"icefs/internal/base/fault"
	"icefs/internal/format/parquet"
	"icefs/internal/table/envelope"
	"icefs/parquetcrypt"
)

// checkEncrypted authenticates a file that has a key, and compares its sizes.
func (r *verifier) checkEncrypted(ctx context.Context, v *verdict) error {
	spec, err := r.table.Keys().Spec(ctx, v.File)
	if err != nil {
		return err
	}
	kind, stored, size := v.Envelope, *v.StoredSize, v.Size
	length := spec.Length(kind, stored)
	// The index has authenticated all of a sound Avro manifest. In a damaged one it stopped at the first fault.
	read := !r.Quick
	if listsFiles(v.File) {
		read = v.File.Err != nil || kind != envelope.AGS1
	}
	if read || listsFiles(v.File) || length != stored { // only the footer shows whether the recorded size or the file is wrong
		f, err := r.table.Files().OpenFile(ctx, v.File)
		if errors.Is(err, parquetcrypt.ErrCorrupt) {
			return fmt.Errorf("%w; without the footer, every page fails", err)
		} else if err != nil {
			return err
		}
		defer func() { _ = f.Close() }()
		kind, stored, size, length = f.Kind, f.Stored.Info().Size, f.Size(), f.Length
		v.Envelope, v.Size = kind, size
		switch {
		case stored < length:
			err = envelope.Truncation(stored, length)
		case read && kind == envelope.Parquet:
			err = r.authenticateParquet(v, f)
		case read:
			err = r.authenticateStream(ctx, v, f)
		}
		if err != nil {
			return err
		}
		if kind == envelope.Parquet {
			v.addQuirks(f.ParquetView().Quirks())
		} else {
			v.checkStreamForm(f)
		}
	}
	if stored > length {
		v.addTrailing(stored, length)
	}
	noLength := kind == envelope.AGS1 && spec.Key.FileLength == 0
	if noLength {
		v.add(NoLength, "its key metadata has no file_length, so a cut at the end of a block cannot be ruled out")
	}
	if recorded := v.File.Size; recorded != 0 && recorded != length && (!noLength || recorded != size) {
		v.addSizeMismatch(length)
	}
	return nil
}

// authenticateStream carries on past damage, to tell a flipped bit from a wrong key.
func (r *verifier) authenticateStream(ctx context.Context, v *verdict, f *envelope.File) error {
	var first error
	var blocks, failed int
	err := r.readRanges(ctx, v, f, func(result rangeResult) error {
		first, blocks, failed = cmp.Or(first, result.damage), blocks+result.blocks, failed+result.failed
		return nil
	})
	switch {
	case first == nil:
		return err
	case err != nil:
		return fault.New(fault.Corrupt, "%w; later blocks cannot be checked: %v", first, err)
	case blocks == 1:
		return fmt.Errorf("%w; every block fails (1 of 1): the file is damaged, or was swapped, or its key is another file's", first)
	case failed == blocks:
		return fmt.Errorf("%w; every block fails (%d of %d): the file was swapped, or its key is another file's", first, failed, blocks)
	}
	return fmt.Errorf("%w; %d of %d blocks fail, so the key is right: restore the file", first, failed, blocks)
}

func (r *verifier) authenticateParquet(v *verdict, f *envelope.File) error {
	if footer, err := parquet.ReadFooter(f, f.Size(), nil); err == nil { // or checkPlans opens the file, and says why
		v.form = new(footer.Form())
	}
	report, err := f.ParquetView().VerifyInParallel(func() func() { return r.admit(f) })
	switch {
	case errors.Is(err, parquetcrypt.ErrCorrupt):
		return fault.New(fault.Corrupt, "%w; the footer authenticates, so the key is right: restore the file", err)
	case errors.Is(err, parquetcrypt.ErrTruncated):
		return fault.Mark(fault.Truncated, err)
	case err == nil && report.Unauthenticated > 0:
		v.add(Unauthenticated, "no tag covers %d of its bytes (the levels of v2 pages, or unencrypted columns), so a deliberate change to them would go unnoticed", report.Unauthenticated)
	}
	return err
}
