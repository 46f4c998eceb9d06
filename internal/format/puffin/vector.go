package puffin

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"iter"
	"math"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"icefs/internal/base/fault"
)

const (
	// DeletionVector is the type of a blob that holds deleted positions.
	DeletionVector = "deletion-vector-v1"
	// ReferencedDataFile is the property that names a deletion vector's data file.
	ReferencedDataFile = "referenced-data-file"
)

const (
	vectorMagic = "\xd1\xd3\x39\x64"
	minVector   = 4 + 4 + 8 + crc32.Size // the length, the magic, the count of bitmaps and the checksum
	// maxVector has room for any choice among two billion rows.
	maxVector = 256 << 20
)

// VectorAt describes a deletion vector that a manifest places in a file without a footer.
func VectorAt(offset, length int64, dataFile string, fileSize int64) (Blob, error) {
	if offset < 0 || length < 0 || length > fileSize-offset {
		return Blob{}, corrupt("a manifest places a deletion vector of %d bytes at %d, and the file has %d", length, offset, fileSize)
	}
	return Blob{
		Type: DeletionVector, Offset: offset, Length: length, Properties: map[string]string{ReferencedDataFile: dataFile},
		SnapshotID: -1, SequenceNumber: -1, // as in the footer of every deletion vector
	}, nil
}

// readBitmaps checks the whole of a deletion vector, and returns its bitmaps as they are stored.
func readBitmaps(src io.ReaderAt, blob Blob) ([]byte, error) {
	malformed := func(cause any) error {
		return corrupt("the deletion vector at byte %d is not valid: %v", blob.Offset, cause)
	}
	if blob.CompressionCodec != "" {
		return nil, malformed("it is compressed, which Iceberg forbids")
	}
	if blob.Length < minVector {
		return nil, malformed(fmt.Sprintf("it claims %d bytes, and must have %d or more", blob.Length, minVector))
	}
	if blob.Length > maxVector {
		return nil, unsupported("the deletion vector at byte %d claims %d bytes, and the limit is %d", blob.Offset, blob.Length, maxVector)
	}
	data, err := readAt(src, blob.Offset, blob.Length)
	if err != nil {
		return nil, err
	}
	body, sum := data[4:len(data)-crc32.Size], data[len(data)-crc32.Size:]
	switch {
	case int(binary.BigEndian.Uint32(data)) != len(body):
		return nil, malformed("its length differs from the recorded one")
	case string(body[:len(vectorMagic)]) != vectorMagic:
		return nil, malformed("its magic bytes are wrong")
	case crc32.ChecksumIEEE(body) != binary.BigEndian.Uint32(sum):
		return nil, malformed("its checksum is wrong")
	}
	bitmaps := body[len(vectorMagic):]
	if err := eachBitmap(bitmaps, func(int64, *roaring.Bitmap) bool { return true }); err != nil {
		return nil, malformed(err)
	}
	return bitmaps, nil
}

// ReadBitmap checks a deletion vector, and returns its positions as a set.
func ReadBitmap(src io.ReaderAt, blob Blob) (*roaring64.Bitmap, error) {
	const maxBitmaps = 1 << 10 // each covers four billion rows
	bitmaps, err := readBitmaps(src, blob)
	if err != nil {
		return nil, err
	}
	if binary.LittleEndian.Uint64(bitmaps) > maxBitmaps {
		return nil, unsupported("the deletion vector at byte %d has over %d bitmaps, which is the limit", blob.Offset, maxBitmaps)
	}
	positions := roaring64.New()
	_, err = positions.FromUnsafeBytes(bitmaps)
	return positions, fault.Mark(fault.Corrupt, err)
}

// ReadVector checks a deletion vector, and returns its positions in ascending
// order. They stay compressed until they are asked for.
func ReadVector(src io.ReaderAt, blob Blob) (iter.Seq[int64], error) {
	bitmaps, err := readBitmaps(src, blob)
	if err != nil {
		return nil, err
	}
	return func(yield func(int64) bool) {
		_ = eachBitmap(bitmaps, func(high int64, bitmap *roaring.Bitmap) bool { // readBitmaps has checked them
			for low := bitmap.Iterator(); low.HasNext(); {
				if !yield(high<<32 | int64(low.Next())) {
					return false
				}
			}
			return true
		})
	}, nil
}

// eachBitmap walks Roaring's portable 64-bit form. The library's own reader of
// it would hold every bitmap at once; this holds one, of at most 65,536 containers.
func eachBitmap(data []byte, use func(high int64, bitmap *roaring.Bitmap) bool) error {
	count, data := binary.LittleEndian.Uint64(data), data[8:]
	for previous := int64(-1); count > 0; count-- {
		if len(data) < 4 {
			return errors.New("it has fewer bitmaps than it claims")
		}
		high := int64(binary.LittleEndian.Uint32(data))
		if high <= previous || high > math.MaxInt32 {
			return errors.New("its bitmaps are out of order or out of range")
		}
		bitmap := roaring.New()
		size, err := bitmap.FromBuffer(data[4:])
		if err == nil {
			err = bitmap.Validate()
		}
		if err != nil || !use(high, bitmap) {
			return err
		}
		previous, data = high, data[4+size:]
	}
	if len(data) > 0 {
		return errors.New("bytes follow its last bitmap")
	}
	return nil
}
