package scan

import (
	"bytes"
	"context"
	"sync"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/format/puffin"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
	"icefs/metaindex"
)

// A deleteCache keeps, for the rest of a scan, the deletes that apply to several data files.
type deleteCache struct {
	// schema has the types in which equality deletes are compared.
	schema *column.Type
	// loaded has a *loadedSet for each *entries.DeleteSet.
	loaded sync.Map

	mu     sync.Mutex
	tables map[string]*keyTable
}

type loadedSet struct {
	once      sync.Once
	err       error
	positions map[string]*roaring64.Bitmap
	keys      *keyTable
}

// load calls read once for all the entries that name a set.
func (c *deleteCache) load(d *entries.Delete, read func(*loadedSet) error) *loadedSet {
	known, found := c.loaded.Load(d.DeleteSet)
	if !found {
		known, _ = c.loaded.LoadOrStore(d.DeleteSet, &loadedSet{})
	}
	set := known.(*loadedSet)
	set.once.Do(func() { set.err = read(set) })
	return set
}

// positionsIn returns the rows of a data file that position deletes or a vector remove. It is nil if there are none.
func (s *scanner) positionsIn(ctx context.Context, d *entries.Delete, data *entries.File) (*roaring64.Bitmap, error) {
	switch {
	case d.Kind == metaindex.DeletionVector:
		return s.readVector(ctx, d)
	case d.Target != "":
		positions, err := s.readPositions(ctx, d)
		return positions[d.Target], err
	}
	set := s.deletes.load(d, func(set *loadedSet) (err error) {
		set.positions, err = s.readPositions(ctx, d)
		for name, bitmap := range set.positions {
			bitmap.RunOptimize()
			if err == nil {
				err = s.reader.Memory.Charge(int64(len(name)) + int64(bitmap.GetSizeInBytes()) + bitmapCost)
			}
		}
		return err
	})
	return set.positions[s.reader.MatchName([]byte(data.Location))], set.err
}

// bitmapCost is what a bitmap with a single position takes.
const bitmapCost = 400

func (s *scanner) readVector(ctx context.Context, d *entries.Delete) (*roaring64.Bitmap, error) {
	plain, err := entries.OpenWithAnyKey(ctx, s.table.Files(), d.File.File, s.table.Files().OpenToScan)
	if err != nil {
		return nil, err
	}
	defer func() { _ = plain.Close() }()
	blob, err := puffin.VectorAt(d.Offset, d.Length, d.Target, plain.Size())
	if err != nil {
		return nil, err
	}
	return puffin.ReadBitmap(plain, blob)
}

var positionDeleteType = model.RowOf(
	&column.Type{ID: manifest.DeletePathColumn, Name: "file_path", Kind: column.String, Required: true},
	&column.Type{ID: manifest.DeletePosColumn, Name: "pos", Kind: column.Long, Required: true},
)

func (s *scanner) readPositions(ctx context.Context, d *entries.Delete) (map[string]*roaring64.Bitmap, error) {
	positions := map[string]*roaring64.Bitmap{}
	var location []byte
	var bitmap *roaring64.Bitmap
	var held int64
	err := s.eachBatch(ctx, d.File, positionDeleteType, func(root *column.Vector, b batch) error {
		paths, numbers := root.Children[0], root.Children[1]
		for i := range b.rows {
			if paths.IsNull(i) || numbers.IsNull(i) || numbers.Ints[i] < 0 {
				return fault.New(fault.Corrupt, "a position delete has no file_path, or no valid pos")
			}
			if bitmap == nil || !bytes.Equal(location, paths.Bytes[i]) {
				location = append(location[:0], paths.Bytes[i]...)
				name := s.reader.MatchName(location)
				bitmap = positions[name]
				if bitmap == nil {
					bitmap = roaring64.New()
					positions[name] = bitmap
					held += int64(len(name)) + bitmapCost
				}
			}
			held += 2
			if numbers.Ints[i] >= 1<<32 { // so far out, each may need a bitmap of its own
				held += bitmapCost
			}
			bitmap.Add(uint64(numbers.Ints[i]))
		}
		return s.reader.Memory.Check(held)
	})
	return positions, err
}
