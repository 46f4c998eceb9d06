package parquetrows

import (
	"bytes"
	"encoding/json"
	"io"
	"io/fs"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"icefs/internal/base/bound"
	"icefs/internal/format/avrofile"
)

// AsAvro presents a plain Parquet file as an parquet.Uncompressed Avro container, with
// the schema that Iceberg's Java library would write and the footer's key-value
// pairs in its header. The same file always gives the same bytes.
//
// It reads src only as the result is read, and never closes it. The result
// ends with io.EOF only after all the rows that the footer claims.
// meter, if it is not nil, is shared by the files that are read at once.
func AsAvro(src io.ReaderAt, size int64, meter bound.Meter) (io.ReadCloser, error) {
	return AsAvroWithVariants(src, size, meter, func(int, []string) bool { return false })
}

// AsAvroWithVariants is AsAvro for a file that may not mark its variants. isVariant is asked
// about each group that is laid out as one, with its field id (or -1) and the names that lead to it.
func AsAvroWithVariants(src io.ReaderAt, size int64, meter bound.Meter, isVariant func(id int, path []string) bool) (io.ReadCloser, error) {
	f, err := openMetered(src, size, meter)
	if err != nil {
		return nil, err
	}
	s := &avroStream{batches: f.newCursor(nil)}
	var schema []byte
	if err := guard(func() (err error) {
		var root any
		root, s.encoders = translate(f, isVariant)
		schema, err = json.Marshal(root)
		return err
	}); err != nil {
		return nil, err
	}
	var header []avrofile.Property
	for _, p := range f.footer.Properties {
		if p.Key != "ARROW:schema" && !strings.HasPrefix(p.Key, "avro.") {
			header = append(header, avrofile.Property{Key: p.Key, Value: []byte(p.Value)})
		}
	}
	header = append(header, avrofile.Property{Key: "avro.schema", Value: schema})
	if s.writer, err = avrofile.NewWriter(&s.out, header, avrofile.Uncompressed); err != nil {
		return nil, err
	}
	return s, nil
}

type avroStream struct {
	batches  *cursor
	encoders []encoder
	writer   *avrofile.Writer
	out      bytes.Buffer
	err      error

	columns   []arrow.Array
	row, rows int
	record    []byte
}

func (s *avroStream) Read(p []byte) (int, error) {
	for s.out.Len() == 0 {
		if s.err != nil {
			return 0, s.err
		}
		if s.row < s.rows {
			s.err = guard(s.encodeRows)
		} else {
			s.err = s.nextBatch()
		}
	}
	return s.out.Read(p)
}

func (s *avroStream) nextBatch() error {
	batch, done, err := s.batches.next()
	if err != nil {
		return err
	}
	if done {
		if err := s.writer.Flush(); err != nil {
			return err
		}
		return io.EOF
	}
	s.columns, s.row, s.rows = batch.Columns(), 0, int(batch.NumRows())
	return nil
}

// encodeRows stops at the end of an Avro block or of the batch.
func (s *avroStream) encodeRows() error {
	for ; s.row < s.rows && s.out.Len() == 0; s.row++ {
		s.record = s.record[:0]
		for i, encode := range s.encoders {
			s.record = encode(s.record, s.columns[i], s.row)
		}
		if err := s.writer.Append(s.record); err != nil {
			return err
		}
	}
	return nil
}

func (s *avroStream) Close() error {
	*s = avroStream{err: fs.ErrClosed}
	return nil
}
