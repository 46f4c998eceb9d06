package parquetrows

import (
	"encoding/binary"
	"math/bits"

	"icefs/internal/thrift"
)

// Encodings, numbered as in parquet.thrift.
const encodingBitPacked, deltaNumbers, deltaLengths, deltaPrefixes = 4, 5, 6, 7

// maxDeltaBlock bounds the values in a block. Writers use 128 to 2048.
const maxDeltaBlock = 1 << 16

var errDelta = corrupt("a delta-encoded page is cut short, or claims more than the limit")

// checkDeltas bounds the claims inside a delta-encoded page, from which
// arrow-go sizes buffers without asking its allocator.
func (c *columnPages) checkDeltas(kind int64, details thrift.Struct, data []byte) error {
	encoding, values := number(details, v1Encoding), number(details, pageValues)
	if kind == dataPageV2 {
		encoding = number(details, v2Encoding)
	}
	if encoding < deltaNumbers || encoding > deltaPrefixes {
		return nil
	}
	if kind == dataPageV1 {
		data = skipLevels(data, c.column.MaxRepetitionLevel(), number(details, v1RepEncoding), values)
		data = skipLevels(data, c.column.MaxDefinitionLevel(), number(details, v1DefEncoding), values)
	}
	if len(data) == 0 {
		return nil // all null, or else arrow-go finds no header either
	}
	run := deltaRun{data: data}
	if !run.readHeader(values) {
		return errDelta
	}
	held := 8 * int(run.blockSize)
	if encoding != deltaNumbers {
		held += 8 * int(min(run.count, maxMemory/8)) // the lengths are unpacked all at once
	}
	if held > c.lengthsCharged {
		c.memory.charge(held - c.lengthsCharged)
		c.lengthsCharged = held
	}
	if encoding == deltaPrefixes && (!run.readPrefixes() || !run.readHeader(int64(run.count))) {
		return errDelta
	}
	return nil
}

func skipLevels(data []byte, maxLevel int16, encoding, values int64) []byte {
	var size int64
	switch {
	case maxLevel == 0:
	case encoding == encodingBitPacked:
		size = (values*int64(bits.Len16(uint16(maxLevel))) + 7) / 8
	case len(data) >= 4:
		size = 4 + int64(binary.LittleEndian.Uint32(data))
	}
	return data[min(size, int64(len(data))):]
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

// readPrefixes passes over prefix lengths, and bounds their sum: each repeats
// bytes of the value before it, so a small page can unpack to any size.
func (r *deltaRun) readPrefixes() bool {
	perMiniBlock, sum := r.blockSize/r.miniBlocks, int64(0)
	for left := max(r.count, 1) - 1; left > 0 && !r.failed; {
		minDelta := r.varint()
		for _, width := range r.take(r.miniBlocks) {
			if left == 0 {
				break
			}
			packed := r.take(perMiniBlock * uint64(width) / 8)
			if r.failed || width > 32 || perMiniBlock%8 != 0 {
				return false
			}
			for i := range min(left, perMiniBlock) {
				var word [8]byte
				bit := i * uint64(width)
				copy(word[:], packed[bit/8:])
				r.value += minDelta + int32(binary.LittleEndian.Uint64(word[:])>>(bit%8)&(1<<width-1))
				if sum += int64(r.value); r.value < 0 || sum > maxPage {
					return false
				}
				left--
			}
		}
	}
	return !r.failed
}
