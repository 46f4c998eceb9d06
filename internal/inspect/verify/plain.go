package verify

import (
	"bufio"
	"context"
	"io"

	"icefs/internal/base/fault"
	"icefs/internal/format/avrofile"
	"icefs/internal/format/parquetrows"
	"icefs/internal/format/puffin"
	"icefs/internal/table"
	"icefs/internal/table/envelope"
	"icefs/metaindex"
)

// checkPlain checks a file that has no key, as far as its format allows.
// If it is shorter than recorded, describing it has shown that it is whole.
func (r *verifier) checkPlain(ctx context.Context, v *verdict) error {
	stored, recorded := *v.StoredSize, v.File.Size
	sizeDiffers := recorded != 0 && recorded != stored
	if !sizeDiffers && (r.Quick || listsFiles(v.File)) { // the index has already parsed lists and manifests
		return nil
	}
	f, err := r.table.Files().OpenFile(ctx, v.File)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	format := metaindex.UnknownFormat // a file that is no part of the table is only read, as ORC is
	if v.File.Location != "" {
		format, err = table.ReadFormat(v.File, f)
		if err != nil {
			return err
		}
	}
	err = r.parse(ctx, v, f, format, stored)
	switch {
	case err == nil && sizeDiffers:
		v.addSizeMismatch(stored)
	case fault.Of(err).IsInBytes() && sizeDiffers && recorded < stored:
		err = r.parse(ctx, v, f, format, recorded)
		if err == nil {
			v.addTrailing(stored, recorded)
		}
	}
	if err != nil || r.Quick || format == metaindex.Avro || format == metaindex.Parquet {
		return err
	}
	return r.readRanges(ctx, v, f, func(result rangeResult) error { return result.damage })
}

// parse checks the structure of a file's first size bytes. Under Quick
// it reads only the footer, where there is one.
func (r *verifier) parse(ctx context.Context, v *verdict, f *envelope.File, format metaindex.Format, size int64) error {
	defer r.admit(f)()
	switch format {
	case metaindex.Parquet:
		return v.parseParquet(f, size, !r.Quick)
	case metaindex.Avro:
		_, err := avrofile.Count(readInOrder(f, size), nil)
		return err
	case metaindex.Puffin:
		blobs, err := r.table.Files().Blobs(ctx, v.File, io.NewSectionReader(f, 0, size))
		if err != nil || r.Quick {
			return err
		}
		return checkVectors(f, blobs)
	}
	return nil
}

func readInOrder(f *envelope.File, size int64) *bufio.Reader {
	return bufio.NewReaderSize(io.NewSectionReader(f, 0, size), int(min(size, rangeSize(f))))
}

func (v *verdict) parseParquet(f *envelope.File, size int64, deep bool) error {
	src := &forwardReader{ReaderAt: f}
	file, err := parquetrows.Open(src, size, parquetrows.Options{})
	if err != nil || !deep {
		return err
	}
	v.form = new(file.Footer.Form())
	src.ahead = readInOrder(f, size)
	if err := file.CheckPages(); err != nil {
		return err
	}
	_, err = src.ahead.Discard(int(size - src.at)) // read the page indexes too, to notice a failing disk
	return err
}

// A forwardReader serves reads at rising offsets from one buffered stream, if ahead is set, so that small columns share a request.
type forwardReader struct {
	io.ReaderAt
	ahead *bufio.Reader
	at    int64
}

func (r *forwardReader) ReadAt(p []byte, offset int64) (n int, err error) {
	if r.ahead == nil || offset < r.at {
		return r.ReaderAt.ReadAt(p, offset)
	}
	_, err = r.ahead.Discard(int(offset - r.at))
	if err == nil {
		n, err = io.ReadFull(r.ahead, p)
	}
	r.at = offset + int64(n)
	return n, err
}

func checkVectors(src io.ReaderAt, blobs []puffin.Blob) error {
	for _, blob := range blobs {
		if blob.Type != puffin.DeletionVector { // only those have a checksum
			continue
		}
		if _, err := puffin.ReadVector(src, blob); err != nil {
			return err
		}
	}
	return nil
}
