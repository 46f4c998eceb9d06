package scan

import (
	"bytes"
	"context"
	"fmt"
	"sync"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/format/puffin"
	"icefs/metaindex"
)

// A deleteFile is a file of deletes, or one vector in a Puffin file. A scan has one for all the entries that name it.
type deleteFile struct {
	*dataFile
	// target is the matchName of the only data file that it can apply to, if there is one.
	target         string
	offset, length int64
	equalityIDs    []int

	// What applies to several data files is read once, and kept for the rest of the scan.
	once      sync.Once
	err       error
	positions map[string]*roaring64.Bitmap
	keys      *keyTable
}

type deleteCache struct {
	// schema has the types in which equality deletes are compared.
	schema *column.Type

	mu     sync.Mutex
	files  map[deleteID]*deleteFile
	tables map[string]*keyTable
}

type deleteID struct {
	path, target, columns string
	offset                int64
}

func (c *deleteCache) intern(d *deleteFile) *deleteFile {
	id := deleteID{d.Path, d.target, fmt.Sprint(d.equalityIDs), d.offset}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.files == nil {
		c.files = map[deleteID]*deleteFile{}
	}
	if c.files[id] == nil {
		c.files[id] = d
	}
	return c.files[id]
}

// positionsIn returns the rows of a data file that position deletes or a vector remove. It is nil if there are none.
func (s *scanner) positionsIn(ctx context.Context, d *deleteFile, data *dataFile) (*roaring64.Bitmap, error) {
	switch {
	case d.Kind == metaindex.DeletionVector:
		return s.readVector(ctx, d)
	case d.target != "":
		positions, err := s.readPositions(ctx, d)
		return positions[d.target], err
	}
	d.once.Do(func() {
		d.positions, d.err = s.readPositions(ctx, d)
		for name, bitmap := range d.positions {
			bitmap.RunOptimize()
			if d.err == nil {
				d.err = s.memory.Charge(int64(len(name)) + int64(bitmap.GetSizeInBytes()) + bitmapCost)
			}
		}
	})
	return d.positions[s.matchName([]byte(data.Location))], d.err
}

// bitmapCost is what a bitmap with a single position takes.
const bitmapCost = 400

func (s *scanner) readVector(ctx context.Context, d *deleteFile) (*roaring64.Bitmap, error) {
	plain, err := withAnyKey(ctx, s.table, d.File, s.table.Files().OpenToScan)
	if err != nil {
		return nil, err
	}
	defer func() { _ = plain.Close() }()
	blob, err := puffin.VectorAt(d.offset, d.length, d.target, plain.Size())
	if err != nil {
		return nil, err
	}
	return puffin.ReadBitmap(plain, blob)
}

var positionDeleteType = rowOf(
	&column.Type{ID: manifest.DeletePathColumn, Name: "file_path", Kind: column.String, Required: true},
	&column.Type{ID: manifest.DeletePosColumn, Name: "pos", Kind: column.Long, Required: true},
)

func (s *scanner) readPositions(ctx context.Context, d *deleteFile) (map[string]*roaring64.Bitmap, error) {
	positions := map[string]*roaring64.Bitmap{}
	var location []byte
	var bitmap *roaring64.Bitmap
	var held int64
	err := s.eachBatch(ctx, d.dataFile, positionDeleteType, func(root *column.Vector, b batch) error {
		paths, numbers := root.Children[0], root.Children[1]
		for i := range b.rows {
			if paths.IsNull(i) || numbers.IsNull(i) || numbers.Ints[i] < 0 {
				return fault.New(fault.Corrupt, "a position delete has no file_path, or no valid pos")
			}
			if bitmap == nil || !bytes.Equal(location, paths.Bytes[i]) {
				location = append(location[:0], paths.Bytes[i]...)
				name := s.matchName(location)
				if bitmap = positions[name]; bitmap == nil {
					bitmap = roaring64.New()
					positions[name], held = bitmap, held+int64(len(name))+bitmapCost
				}
			}
			if held += 2; numbers.Ints[i] >= 1<<32 { // so far out, each may need a bitmap of its own
				held += bitmapCost
			}
			bitmap.Add(uint64(numbers.Ints[i]))
		}
		return s.memory.Check(held)
	})
	return positions, err
}
