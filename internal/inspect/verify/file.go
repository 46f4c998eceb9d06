package verify

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/table/envelope"
	"icefs/metaindex"
)

func isNeeded(file metaindex.File) bool { return file.Needed || IsWritten(file) }

// IsWritten reports whether a mount wrote a file. Then it has a key, or a key record that cannot be read.
func IsWritten(file metaindex.File) bool {
	return file.Location == "" && (file.HasKey() || file.Err != nil)
}

// isHadoopChecksum reports whether a file is one of those that Hadoop puts beside each that it writes to a disk.
func isHadoopChecksum(v *verdict) bool {
	name := path.Base(v.Path)
	return v.Location == nil && !IsWritten(v.File) && strings.HasPrefix(name, ".") && strings.HasSuffix(name, ".crc")
}

func listsFiles(file metaindex.File) bool {
	return file.Kind == metaindex.ManifestList || file.Kind == metaindex.Manifest
}

func (r *verifier) checkFile(ctx context.Context, v *verdict) {
	file := v.File
	if file.Kind == metaindex.Metadata || isHadoopChecksum(v) {
		return
	}
	if file.HasKey() || isNeeded(file) {
		r.checkContent(ctx, v)
	}
	if file.Location != "" { // the progress bar's total counts only files in the index
		r.Advance(max(file.Size-v.advanced, 0))
	}
	r.checkBorrowed(v)
	r.checkProtection(v)
	r.checkOrphan(v)
	r.checkCleanupRisk(ctx, v)
}

// examine returns why a file cannot be read, and adds its other findings.
func (r *verifier) examine(ctx context.Context, v *verdict) error {
	switch {
	case v.File.HasKey() && slices.Contains([]fault.Status{fault.OK, fault.Corrupt, fault.Unsupported}, v.Status):
		return cmp.Or(r.checkEncrypted(ctx, v), v.Err()) // a tag may fail beyond the place where parsing stopped
	case v.Status != fault.OK:
		return v.Err()
	}
	return r.checkPlain(ctx, v)
}

// checkContent gives a file at most one error.
func (r *verifier) checkContent(ctx context.Context, v *verdict) {
	err := r.examine(ctx, v)
	v.failed = v.failed || err != nil
	v.checked = v.StoredSize != nil && (err == nil || fault.Of(err).IsInBytes())
	switch {
	case err == nil:
	case fault.Of(err).IsInBytes() || isNeeded(v.File):
		v.findings = nil // sizes say nothing about a file that may be another one
		v.add(Code(fault.Of(err)), "%v", err)
	default:
		v.skipped = true
	}
}

func (r *verifier) checkProtection(v *verdict) {
	// The envelope of a file that could not be opened is not known.
	known := v.Status == fault.OK || v.Status == fault.Unsupported || v.Status.IsInBytes()
	if v.File.HasKey() || v.Envelope != envelope.None || !known {
		return
	}
	if v.File.HoldsKeys && v.File.Needed {
		v.add(ExposedKeys, "it is not encrypted, and holds the keys of the files that it names, so whoever can read it can decrypt them: rewrite those files")
	}
	switch {
	case !r.table.Meta().Encrypted():
	case v.File.HoldsKeys && !v.File.Needed:
		v.add(Plaintext, "it is not encrypted, though the table is, and it holds the keys of other files")
	default:
		v.add(Plaintext, "it is not encrypted, though the table is")
	}
}

func (v *verdict) addTrailing(stored, length int64) {
	effect := "icefs ignores the rest, and other readers may fail"
	if !v.File.HasKey() { // it is served as it is
		effect, v.failed = "readers may fail", true
	}
	v.add(TrailingBytes, "the file has %d bytes, but only %d were written: %s", stored, length, effect)
}

func (v *verdict) addSizeMismatch(length int64) {
	v.add(SizeMismatch, "%s records a size of %d, but it has %d bytes: readers that trust the record may fail",
		cmp.Or(v.File.Parent, "metadata.json"), v.File.Size, length)
}
