// Package keymeta handles the keys of an encrypted Apache Iceberg table: the
// key metadata that opens one file, and the chain that protects it.
//
// A master key in a KMS wraps a key encryption key (KEK), and the KEK seals
// the key metadata of manifest lists. Both are entries in the encryption-keys
// list of the table's metadata, which a [Ring] holds. The key metadata of the
// other files is inside the manifest lists and manifests, ready for [Parse].
package keymeta

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/apache/iceberg-go/encryption"
	"github.com/hamba/avro/v2"
)

const (
	metadataVersion = 1
	aadPrefixLength = 16
	maxFieldLength  = 4096

	// The branches of an optional Avro field.
	absent, present = 0, 1
)

var avroConfig = avro.Config{MaxByteSliceSize: maxFieldLength}.Freeze()

// Metadata is what opens one file: Java's StandardKeyMetadata. Printing or
// logging it never shows the key.
type Metadata struct {
	Key       []byte `json:"-"`
	AADPrefix []byte
	// FileLength is the file's stored length, or 0 if that is not recorded.
	FileLength int64
}

// Generate returns a fresh key of 16, 24 or 32 bytes, and a fresh AAD prefix.
func Generate(keyLength int) (Metadata, error) {
	if err := checkKeyLength(keyLength); err != nil {
		return Metadata{}, err
	}
	return Metadata{Key: randomBytes(keyLength), AADPrefix: randomBytes(aadPrefixLength)}, nil
}

// Parse decodes key metadata, and shares no memory with data. Its errors wrap ErrCorrupt.
func Parse(data []byte) (Metadata, error) {
	if len(data) == 0 {
		return Metadata{}, fmt.Errorf("%w: it is empty", ErrCorrupt)
	}
	if data[0] != metadataVersion {
		return Metadata{}, fmt.Errorf("%w: it does not begin with the version byte %d", ErrCorrupt, metadataVersion)
	}
	// Field by field, because avro.Unmarshal takes a record that is cut short for a whole one.
	r := avro.NewReader(nil, 0, avro.WithReaderConfig(avroConfig)).Reset(data[1:])
	m := Metadata{Key: readBytes(r)}
	if readBranch(r) {
		m.AADPrefix = readBytes(r)
	}
	if r.Error == nil {
		if r.Peek(); r.Error != nil {
			r.Error = nil // the record of early Java releases ends here
		} else if readBranch(r) {
			m.FileLength = r.ReadLong()
		}
	}
	switch {
	case r.Error != nil: // its text could quote the input
		return Metadata{}, fmt.Errorf("%w: its Avro record is malformed or cut short", ErrCorrupt)
	case m.FileLength < 0:
		return Metadata{}, fmt.Errorf("%w: its file length is negative", ErrCorrupt)
	}
	if err := checkKeyLength(len(m.Key)); err != nil {
		return Metadata{}, fmt.Errorf("%w: %v", ErrCorrupt, err)
	}
	return m, nil
}

// readBytes stands in for the reader's own method, which allocates a kilobyte for each key.
func readBytes(r *avro.Reader) []byte {
	size := r.ReadLong()
	if size < 0 || size > maxFieldLength {
		r.Error = errors.New("a field is too long")
		return nil
	}
	data := make([]byte, size)
	r.Read(data)
	return data
}

// readBranch reports whether an optional field has a value.
func readBranch(r *avro.Reader) bool {
	branch := r.ReadLong()
	if branch != absent && branch != present {
		r.Error = errors.New("unknown union branch")
	}
	return r.Error == nil && branch == present
}

// Marshal encodes m as Java does. The result holds the key in the clear.
func (m Metadata) Marshal() []byte {
	w := avro.NewWriter(nil, len(m.Key)+len(m.AADPrefix)+16, avro.WithWriterConfig(avroConfig))
	_, _ = w.Write([]byte{metadataVersion}) // it only appends to a buffer
	w.WriteBytes(m.Key)
	if m.AADPrefix == nil {
		w.WriteLong(absent)
	} else {
		w.WriteLong(present)
		w.WriteBytes(m.AADPrefix)
	}
	if m.FileLength == 0 {
		w.WriteLong(absent)
	} else {
		w.WriteLong(present)
		w.WriteLong(m.FileLength)
	}
	return w.Buffer()
}

// String describes m without its key.
func (m Metadata) String() string {
	length := "no file length"
	if m.FileLength != 0 {
		length = fmt.Sprintf("file length %d", m.FileLength)
	}
	return fmt.Sprintf("%d-byte key, %d-byte AAD prefix, %s", len(m.Key), len(m.AADPrefix), length)
}

// Format prints String for every verb.
func (m Metadata) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, m.String()) }

// LogValue logs String.
func (m Metadata) LogValue() slog.Value { return slog.StringValue(m.String()) }

func checkKeyLength(n int) error {
	if n != 16 && n != 24 && n != 32 {
		return fmt.Errorf("%w: the key has %d bytes, not 16, 24 or 32", encryption.ErrInvalidKeyLength, n)
	}
	return nil
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // it never fails
	return b
}
