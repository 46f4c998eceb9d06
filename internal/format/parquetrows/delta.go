package parquetrows

import (
	"encoding/binary"

	"icefs/internal/format/parquet"
)

// maxDeltaBlock bounds the values in a block. Writers use 128 to 2048.
const maxDeltaBlock = 1 << 16

var errDelta = parquet.Corrupt("a delta-encoded page is inconsistent, or claims more than the limit")

// checkDeltas bounds the claims inside a delta-encoded page, from which
// arrow-go sizes buffers without asking its allocator.
func (c *columnPages) checkDeltas() error {
	encoding, values := c.page.encoding, int64(c.page.entries)
	if encoding > parquet.ByteStreamSplit {
		return unsupported("encoding %d", encoding)
	} else if encoding < parquet.DeltaNumbers || encoding > parquet.DeltaPrefixes {
		return nil
	}
	_, _, data, err := c.page.split(c.leaf, c.plain)
	if err != nil {
		return errDelta
	}
	isFixed := encoding == parquet.DeltaPrefixes && c.leaf.physical == parquet.Fixed
	isInt32 := encoding == parquet.DeltaNumbers && c.leaf.physical == parquet.Int32
	if isFixed || isInt32 {
		c.page.encoding = parquet.Plain
	}
	if len(data) == 0 {
		return nil // all null, or else arrow-go finds no values either
	}
	run := deltaRun{data: data}
	if !run.readHeader(values) {
		return errDelta
	}
	levels := c.plain[:len(c.plain)-len(data)]
	if isInt32 {
		return c.unpackInt32(levels, &run)
	}
	held := 8 * int(run.blockSize)
	if encoding != parquet.DeltaNumbers {
		held += 16 * int(min(run.count, maxMemory/16)) // the lengths are unpacked all at once
	}
	c.memory.raise(&c.lengthsCharged, held)
	if encoding != parquet.DeltaPrefixes {
		return nil
	}
	prefixes := run.readLengths()
	if !run.readHeader(int64(len(prefixes))) {
		return errDelta
	}
	if isFixed {
		return c.unpackFixed(levels, prefixes, &run)
	}
	c.lastValuesCharged = len(data)
	for _, prefix := range prefixes {
		c.lastValuesCharged += int(prefix)
	}
	c.memory.raise(&c.valuesCharged, c.valuesCharged+c.lastValuesCharged)
	return nil
}

// unpackInt32 rewrites a page in the plain encoding. DuckDB takes the
// differences in 64 bits, and arrow-go refuses those that need 33.
func (c *columnPages) unpackInt32(levels []byte, run *deltaRun) error {
	size := int64(len(levels)) + 4*int64(run.count)
	if size > maxPage {
		return errDelta
	}
	page := append(c.memory.take(size)[:0], levels...)
	run.each(func(n int32) { page = binary.LittleEndian.AppendUint32(page, uint32(n)) })
	if run.failed {
		return errDelta
	}
	c.replacePlain(page)
	return nil
}

func (c *columnPages) replacePlain(page []byte) {
	c.memory.give(c.plain)
	c.plain, c.plainOffset = page, 0
}

// unpackFixed rewrites a page in the plain encoding. arrow-go cannot read
// fixed-size values with prefixes, which is how Java's v2 pages hold decimals and UUIDs.
func (c *columnPages) unpackFixed(levels []byte, prefixes []int32, run *deltaRun) error {
	suffixes, width := run.readLengths(), c.leaf.width()
	size := int64(len(levels)) + int64(len(prefixes))*int64(width)
	if len(suffixes) != len(prefixes) || size > maxPage {
		return errDelta
	}
	page := append(c.memory.take(size)[:0], levels...)
	var previous []byte
	for i, prefix := range prefixes {
		suffix := run.take(uint64(suffixes[i]))
		if run.failed || int(prefix) > len(previous) || int(prefix)+len(suffix) != width {
			return errDelta
		}
		page = append(append(page, previous[:prefix]...), suffix...)
		previous = page[len(page)-width:]
	}
	c.replacePlain(page)
	return nil
}

// A deltaRun reads numbers in the DELTA_BINARY_PACKED encoding.
type deltaRun struct {
	data                         []byte
	failed                       bool
	blockSize, miniBlocks, count uint64
	value                        int32
}

func (r *deltaRun) uvarint() uint64 {
	value, n := binary.Uvarint(r.data)
	r.data, r.failed = r.data[max(n, 0):], r.failed || n <= 0
	return value
}

func (r *deltaRun) varint() int32 {
	value := r.uvarint()
	return int32(value>>1) ^ -int32(value&1)
}

func (r *deltaRun) take(size uint64) []byte {
	if r.failed = r.failed || size > uint64(len(r.data)); r.failed {
		return nil
	}
	taken := r.data[:size]
	r.data = r.data[size:]
	return taken
}

func (r *deltaRun) readHeader(maxCount int64) bool {
	r.blockSize, r.miniBlocks, r.count, r.value = r.uvarint(), r.uvarint(), r.uvarint(), r.varint()
	return !r.failed && r.blockSize <= maxDeltaBlock && r.miniBlocks > 0 && r.miniBlocks <= r.blockSize && r.count <= uint64(maxCount)
}

// each reads the numbers after a header. Their low 32 bits depend on no higher ones.
func (r *deltaRun) each(use func(int32)) {
	if r.count == 0 {
		return
	}
	use(r.value)
	perMiniBlock := r.blockSize / r.miniBlocks
	for left := r.count - 1; left > 0 && !r.failed; {
		minDelta := r.varint()
		for _, width := range r.take(r.miniBlocks) {
			if left == 0 {
				return
			}
			packed := r.take(perMiniBlock * uint64(width) / 8)
			if r.failed = r.failed || width > 64 || perMiniBlock%8 != 0; r.failed {
				return
			}
			count := min(left, perMiniBlock)
			for i := range count {
				var word [8]byte
				bit := i * uint64(width)
				copy(word[:], packed[bit/8:])
				r.value += minDelta + int32(binary.LittleEndian.Uint64(word[:])>>(bit%8)&(1<<width-1))
				use(r.value)
			}
			left -= count
		}
	}
}

// readLengths bounds the sum of the numbers: a prefix repeats bytes of the
// value before it, so a small page can unpack to any size.
func (r *deltaRun) readLengths() []int32 {
	lengths := make([]int32, 0, r.count)
	var sum int64
	r.each(func(length int32) {
		lengths, sum = append(lengths, length), sum+int64(length)
		r.failed = r.failed || length < 0 || sum > maxPage
	})
	return lengths
}
