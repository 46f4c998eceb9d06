package parquet

import (
	"encoding/binary"
	"errors"
	"math/bits"

	"icefs/internal/format/thrift"
)

// A Depth has the highest levels of a leaf. A page stores no levels whose highest is 0.
type Depth struct{ Repetition, Definition uint16 }

// Depths returns those of the leaves in a FileMetaData's schema, as far as that is a tree within the limits.
func Depths(schema thrift.Value) (leaves []Depth) {
	type group struct {
		Depth
		childrenLeft int64
	}
	var open []group
	var node thrift.Struct
	for i, item := range schema.Items() {
		if i > 0 && len(open) == 0 || i == maxSchemaNodes {
			break
		}
		node = item.StructInto(node)
		var depth Depth
		if i > 0 {
			parent := &open[len(open)-1]
			depth = parent.below(node.Int(NodeRepetition))
			parent.childrenLeft--
		}
		if children := node.Int(NodeChildren); children > 0 {
			open = append(open, group{depth, children})
		} else if i > 0 && node.Get(NodeType).Present() {
			leaves = append(leaves, depth)
		}
		for len(open) > 0 && open[len(open)-1].childrenLeft == 0 {
			open = open[:len(open)-1]
		}
	}
	return leaves
}

func (d Depth) below(repetition int64) Depth {
	if repetition == Repeated {
		d.Repetition++
	}
	if repetition != Required {
		d.Definition++
	}
	return d
}

var errShortRuns = errors.New("its levels or booleans are cut short")

// eachRun reads count numbers in the RLE encoding.
func eachRun(data []byte, width, count int, use func(number uint32, times int)) error {
	if !NewRuns(data, width).Each(count, use) {
		return errShortRuns
	}
	return nil
}

// cutRuns takes runs that follow their length off the start of data.
func cutRuns(data []byte) (runs, rest []byte, err error) {
	if len(data) < 4 || int64(binary.LittleEndian.Uint32(data)) > int64(len(data)-4) {
		return nil, nil, errShortRuns
	}
	end := 4 + int(binary.LittleEndian.Uint32(data))
	return data[4:end], data[end:], nil
}

// CutLevels takes count levels off the start of a version 1 page, and returns them as runs.
func CutLevels(data []byte, encoding int64, highest uint16, count int) (runs, rest []byte, err error) {
	if highest == 0 {
		return nil, data, nil
	} else if encoding != BitPacked {
		return cutRuns(data)
	}
	width := bits.Len16(highest)
	size, groups := (count*width+7)/8, (count+7)/8
	if size > len(data) {
		return nil, nil, errShortRuns
	}
	packed := make([]byte, groups*width)
	for from := range count * width { // here a number's highest bit comes first
		to := from - from%width + width - 1 - from%width
		packed[to/8] |= data[from/8] >> (7 - from%8) & 1 << (to % 8)
	}
	return append(binary.AppendUvarint(nil, uint64(groups)<<1|1), packed...), data[size:], nil
}

// appendLevels appends runs as a version 1 page has them.
func appendLevels(page, runs []byte, highest uint16) []byte {
	if highest == 0 {
		return page
	}
	return append(binary.LittleEndian.AppendUint32(page, uint32(len(runs))), runs...)
}

// countPresent returns how many of a page's entries have a value.
func countPresent(definitions []byte, highest uint16, entries int) (present int, err error) {
	if highest == 0 {
		return entries, nil
	}
	err = eachRun(definitions, bits.Len16(highest), entries, func(level uint32, times int) {
		if level == uint32(highest) {
			present += times
		}
	})
	return present, err
}

// appendPlainBooleans re-encodes count RLE booleans.
func appendPlainBooleans(page, values []byte, count int) ([]byte, error) {
	if count == 0 {
		return page, nil
	}
	runs, _, err := cutRuns(values)
	if err != nil {
		return nil, err
	}
	bit := 8 * len(page)
	page = append(page, make([]byte, (count+7)/8)...)
	return page, eachRun(runs, 1, count, func(value uint32, times int) {
		end := bit + times
		for value == 1 && bit < end {
			taken := min(8-bit%8, end-bit)
			page[bit/8] |= byte(1<<taken-1) << (bit % 8)
			bit += taken
		}
		bit = end
	})
}
