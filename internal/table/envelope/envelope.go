// Package envelope opens a stored file as plaintext, whichever way it is encrypted.
package envelope

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"icefs/ags1"
	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/keymeta"
	"icefs/parquetcrypt"
)

// Kind names an envelope, as in the JSON output.
type Kind string

// The envelopes.
const (
	AGS1    Kind = "ags1"
	Parquet Kind = "parquet"
	None    Kind = "none"
)

// Spec is what a file's parent says about it.
type Spec struct {
	// Key is nil for a file that has none.
	Key *keymeta.Metadata
	// RecordedSize is 0 if the parent records none.
	RecordedSize int64
	IsParquet    bool
	AllowCTR     bool
}

// Length returns the stored length to go by, for a keyed file that is
// storedSize long and has the given envelope.
func (s Spec) Length(kind Kind, storedSize int64) int64 {
	switch {
	case s.Key.FileLength > 0:
		return s.Key.FileLength
	case kind == Parquet && s.RecordedSize > 0:
		return s.RecordedSize
	}
	// Some writers record the plaintext size, so for AGS1 it is only a lower bound.
	return max(storedSize, s.RecordedSize)
}

// Infer returns a keyed file's envelope and plaintext size without reading it. Open may correct both.
func (s Spec) Infer(storedSize int64) (Kind, int64) {
	if s.IsParquet {
		return Parquet, s.Length(Parquet, storedSize)
	}
	length := s.Length(AGS1, storedSize)
	if size, err := ags1.PlaintextSize(length); err == nil {
		return AGS1, size
	}
	return AGS1, length // opening it will say what is wrong
}

// A File is the plaintext of a stored object. Its errors have a fault.Status.
type File struct {
	Kind Kind
	// Length is how many of the stored bytes belong to the file.
	Length int64
	Stored store.Object

	size      int64
	plain     io.ReaderAt
	blockSize int64
	parquet   *parquetcrypt.Reader
}

// Open takes over object, and closes it on failure. A file with no key is
// served as it is, whatever it holds: see Sniff.
func Open(object store.Object, spec Spec) (*File, error) {
	f := &File{Kind: None, Length: object.Info().Size, Stored: object, size: object.Info().Size, plain: object, blockSize: ags1.BlockSize}
	if spec.Key != nil {
		if err := f.decrypt(spec); err != nil {
			_ = object.Close()
			return nil, classify(err)
		}
	}
	return f, nil
}

func (f *File) decrypt(spec Spec) error {
	src, magic, err := readHead(f.Stored)
	if err != nil {
		return err
	}
	storedSize := f.Length
	switch {
	case magic == "AGS1":
		f.Kind, f.Length = AGS1, spec.Length(AGS1, storedSize)
		if f.Length == headerSize && cmp.Or(spec.Key.FileLength, spec.RecordedSize) != headerSize {
			// No tag covers a lone header, so only a recorded length can vouch for it.
			return fault.New(fault.Truncated, "the file ends after its AGS1 header: copy it again, or restore it")
		}
		reader, err := ags1.NewReader(src, f.Length, spec.Key.Key, spec.Key.AADPrefix)
		if err != nil {
			return err
		}
		f.plain, f.size, f.blockSize = reader, reader.Size(), reader.BlockLength()
		f.blockSize *= max(ags1.BlockSize/f.blockSize, 1)
		return nil
	case magic == "PAR1" && storedSize < spec.Length(Parquet, storedSize) && isPlainParquet(src, storedSize):
		// It was replaced, not cut short.
	case magic == "PARE" || magic == "PAR1":
		return f.decryptParquet(src, spec, storedSize)
	case len(magic) < magicSize && spec.Length(None, storedSize) > storedSize:
		return Truncation(storedSize, spec.Length(None, storedSize))
	}
	return fault.FailedTag(fmt.Errorf("%w (it begins with %q): it was replaced or damaged", ErrNotEncrypted, magic))
}

