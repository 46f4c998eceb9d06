package parquetrows

import (
	"io"

	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

// A Joiner makes one file of those that Writers of one Schema have made, so that row groups can be encoded at once.
type Joiner struct {
	dst    io.Writer
	size   int64
	footer thrift.Struct // the last file's
	rows   int64
	groups []thrift.Value
	starts []int64
}

// NewJoiner begins a plain file.
func NewJoiner(dst io.Writer) *Joiner { return &Joiner{dst: dst} }

// Append adds a file's row groups. Only the first file may have page indexes or bloom filters.
func (j *Joiner) Append(src io.ReaderAt, size int64) error {
	f, err := Open(src, size, Options{})
	if err != nil {
		return err
	}
	skipped := min(j.size, parquet.MagicSize)
	shift := j.size - skipped
	for _, item := range f.Footer.Get(parquet.FileRowGroups).Items() {
		j.addGroup(item.Struct(), shift)
	}
	j.footer = f.Footer.Struct
	j.rows += f.Footer.Rows
	copied, err := io.Copy(j.dst, io.NewSectionReader(src, skipped, f.Footer.Start-skipped))
	j.size += copied
	return err
}

func (j *Joiner) addGroup(group thrift.Struct, shift int64) {
	var chunks []thrift.Value
	for i, item := range group.Get(parquet.GroupColumns).Items() {
		chunk := item.Struct()
		pages := chunk.Get(parquet.ChunkMetadata).Struct()
		for _, id := range []int16{parquet.ColumnDataOffset, parquet.ColumnDictionaryOffset} {
			if offset := pages.Int(id); offset > 0 {
				pages.Set(id, thrift.I64(offset+shift))
			}
		}
		if i == 0 {
			j.starts = append(j.starts, parquet.ChunkStart(pages))
			group.Set(parquet.GroupOffset, thrift.I64(parquet.ChunkStart(pages)))
		}
		chunk.Set(parquet.ChunkFileOffset, thrift.I64(0)) // no copy of the metadata lies outside the footer
		chunk.Set(parquet.ChunkMetadata, pages.Value())
		chunks = append(chunks, chunk.Value())
	}
	group.Set(parquet.GroupColumns, thrift.List(thrift.TypeStruct, chunks))
	group.Set(parquet.GroupOrdinal, thrift.Int(thrift.TypeI16, int64(len(j.groups))))
	j.groups = append(j.groups, group.Value())
}

// Close writes the footer, after at least one Append, and returns where the row groups start.
func (j *Joiner) Close() (splitOffsets []int64, err error) {
	j.footer.Set(parquet.FileRows, thrift.I64(j.rows))
	j.footer.Set(parquet.FileRowGroups, thrift.List(thrift.TypeStruct, j.groups))
	_, err = j.dst.Write(parquet.AppendTrailer(j.footer.Append(nil), parquet.Magic))
	return j.starts, err
}
