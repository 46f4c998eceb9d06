package table

import (
	"context"
	"io"
	"strings"

	"icefs/internal/format/avrofile"
	"icefs/internal/format/puffin"
	"icefs/metaindex"
)

// FormatOf returns the format that a file's parent records. Only where there is none does it go by the name.
func FormatOf(file metaindex.File) metaindex.Format {
	byName := metaindex.FormatByName(file.Path)
	switch {
	case file.Format != metaindex.UnknownFormat:
		return file.Format
	case file.IsParquet:
		return metaindex.Parquet
	case file.Kind == metaindex.ManifestList, file.Kind == metaindex.Manifest:
		return metaindex.Avro
	case file.Kind == metaindex.DeletionVector, file.Kind == metaindex.Statistics && byName == metaindex.UnknownFormat:
		return metaindex.Puffin
	}
	return byName
}

// ReadFormat is FormatOf for an open file, whose first bytes outrank its name.
func ReadFormat(file metaindex.File, plain io.ReaderAt) (metaindex.Format, error) {
	if file.Format != metaindex.UnknownFormat {
		return file.Format, nil
	}
	head := make([]byte, len(avrofile.Magic))
	if _, err := plain.ReadAt(head, 0); err != nil && err != io.EOF {
		return metaindex.UnknownFormat, err
	}
	switch magic := string(head); {
	case magic == avrofile.Magic:
		return metaindex.Avro, nil
	case magic == "PAR1":
		return metaindex.Parquet, nil
	case strings.HasPrefix(magic, orcMagic):
		return metaindex.ORC, nil
	}
	return FormatOf(file), nil
}

type sizedReader interface {
	io.ReaderAt
	Size() int64
}

// Blobs lists the blobs of a file whose format is Puffin. Delta Lake's
// files of deletion vectors are recorded as such but have no footer, so the manifests stand in for it.
func (f *Files) Blobs(ctx context.Context, file metaindex.File, plain sizedReader) ([]puffin.Blob, error) {
	isPuffin, err := puffin.IsPuffin(plain, plain.Size())
	if err != nil {
		return nil, err
	}
	if isPuffin || file.Kind != metaindex.DeletionVector {
		footer, err := puffin.ReadFooter(plain, plain.Size())
		if err != nil {
			return nil, err
		}
		return footer.Blobs, nil
	}
	vectors, err := f.index.Vectors(ctx, file.Path)
	if err != nil {
		return nil, err
	}
	blobs := make([]puffin.Blob, len(vectors))
	for i, v := range vectors {
		if blobs[i], err = puffin.VectorAt(v.Offset, v.Length, v.DataFile, plain.Size()); err != nil {
			return nil, err
		}
	}
	return blobs, nil
}