// ErrNotEncrypted says that a keyed file is in neither envelope.
var ErrNotEncrypted = errors.New("a key is recorded, but the stored file is not encrypted")

func (f *File) decryptParquet(src io.ReaderAt, spec Spec, storedSize int64) (err error) {
	options := parquetcrypt.Options{Key: spec.Key.Key, AADPrefix: spec.Key.AADPrefix, AllowCTR: spec.AllowCTR}
	f.Kind, f.Length = Parquet, spec.Length(Parquet, storedSize)
	if storedSize < f.Length {
		err = Truncation(storedSize, f.Length)
	} else {
		f.parquet, err = parquetcrypt.NewReader(src, f.Length, options)
	}
	if err != nil && !fault.Transient(classify(err)) && spec.Key.FileLength == 0 && storedSize != f.Length {
		// A footer that authenticates at the stored end shows that the parent's size was wrong.
		if reader, retryErr := parquetcrypt.NewReader(src, storedSize, options); retryErr == nil {
			f.parquet, f.Length, err = reader, storedSize, nil
		}
	}
	f.plain, f.size = f.parquet, f.Length
	return err
}

// isPlainParquet reports whether src ends as a whole, unencrypted Parquet file does.
func isPlainParquet(src io.ReaderAt, size int64) bool {
	tail := make([]byte, magicSize)
	if n, _ := src.ReadAt(tail, size-magicSize); string(tail[:n]) != "PAR1" {
		return false
	}
	encrypted, err := parquetcrypt.IsEncrypted(src, size)
	return err == nil && !encrypted
}

// Truncation is the error for a file that is shorter than its trusted length.
func Truncation(storedSize, length int64) error {
	return fault.New(fault.Truncated, "the file has %d bytes of the %d that were written: copy it again, or restore it", storedSize, length)
}

// Size returns the plaintext's size.
func (f *File) Size() int64 { return f.size }

// Remote reports whether reads cross a network.
func (f *File) Remote() bool { return f.Stored.Remote() }

// InMemory reports whether opening has fetched all of an encrypted file.
func (f *File) InMemory() bool { return f.Kind != None && f.Stored.Info().Size <= smallFile }

// ParquetView returns the reader behind a file in the Parquet envelope, or nil.
func (f *File) ParquetView() *parquetcrypt.Reader { return f.parquet }

// Close closes the stored object.
func (f *File) Close() error { return f.Stored.Close() }

// ReadAt gives io.EOF only at Size, so that a failure never looks like a short file.
func (f *File) ReadAt(p []byte, off int64) (int, error) {
	want := int(min(int64(len(p)), max(f.size-off, 0)))
	n, err := f.plain.ReadAt(p[:want], min(off, f.size))
	switch {
	case err != nil && err != io.EOF:
		return n, classify(err)
	case n < want:
		return n, Truncation(off+int64(n), f.Length)
	case n < len(p):
		return n, io.EOF
	}
	return n, nil
}

// Block returns the extent around off that costs no more to decrypt than its bytes.
func (f *File) Block(off int64) (start, end int64, err error) {
	if f.parquet != nil {
		start, end, err = f.parquet.Block(off)
		return start, end, classify(err)
	}
	start = off - off%f.blockSize
	return start, start + min(f.blockSize, f.size-start), nil
}

// classify gives the envelopes' own errors their status.
func classify(err error) error {
	switch {
	case errors.Is(err, ags1.ErrTruncated), errors.Is(err, parquetcrypt.ErrTruncated):
		return fault.Mark(fault.Truncated, err)
	case errors.Is(err, ags1.ErrCorrupt), errors.Is(err, parquetcrypt.ErrCorrupt):
		return fault.FailedTag(err)
	case errors.Is(err, parquetcrypt.ErrUnsupported):
		return fault.Mark(fault.Unsupported, err)
	}
	return err
}
