package parquetrows

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"

	"icefs/internal/format/avrofile"
	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
)

// AsAvro presents the file as an uncompressed Avro container, with the schema
// that Iceberg's Java library would write and the footer's key-value pairs in
// its header. The same file always gives the same bytes.
//
// It reads the source only as the result is read, which ends with io.EOF only after all the rows.
func (f *File) AsAvro() (io.Reader, error) {
	root, encode := newTranslator().record(sanitize(f.root.Name), f.Type())
	schema, err := json.Marshal(root)
	if err != nil {
		return nil, err
	}
	var header []avrofile.Property
	for _, p := range f.Footer.Properties {
		if p.Key != "ARROW:schema" && !strings.HasPrefix(p.Key, "avro.") {
			header = append(header, avrofile.Property{Key: p.Key, Value: []byte(p.Value)})
		}
	}
	s := &avroStream{file: f, groups: f.Footer.Groups, cursor: new(cursor), encode: encode}
	s.writer, err = avrofile.NewWriter(&s.out, append(header, avrofile.Property{Key: "avro.schema", Value: schema}), avrofile.Uncompressed)
	return s, err
}

type avroStream struct {
	file      *File
	groups    []parquet.RowGroup // not yet begun
	cursor    *cursor
	batch     *column.Vector
	row, rows int

	encode encoder
	record []byte
	writer *avrofile.Writer
	out    bytes.Buffer
	err    error
}

func (s *avroStream) Read(p []byte) (int, error) {
	for s.out.Len() == 0 {
		switch {
		case s.err != nil:
			return 0, s.err
		case s.row < s.rows:
			s.err = guard(s.encodeRows)
		case s.cursor.rowsLeft > 0:
			s.rows, s.err = s.cursor.next()
			s.row, s.batch = 0, s.cursor.root.vector
		default:
			s.err = s.nextGroup()
		}
	}
	return s.out.Read(p)
}

func (s *avroStream) nextGroup() error {
	s.cursor.release()
	if len(s.groups) > 0 {
		s.cursor, s.groups = s.file.newCursor(s.groups[0], s.file.Type()), s.groups[1:]
		return nil
	}
	if err := s.writer.Flush(); err != nil {
		return err
	}
	return io.EOF
}

// encodeRows stops at the end of an Avro block or of the batch.
func (s *avroStream) encodeRows() error {
	for ; s.row < s.rows && s.out.Len() == 0; s.row++ {
		s.record = s.encode(s.record[:0], s.batch, s.row)
		if err := s.writer.Append(s.record); err != nil {
			return err
		}
	}
	return nil
}
