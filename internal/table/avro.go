package table

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"testing/iotest"

	"icefs/internal/base/bound"
	"icefs/internal/format/parquetrows"
	"icefs/metaindex"
)

// OpenAvro opens a manifest list, a manifest or a file of rows as an Avro
// container, also if it is stored as Parquet.
func (f *Files) OpenAvro(ctx context.Context, file metaindex.File) (io.ReadCloser, error) {
	// Only what has a key is kept: its bytes cannot change unless the key does.
	isKept := f.options.Recent != nil && f.folder.Capabilities().Slow && file.HasKey() && !file.IsParquet &&
		(file.Kind == metaindex.Manifest || file.Kind == metaindex.ManifestList)
	var id string
	if isKept {
		spec, err := f.keys.Spec(ctx, file)
		if err != nil {
			return nil, err
		}
		id = f.CacheID(fmt.Sprintf("%s %x", file.Path, sha256.Sum256(spec.Key.Marshal())))
		if data, found := f.options.Recent.get(id); found {
			return io.NopCloser(bytes.NewReader(data)), nil
		}
	}
	plain, err := f.OpenToScan(ctx, file)
	if err != nil {
		return nil, err
	}
	container := &avroStream{Reader: plain.Stream(), close: plain.Close}
	err = f.CheckWhole(ctx, file, plain)
	if err == nil && file.IsParquet {
		var rows *parquetrows.File
		rows, err = parquetrows.Open(plain, plain.Size(), parquetrows.Options{IsVariant: f.model().IsVariant, Meter: bound.MeterOf(ctx)})
		if err == nil {
			container.Reader, err = rows.AsAvro()
		}
	}
	if err != nil {
		_ = container.Close()
		return nil, err
	}
	if isKept && plain.Size() <= maxRecentFile {
		data := make([]byte, plain.Size())
		if n, err := plain.ReadAt(data, 0); err == nil {
			f.options.Recent.put(id, data)
			container.Reader = bytes.NewReader(data)
		} else { // the entries before the damage still count
			container.Reader = io.MultiReader(bytes.NewReader(data[:n]), iotest.ErrReader(err))
		}
	}
	return container, nil
}

type avroStream struct {
	io.Reader
	close func() error
}

func (s *avroStream) Close() error { return s.close() }
