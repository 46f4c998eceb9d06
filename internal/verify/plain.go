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
	formatORC format = iota // which is only read, not parsed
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
	if stored < recorded && (kind == formatAvro || kind == formatORC) {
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
	if err != nil || r.Quick || kind == formatAvro {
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
		return formatORC, err
	}
	switch magic, extension := string(head), path.Ext(file.Path); {
	case file.Kind == metaindex.DeletionVector:
		return formatPuffin, nil
	case magic == avrofile.Magic || extension == ".avro":
		return formatAvro, nil
	case strings.HasPrefix(magic, "ORC") || extension == ".orc":
		return formatORC, nil
	case file.Kind != metaindex.Statistics:
		return formatAvro, nil
	case magic == "PAR1":
		return formatParquet, nil
	}
	return formatPuffin, nil
}

// parse checks the structure of a file's first size bytes.
func (r *verifier) parse(f *envelope.File, kind format, size int64) (err error) {
	defer r.admit(f)()
	switch {
	case kind == formatParquet:
		_, err = parquetrows.Open(f, size)
	case kind == formatPuffin:
		err = r.parsePuffin(f, size)
	case kind == formatAvro && !r.Quick:
		err = parseAvro(bufio.NewReaderSize(io.NewSectionReader(f, 0, size), int(min(size, rangeSize(f)))))
	}
	return err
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

func (r *verifier) parsePuffin(src io.ReaderAt, size int64) error {
	footer, err := puffin.ReadFooter(src, size)
	if err != nil || r.Quick {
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
