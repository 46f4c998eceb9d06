package table

import (
	"context"
	"io"

	"icefs/internal/base/bound"
	"icefs/internal/base/fault"
	"icefs/internal/format/avrofile"
	"icefs/internal/format/parquetrows"
	"icefs/internal/table/envelope"
	"icefs/metaindex"
)

const orcMagic = "ORC"

// CheckWhole refuses a file that is not encrypted and is shorter than its parent
// records, unless its content shows that it is whole and the record is wrong.
func (f *Files) CheckWhole(ctx context.Context, file metaindex.File, plain *envelope.File) error {
	if plain.Kind != envelope.None || plain.Size() >= file.Size {
		return nil
	}
	whole, err := f.isWhole(ctx, file, plain)
	if status := fault.Of(err); err == nil && !whole || status == fault.Corrupt || status == fault.Truncated {
		return envelope.Truncation(plain.Size(), file.Size)
	}
	return err
}

func (f *Files) isWhole(ctx context.Context, file metaindex.File, plain *envelope.File) (bool, error) {
	format, err := ReadFormat(file, plain)
	if err != nil {
		return false, err
	}
	switch format {
	case metaindex.Avro:
		// Avro has no end mark: cut at a block, it loses records silently.
		if !file.HasRecords {
			return false, nil
		}
		records, err := avrofile.Count(plain.Stream(), bound.MeterOf(ctx))
		return records == file.Records, err
	case metaindex.Parquet:
		// With other rows as well as another size, it is another file.
		rows, err := parquetrows.Open(plain, plain.Size(), parquetrows.Options{})
		return err == nil && (!file.HasRecords || rows.Footer.Rows == file.Records), err
	case metaindex.ORC:
		return endsAsORC(plain, plain.Size())
	case metaindex.Puffin:
		_, err := f.Blobs(ctx, file, plain)
		return true, err
	}
	return false, nil
}

// endsAsORC looks for the last field of a postscript, which is the magic, and for the postscript's length after it.
func endsAsORC(src io.ReaderAt, size int64) (bool, error) {
	const lastField = "\x82\xf4\x03\x03" + orcMagic
	tail := make([]byte, len(lastField)+1)
	if size < int64(len(orcMagic)+len(tail)) {
		return false, nil
	}
	if _, err := src.ReadAt(tail, size-int64(len(tail))); err != nil && err != io.EOF {
		return false, err
	}
	return string(tail[:len(lastField)]) == lastField && int64(tail[len(lastField)]) < size, nil
}
