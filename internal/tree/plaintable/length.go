package plaintable

import (
	"context"
	"io"
	"slices"

	"icefs/internal/base/task"
	"icefs/internal/format/avrofile"
	"icefs/internal/format/manifest"
	"icefs/internal/write/rewrite"
	"icefs/keymeta"
	"icefs/metaindex"
)

// A list must state the length of each manifest, and making them all would have every query read them all. So where
// a manifest's copy can be bounded, the list states the bound, and the copy is padded to it once it is asked for.
//
// A copy has the original's bytes, less the keys. It gains field ids in its header, and in each entry a longer
// location and a row id, which compress to under half of minEntry. So half as much again as the original is enough.
const (
	maxRoot    = 512
	minEntry   = 32
	headerRoom = 4 << 10
)

// statedLength returns that bound, or 0 for a file that must be made to learn its length. It goes by
// the length in the manifest's key, which is the same in every list, and which no other file would pass for.
func statedLength(file metaindex.File, root string) int64 {
	// Parquet compresses by column, and the entries of deletes gain bounds from the files that they name.
	if file.Kind != metaindex.Manifest || file.IsParquet || file.HoldsDeletes || len(root) > maxRoot {
		return 0
	}
	key, err := keymeta.Parse([]byte(file.KeyMetadata))
	if err != nil || key.FileLength <= 0 || key.FileLength > avrofile.MaxPadded {
		return 0
	}
	length := key.FileLength + key.FileLength/2 + headerRoom
	if length > avrofile.MaxPadded || !file.HasRecords || file.Records > key.FileLength/minEntry {
		return 0
	}
	return length
}

// lengths returns those of a list's manifests, and makes only the ones that have no stated length.
func (t *Table) lengths(ctx context.Context, manifests []rewrite.ViewFile) ([]int64, error) {
	lengths := make([]int64, len(manifests))
	var stated []unmade
	var exact []int
	for i, file := range manifests {
		name := t.nameOf(file)
		if made, found := t.made.Get(name); found {
			lengths[i] = made.Size
		} else if lengths[i] = statedLength(file.File, t.mountpoint); lengths[i] > 0 {
			stated = append(stated, unmade{ViewFile: file, name: name, length: lengths[i]})
		} else {
			exact = append(exact, i)
		}
	}
	t.ahead.follow(stated)
	t.prepareQuery()
	rewritten := func(i int) (*File, error) { return t.rewritten(ctx, manifests[i]) }
	return lengths, task.Ordered(slices.Values(exact), t.source.Workers(), rewritten, func(i int, made *File, err error) error {
		if err == nil {
			lengths[i] = made.Size
		}
		return rewrite.Blame(manifests[i].File, err)
	})
}

// padded returns a maker of a manifest that has a stated length.
func padded(file metaindex.File, length int64, make maker) maker {
	return func(ctx context.Context, dst io.Writer) (rewrite.Stored, error) {
		copied := newBuffer()
		stored, err := make(ctx, copied)
		if err != nil {
			return stored, err
		}
		fitted, err := manifest.Fit(copied.Data, length)
		if err == nil {
			_, err = dst.Write(fitted)
		}
		return stored, rewrite.Blame(file, err)
	}
}
