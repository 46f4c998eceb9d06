package avrorows

import (
	"icefs/internal/format/avrofile"
	"icefs/internal/format/column"
)

// A Stream reads any container of records once, from its start up to the first damage.
type Stream struct {
	// BatchRows is at first few enough to stay in the processor's cache until they are visited.
	BatchRows int64

	container *avrofile.Reader
	root      *field
}

// NewStream takes what Options calls IsVariant.
func NewStream(container *avrofile.Reader, isVariant func(id int, path []string) bool) (*Stream, error) {
	root, err := schemaBuilder{isVariant: isVariant, readsUnions: true}.root(container.Schema)
	if err != nil {
		return nil, err
	}
	return &Stream{BatchRows: 128, container: container, root: root}, nil
}

// Type is like a File's, but may hold a column.Union.
func (s *Stream) Type() *column.Type { return &s.root.Type }

// Read is like a column.Group's, but also passes on the rows that share a batch with damage and come before it.
func (s *Stream) Read(want *column.Type, visit func(rows int, root *column.Vector) error) error {
	var b batch
	row := b.newFiller(s.root, want)
	return s.container.EachBlock(func(d *avrofile.Decoder, records int64) error {
		for records > 0 && d.Err() == nil {
			b.reset()
			whole := row.readRows(d, min(records, s.BatchRows))
			if err := visit(whole, row.vector); err != nil {
				return err
			}
			records -= int64(whole)
		}
		return d.Err()
	})
}
