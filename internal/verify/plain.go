package verify

import (
	"bufio"
	"context"
	"io"
	"path"
	"strings"

	"icefs/internal/avrofile"
	"icefs/internal/envelope"
	"icefs/internal/parquetrows"
	"icefs/internal/puffin"
	"icefs/metaindex"
)

type format int

const (
	formatOpaque format = iota // ORC, and files that are no part of the table: only read, not parsed
	formatAvro
	formatParquet
	formatPuffin
)

// checkPlain checks a file that has no key, as far as its format allows.
func (r *verifier) checkPlain(ctx context.Context, v *verdict) error {
	stored, recorded := *v.StoredSize, v.File.Size
	sizeDiffers := recorded != 0 && recorded != stored
	if !sizeDiffers && (r.Quick || listsFiles(v.File)) { // the index has parsed the latter
		return nil
	}
	f, closeFile, err := r.open(ctx, v)
	if err != nil {
		return err
	}
	defer closeFile()
	kind, err := formatOf(f, v.File)
	if err != nil {
		return err
	}
	// Only a footer shows that a file which is shorter than recorded is whole.
	if stored < recorded && (kind == formatAvro || kind == formatOpaque) {
		return envelope.Truncation(stored, recorded)
	}
	switch err = r.parse(f, kind, stored); {
	case err == nil && sizeDiffers:
		v.addSizeMismatch(stored)
	case !isDamage(err):
	case stored < recorded:
		return envelope.Truncation(stored, recorded)
	case sizeDiffers:
		if err = r.parse(f, kind, recorded); err == nil {
			v.addTrailing(stored, recorded)
		}
	}
	if err != nil || r.Quick || kind == formatAvro || kind == formatParquet {
		return err
	}
	return r.readRanges(ctx, v, f, func(result rangeResult) error { return result.damage })
}

func formatOf(f *envelope.File, file metaindex.File) (format, error) {
	if file.IsParquet {
		return formatParquet, nil
	}
	head := make([]byte, len(avrofile.Magic))
	if _, err := f.ReadAt(head, 0); err != nil && err != io.EOF {
		return formatOpaque, err
	}
	switch magic, extension := string(head), path.Ext(file.Path); {
	case file.Location == "":
		return formatOpaque, nil
	case file.Kind == metaindex.DeletionVector:
		return formatPuffin, nil
	case magic == avrofile.Magic || extension == ".avro":
		return formatAvro, nil
	case strings.HasPrefix(magic, "ORC") || extension == ".orc":
		return formatOpaque, nil
	case file.Kind != metaindex.Statistics:
		return formatAvro, nil
	case magic == "PAR1":
		return formatParquet, nil
	}
	return formatPuffin, nil
}

// parse checks the structure of a file's first size bytes. Under Quick
// it reads only the footer, where there is one.
func (r *verifier) parse(f *envelope.File, kind format, size int64) error {
	defer r.admit(f)()
	switch kind {
	case formatParquet:
		return parseParquet(f, size, !r.Quick)
	case formatPuffin:
		return parsePuffin(f, size, !r.Quick)
	case formatAvro:
		return parseAvro(readInOrder(f, size))
	}
	return nil
}

func readInOrder(f *envelope.File, size int64) *bufio.Reader {
	return bufio.NewReaderSize(io.NewSectionReader(f, 0, size), int(min(size, rangeSize(f))))
}

func parseParquet(f *envelope.File, size int64, deep bool) error {
	src := &forwardReader{ReaderAt: f}
	file, err := parquetrows.Open(src, size)
	if err != nil || !deep {
		return err
	}
	src.ahead = readInOrder(f, size)
	if err := file.CheckPages(); err != nil {
		return err
	}
	_, err = src.ahead.Discard(int(size - src.at)) // a disk can fail under the indexes too
	return err
}

// A forwardReader serves rising offsets from ahead, once that is set, so that small columns share a request.
type forwardReader struct {
	io.ReaderAt
	ahead *bufio.Reader
	at    int64
}

func (r *forwardReader) ReadAt(p []byte, offset int64) (n int, err error) {
	if r.ahead == nil || offset < r.at {
		return r.ReaderAt.ReadAt(p, offset)
	}
	if _, err = r.ahead.Discard(int(offset - r.at)); err == nil {
		n, err = io.ReadFull(r.ahead, p)
	}
	r.at = offset + int64(n)
	return n, err
}

func parseAvro(src io.Reader) error {
	reader, err := avrofile.NewReader(src)
	if err != nil {
		return err
	}
	return reader.Each(func(d *avrofile.Decoder) error {
		d.Skip(reader.Schema)
		return nil
	})
}

func parsePuffin(src io.ReaderAt, size int64, deep bool) error {
	footer, err := puffin.ReadFooter(src, size)
	if err != nil || !deep {
		return err
	}
	for _, blob := range footer.Blobs {
		if blob.Type != puffin.DeletionVector { // only those have a checksum
			continue
		}
		if _, err := puffin.ReadVector(src, blob); err != nil {
			return err
		}
	}
	return nil
}
