// Package puffin reads the footers and deletion vectors of Puffin files within fixed bounds.
//
// Malformed input has the status fault.Corrupt, and input past a limit fault.Unsupported.
// A source's own errors are passed on as they are.
package puffin

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"

	"github.com/pierrec/lz4/v4"

	"icefs/internal/base/bound"
	"icefs/internal/base/fault"
)

// Magic begins a file, and both begins and ends its footer.
const Magic = "PFA1"

const (
	magicSize      = int64(len(Magic))
	trailerSize    = 8 + magicSize // the payload's size, the flags and the magic
	flagCompressed = 1
	// maxPayload has room for some 200,000 deletion vectors.
	maxPayload = 64 << 20
)

// A Footer lists a file's blobs.
type Footer struct {
	Blobs []Blob
	// Payload is the footer's JSON, decompressed.
	Payload []byte
	// Offset is where the footer's first magic is. Every blob lies before it.
	Offset int64
}

// A Blob is what a footer says of one blob.
type Blob struct {
	Type             string            `json:"type"`
	Fields           []int32           `json:"fields"`
	SnapshotID       int64             `json:"snapshot-id"`
	SequenceNumber   int64             `json:"sequence-number"`
	Offset           int64             `json:"offset"`
	Length           int64             `json:"length"`
	CompressionCodec string            `json:"compression-codec,omitempty"`
	Properties       map[string]string `json:"properties,omitempty"`
}

func corrupt(format string, args ...any) error { return fault.New(fault.Corrupt, format, args...) }

func unsupported(format string, args ...any) error {
	return fault.New(fault.Unsupported, format, args...)
}

// IsPuffin reports whether either end of a file has the magic, so that damage to one does not hide the format.
func IsPuffin(src io.ReaderAt, size int64) (bool, error) {
	if size < magicSize {
		return false, nil
	}
	for _, offset := range []int64{0, size - magicSize} {
		if magic, err := readAt(src, offset, magicSize); err != nil || string(magic) == Magic {
			return err == nil, err
		}
	}
	return false, nil
}

// ReadFooter reads the footer of a plain Puffin file of the given size.
func ReadFooter(src io.ReaderAt, size int64) (*Footer, error) {
	if size < 2*magicSize+trailerSize {
		return nil, corrupt("not a Puffin file: it has only %d bytes", size)
	}
	if head, err := readAt(src, 0, magicSize); err != nil {
		return nil, err
	} else if string(head) != Magic {
		return nil, corrupt("not a Puffin file: it does not begin with %s", Magic)
	}
	trailer, err := readAt(src, size-trailerSize, trailerSize)
	if err != nil {
		return nil, err
	}
	stored, flags := int64(binary.LittleEndian.Uint32(trailer)), binary.LittleEndian.Uint32(trailer[4:])
	footer := &Footer{Offset: size - trailerSize - stored - magicSize}
	switch {
	case string(trailer[8:]) != Magic:
		return nil, corrupt("the Puffin file does not end with %s: it may have been cut short", Magic)
	case flags&^flagCompressed != 0:
		return nil, corrupt("the Puffin footer has the unknown flags %#x", flags)
	case footer.Offset < magicSize:
		return nil, corrupt("the Puffin footer claims %d bytes; the file has %d", stored, size)
	case stored > maxPayload:
		return nil, unsupported("the Puffin footer claims %d bytes, and the limit is %d", stored, maxPayload)
	}
	data, err := readAt(src, footer.Offset, magicSize+stored)
	if err != nil {
		return nil, err
	}
	var found bool
	if footer.Payload, found = bytes.CutPrefix(data, []byte(Magic)); !found {
		return nil, corrupt("the Puffin footer does not begin with %s", Magic)
	}
	if flags&flagCompressed != 0 {
		if footer.Payload, err = decompress(footer.Payload); err != nil {
			return nil, err
		}
	}
	if err := bound.JSON(footer.Payload, ""); err != nil {
		return nil, unsupported("the Puffin footer is refused: %v", err)
	}
	if err := footer.parse(); err != nil {
		return nil, corrupt("the Puffin footer is not valid: %v", err)
	}
	return footer, nil
}

func decompress(frame []byte) ([]byte, error) {
	payload, err := io.ReadAll(io.LimitReader(lz4.NewReader(bytes.NewReader(frame)), maxPayload+1))
	if err != nil {
		return nil, corrupt("the Puffin footer does not decompress as LZ4: %v", err)
	} else if len(payload) > maxPayload {
		return nil, unsupported("the Puffin footer holds over %d bytes, which is the limit", maxPayload)
	}
	return payload, nil
}

// parse checks each blob as it comes, so that a list of empty objects cannot fill memory.
func (f *Footer) parse() error {
	var document struct {
		Blobs json.RawMessage `json:"blobs"`
	}
	if err := json.Unmarshal(f.Payload, &document); err != nil {
		return err
	}
	list := json.NewDecoder(bytes.NewReader(document.Blobs))
	if token, _ := list.Token(); token != json.Delim('[') {
		return errors.New("it has no list of blobs")
	}
	for list.More() {
		var blob Blob
		if err := list.Decode(&blob); err != nil {
			return err
		}
		if blob.Type == "" {
			return corrupt("blob %d has no type", len(f.Blobs))
		}
		if blob.Offset < magicSize || blob.Length < 0 || blob.Length > f.Offset-blob.Offset {
			return corrupt("blob %d claims %d bytes at %d, and the blobs end at %d", len(f.Blobs), blob.Length, blob.Offset, f.Offset)
		}
		f.Blobs = append(f.Blobs, blob)
	}
	return nil
}

// AppendFooter appends an uncompressed footer that holds the JSON payload.
func AppendFooter(dst, payload []byte) []byte {
	dst = append(append(dst, Magic...), payload...)
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(payload)))
	return append(binary.LittleEndian.AppendUint32(dst, 0), Magic...)
}

func readAt(src io.ReaderAt, offset, size int64) ([]byte, error) {
	data := make([]byte, size)
	n, err := src.ReadAt(data, offset)
	switch {
	case n == len(data) && (err == nil || err == io.EOF):
		return data, nil
	case err == nil || err == io.EOF:
		return nil, fault.New(fault.Truncated, "the Puffin file ends before byte %d", offset+size)
	}
	return nil, err
}
