package parquet

import "encoding/binary"

// Runs reads numbers in the RLE encoding, which mixes runs of one number with bit-packed groups.
type Runs struct {
	// data starts at the present packed group, or else at the next header.
	data  []byte
	width int
	// left is how many numbers the present run or group still has.
	left     int
	isPacked bool
	repeated uint32
	bit      int
}

// NewRuns takes the numbers' width, of at most 32 bits.
func NewRuns(data []byte, width int) Runs { return Runs{data: data, width: width} }

// ready moves on to a run or a group that has numbers left, and reports whether there is one.
func (r *Runs) ready() bool {
	for r.left == 0 {
		r.data, r.bit = r.data[(r.bit+7)/8:], 0
		header, size := binary.Uvarint(r.data)
		if size <= 0 {
			return false
		}
		r.data = r.data[size:]
		count := int(min(header>>1, 1<<31))
		if header&1 == 1 && r.width > 0 {
			r.left, r.isPacked = min(8*count, 8*len(r.data)/r.width), true // not every writer pads its last group
			continue
		}
		if header&1 == 1 {
			count *= 8
		}
		size = (r.width + 7) / 8
		if size > len(r.data) {
			return false
		}
		r.left, r.isPacked, r.repeated, r.data = count, false, uint32(wordAt(r.data[:size])), r.data[size:]
	}
	return true
}

// wordAt reads up to eight bytes.
func wordAt(data []byte) uint64 {
	var word [8]byte
	copy(word[:], data)
	return binary.LittleEndian.Uint64(word[:])
}

// ReadRuns fills numbers, and returns the greatest of them and whether there were enough.
func ReadRuns[T int16 | uint32](r *Runs, numbers []T) (greatest uint32, ok bool) {
	for len(numbers) > 0 {
		if !r.ready() {
			return 0, false
		}
		part := numbers[:min(len(numbers), r.left)]
		numbers, r.left = numbers[len(part):], r.left-len(part)
		if r.isPacked {
			greatest = max(greatest, unpack(part, r.data, uint(r.bit), uint(r.width)))
			r.bit += len(part) * r.width
			continue
		}
		greatest, part[0] = max(greatest, r.repeated), T(r.repeated)
		for done := 1; done < len(part); done *= 2 {
			copy(part[done:], part[:done])
		}
	}
	return greatest, true
}

// unpack reads numbers whose lowest bit comes first.
func unpack[T int16 | uint32](numbers []T, data []byte, bit, width uint) (greatest uint32) {
	mask, i := uint64(1)<<width-1, 0
	for ; i < len(numbers) && int(bit/8)+8 <= len(data); i, bit = i+1, bit+width {
		n := uint32(binary.LittleEndian.Uint64(data[bit/8:bit/8+8]) >> (bit % 8) & mask)
		numbers[i], greatest = T(n), max(greatest, n)
	}
	for ; i < len(numbers); i, bit = i+1, bit+width {
		n := uint32(wordAt(data[bit/8:]) >> (bit % 8) & mask)
		numbers[i], greatest = T(n), max(greatest, n)
	}
	return greatest
}

// Each passes on count numbers, those of a run at once, and reports whether there were enough.
func (r Runs) Each(count int, use func(number uint32, times int)) bool {
	var packed [64]uint32
	for count > 0 {
		if !r.ready() {
			return false
		}
		taken := min(count, r.left)
		if r.isPacked {
			taken = min(taken, len(packed))
			ReadRuns(&r, packed[:taken])
			for _, number := range packed[:taken] {
				use(number, 1)
			}
		} else {
			r.left -= taken
			use(r.repeated, taken)
		}
		count -= taken
	}
	return true
}
