// Package avrofile reads and writes Avro container files within fixed bounds.
//
// It works on the encoded bytes, so that a caller can pick out a few fields,
// or replace them and keep every other byte. The general libraries allocate
// whatever a block claims, and do not write deterministically.
package avrofile

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"slices"

	"icefs/internal/base/bound"
)

// Limits on a container. Java writes blocks of 64 KB; other writers put a whole manifest in one.
const (
	maxHeader = 16 << 20
	maxBlock  = 256 << 20
	syncSize  = 16
	// A hole in a sparse file reads as empty blocks, if the sync marker is zeros.
	maxEmptyBlocks = 1 << 16
	// schemaGrowth is how many bytes a byte of JSON can take once it is decoded.
	schemaGrowth = 48
)

// Magic begins every container.
const Magic = "Obj\x01"

// A Property is an entry of a container's header.
type Property struct {
	Key   string
	Value []byte
}

// A Reader reads one container from start to end.
type Reader struct {
	Header []Property // in the file's order
	Schema *Type

	src   *bufio.Reader
	meter bound.Meter
	codec string
	sync  []byte
}

// NewReader reads a container's header. Malformed input has the status
// fault.Corrupt, and input past a limit fault.Unsupported; src's own errors are passed on as they are.
func NewReader(src io.Reader) (*Reader, error) { return NewMeteredReader(src, nil) }

// NewMeteredReader is NewReader for one of many files that are read at once.
func NewMeteredReader(src io.Reader, meter bound.Meter) (*Reader, error) {
	r := &Reader{src: bufio.NewReader(src), meter: meter}
	magic, err := r.bytes(nil, int64(len(Magic)), maxHeader)
	if err != nil {
		return nil, err
	}
	if string(magic) != Magic {
		return nil, corrupt("not an Avro file: it does not begin with Obj")
	}
	if err := r.readHeader(); err != nil {
		return nil, err
	}
	if r.sync, err = r.bytes(nil, syncSize, syncSize); err != nil {
		return nil, err
	}
	r.codec = string(r.Property("avro.codec"))
	schema := r.Property("avro.schema")
	meter.Take(schemaGrowth * len(schema))
	r.Schema, err = ParseSchema(schema)
	return r, err
}

// Property returns a value from the header, or nil.
func (r *Reader) Property(key string) []byte {
	for _, property := range r.Header {
		if property.Key == key {
			return property.Value
		}
	}
	return nil
}

func (r *Reader) readHeader() error {
	const propertyCost = 64
	left := int64(maxHeader)
	for {
		count, err := r.long()
		if err == nil && count < 0 {
			count = -count
			_, err = r.long()
		}
		if err != nil || count == 0 {
			return err
		}
		for range count {
			var pair [2][]byte
			for i := range pair {
				size, err := r.long()
				if err != nil {
					return err
				}
				if pair[i], err = r.bytes(nil, size, left); err != nil {
					return err
				}
				left -= size + propertyCost
			}
			r.Header = append(r.Header, Property{string(pair[0]), pair[1]})
		}
	}
}

var errEmptyBlocks = unsupported("the Avro file has over %d empty blocks, which is the limit", maxEmptyBlocks)

// Each calls record once for each record, which it must read or skip whole.
// It stops at the first error, its own or the decoder's.
func (r *Reader) Each(record func(*Decoder) error) error {
	return r.EachBlock(func(d *Decoder, records int64) error {
		for range records {
			if err := record(d); d.err != nil || err != nil {
				return cmp.Or(d.err, err)
			}
		}
		return nil
	})
}

// EachBlock is Each for a caller that reads a block's records at once. What the decoder gives is valid until block returns.
func (r *Reader) EachBlock(block func(d *Decoder, records int64) error) error {
	var stored []byte
	inflater := getInflater(r.meter)
	defer inflater.release()
	for emptyBlocks := 0; ; {
		if _, err := r.src.Peek(1); err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		count, err := r.readBlock(&stored)
		if err != nil {
			return err
		}
		if count == 0 {
			if emptyBlocks++; emptyBlocks > maxEmptyBlocks {
				return errEmptyBlocks
			}
		}
		d, err := inflater.decoder(r.codec, stored, count)
		if err != nil {
			return err
		}
		if err := block(d, count); err != nil {
			return err
		}
		if err := d.End(); err != nil {
			return err
		}
	}
}

// Count checks a whole container, and returns how many records it has.
func Count(src io.Reader, meter bound.Meter) (records int64, err error) {
	r, err := NewMeteredReader(src, meter)
	if err != nil {
		return 0, err
	}
	err = r.Each(func(d *Decoder) error {
		d.Skip(r.Schema)
		records++
		return nil
	})
	return records, err
}

func (r *Reader) readBlock(stored *[]byte) (count int64, err error) {
	if count, err = r.long(); err != nil {
		return 0, err
	}
	size, err := r.long()
	if err != nil {
		return 0, err
	}
	if *stored, err = r.bytes(*stored, size, maxBlock); err != nil {
		return 0, err
	}
	sync, err := r.bytes(nil, syncSize, syncSize)
	if err == nil && !bytes.Equal(sync, r.sync) {
		err = corrupt("an Avro block does not end with the file's sync marker")
	}
	return count, err
}

func (r *Reader) long() (int64, error) {
	var encoded [binary.MaxVarintLen64]byte
	for i := range encoded {
		b, err := r.src.ReadByte()
		if err != nil {
			return 0, cutShort(err)
		}
		if encoded[i] = b; b < 0x80 {
			break
		}
	}
	value, n := binary.Varint(encoded[:])
	if n <= 0 {
		return 0, corrupt("malformed Avro: a number is too long")
	}
	return value, nil
}

// bytes grows the buffer as the data arrives, so that a false size allocates little.
func (r *Reader) bytes(buffer []byte, size, limit int64) ([]byte, error) {
	if size < 0 || size > limit {
		return nil, r.refuseSize(size, limit)
	}
	for buffer = buffer[:0]; int64(len(buffer)) < size; {
		if len(buffer) == cap(buffer) {
			more := min(int(size)-len(buffer), max(len(buffer), 128<<10))
			if more > 4<<10 {
				r.meter.Take(len(buffer) + more)
			}
			buffer = slices.Grow(buffer, more)
		}
		n, err := r.src.Read(buffer[len(buffer):min(cap(buffer), int(size))])
		if buffer = buffer[:len(buffer)+n]; err != nil && (err != io.EOF || int64(len(buffer)) < size) {
			return nil, cutShort(err)
		}
	}
	return buffer, nil
}

// refuseSize tells a size that is past the limit from one that is false, as damage often makes it.
func (r *Reader) refuseSize(size, limit int64) error {
	const format = "an Avro header or block claims %d bytes, and the limit is %d"
	switch _, err := io.CopyN(io.Discard, r.src, max(size, 0)); {
	case size < 0, err == io.EOF:
		return corrupt(format, size, max(limit, 0))
	case err != nil:
		return err
	}
	return unsupported(format, size, max(limit, 0))
}

func cutShort(err error) error {
	if err == io.EOF {
		return corrupt("the Avro file ends in the middle of its header or a block")
	}
	return err
}
