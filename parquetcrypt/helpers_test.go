package parquetcrypt

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"testing"

	arrowpq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"icefs/internal/format/parquet"
	"icefs/internal/format/thrift"
)

const (
	testKey    = "0123456789012345"
	testPrefix = "icefs-aad-prefix"
)

var (
	testOptions = Options{Key: []byte(testKey), AADPrefix: []byte(testPrefix)}
	ctrOptions  = Options{Key: []byte(testKey), AADPrefix: []byte(testPrefix), AllowCTR: true}
	twins       = []string{"java-v2", "java-ctr", "java-zero", "arrow-cpp-v2idx", "arrow-cpp-zero"}
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func fixture(name string) []byte { return must(os.ReadFile("testdata/" + name)) }

func open(stored []byte, opts Options) (*Reader, error) {
	return NewReader(bytes.NewReader(stored), int64(len(stored)), opts)
}

// dirty returns a buffer that shows any byte that a read leaves alone.
func dirty(n int64) []byte { return bytes.Repeat([]byte{0xa5}, int(n)) }

func viewOf(stored []byte, opts Options) []byte {
	view := dirty(int64(len(stored)))
	must(must(open(stored, opts)).ReadAt(view, 0))
	return view
}

func flipped(stored []byte, offsets ...int64) []byte {
	stored = bytes.Clone(stored)
	for _, off := range offsets {
		stored[off] ^= 0x10
	}
	return stored
}

// encryption asks arrow-go for Iceberg's kind of encryption, changed by opts.
func encryption(key string, opts ...arrowpq.EncryptOption) arrowpq.WriterProperty {
	opts = append(opts, arrowpq.WithAadPrefix(testPrefix), arrowpq.DisableAadPrefixStorage())
	return arrowpq.WithEncryptionProperties(arrowpq.NewFileEncryptionProperties(key, opts...))
}

// write has arrow-go write one row group with the int64 columns a, b and c.
func write(rows int, props ...arrowpq.WriterProperty) []byte {
	var fields schema.FieldList
	for _, name := range []string{"a", "b", "c"} {
		fields = append(fields, schema.NewInt64Node(name, arrowpq.Repetitions.Required, -1))
	}
	root := must(schema.NewGroupNode("schema", arrowpq.Repetitions.Required, fields, -1))
	props = append([]arrowpq.WriterProperty{arrowpq.WithDictionaryDefault(false), arrowpq.WithDictionaryFor("b", true),
		arrowpq.WithDictionaryPageSizeLimit(32 << 10), arrowpq.WithDataPageSize(32 << 10)}, props...)
	var buf bytes.Buffer
	w := file.NewParquetWriter(&buf, root, file.WithWriterProps(arrowpq.NewWriterProperties(props...)))
	group := must(w.AppendRowGroupChecked())
	values := make([]int64, rows)
	for c := range fields {
		for i := range values {
			values[i] = int64(i*3 + c)
		}
		column := must(group.NextColumn()).(*file.Int64ColumnChunkWriter)
		must(column.WriteBatch(values, nil, nil))
		check(column.Close())
	}
	check(group.Close())
	check(w.Close())
	return buf.Bytes()
}

// Files whose chunks span several blocks.
var (
	bigIndexed = sync.OnceValue(func() []byte { return write(300_000, encryption(testKey), arrowpq.WithPageIndexEnabled(true)) })
	bigWalked  = sync.OnceValue(func() []byte { return write(300_000, encryption(testKey)) })
	bigPages   = sync.OnceValue(func() []byte { return write(300_000, encryption(testKey), arrowpq.WithDataPageSize(1200<<10)) })
)

func samples() map[string][]byte {
	all := map[string][]byte{"indexed": bigIndexed(), "walked": bigWalked(), "big pages": bigPages()}
	for _, name := range twins {
		all[name] = fixture(name + ".encrypted")
	}
	return all
}

// columnsOf has arrow-go read a plain file, and prints each column's values and levels.
func columnsOf(t *testing.T, plain arrowpq.ReaderAtSeeker) []string {
	t.Helper()
	r := must(file.NewParquetReader(plain))
	columns := make([]string, r.MetaData().Schema.NumColumns())
	for g := range r.NumRowGroups() {
		for c := range columns {
			switch column := must(r.RowGroup(g).Column(c)).(type) {
			case *file.BooleanColumnChunkReader:
				columns[c] += printColumn(column.HasNext, column.ReadBatch)
			case *file.Int32ColumnChunkReader:
				columns[c] += printColumn(column.HasNext, column.ReadBatch)
			case *file.Int64ColumnChunkReader:
				columns[c] += printColumn(column.HasNext, column.ReadBatch)
			case *file.Float64ColumnChunkReader:
				columns[c] += printColumn(column.HasNext, column.ReadBatch)
			case *file.ByteArrayColumnChunkReader:
				columns[c] += printColumn(column.HasNext, column.ReadBatch)
			default:
				t.Fatalf("cannot print a %T", column)
			}
		}
	}
	return columns
}

func printColumn[T any](more func() bool, read func(int64, []T, []int16, []int16) (int64, int, error)) string {
	var text []byte
	value, definition, repetition := make([]T, 1), []int16{0}, []int16{0}
	for more() {
		_, n, err := read(1, value, definition, repetition)
		check(err)
		text = fmt.Appendln(text, value[:n], definition[0], repetition[0])
	}
	return string(text)
}

// sealedFile is a file with an encrypted footer, taken apart so that a test can
// authenticate what no writer would write.
type sealedFile struct {
	*Reader
	data, crypto, footer []byte
}

func takeApart(stored []byte) sealedFile {
	r := must(open(stored, testOptions))
	footer := stored[r.dataEnd : len(stored)-parquet.TrailerSize]
	_, n, err := thrift.Parse(footer)
	check(err)
	return sealedFile{r, stored[:r.dataEnd], footer[:n], must(r.cipher.open(nil, footer[n:], r.cipher.appendAAD(nil, moduleID{})))}
}

func (f sealedFile) seal(id moduleID, plain []byte) []byte {
	nonce := make([]byte, nonceSize)
	head := binary.LittleEndian.AppendUint32(nil, uint32(nonceSize+len(plain)+tagSize))
	return f.cipher.gcm.Seal(append(head, nonce...), nonce, plain, f.cipher.appendAAD(nil, id))
}

// withFooter returns the file with another FileMetaData.
func (f sealedFile) withFooter(footer []byte) []byte {
	footer = slices.Concat(f.crypto, f.seal(moduleID{}, footer))
	return slices.Concat(f.data, footer, binary.LittleEndian.AppendUint32(nil, uint32(len(footer))), []byte(parquet.MagicEncrypted))
}

// withColumns returns the file with every ColumnMetaData edited.
func (f sealedFile) withColumns(edit func(position int, column *thrift.Struct)) []byte {
	each := func(parent *thrift.Struct, id int16, edit func(int, *thrift.Struct)) {
		var items []thrift.Value
		for i, item := range parent.Get(id).Items() {
			s := item.Struct()
			edit(i, &s)
			items = append(items, s.Value())
		}
		parent.Set(id, thrift.List(thrift.TypeStruct, items))
	}
	meta, _, err := thrift.Parse(f.footer)
	check(err)
	each(&meta, parquet.FileRowGroups, func(_ int, group *thrift.Struct) {
		each(group, parquet.GroupColumns, func(i int, chunk *thrift.Struct) {
			column := chunk.Get(parquet.ChunkMetadata).Struct()
			edit(i, &column)
			chunk.Set(parquet.ChunkMetadata, column.Value())
		})
	})
	return f.withFooter(meta.Append(nil))
}

func (r *Reader) firstRegion(kind regionKind) *region {
	return &r.regions[slices.IndexFunc(r.regions, func(g region) bool { return g.kind == kind })]
}

// firstChunkPages returns the page bounds of a file's first chunk.
func firstChunkPages(stored []byte) []int64 {
	r := must(open(stored, testOptions))
	g := r.firstRegion(regionChunk)
	return must(r.findPages(g, g.end-1)).bounds
}

type readerAtFunc func([]byte, int64) (int, error)

func (f readerAtFunc) ReadAt(p []byte, off int64) (int, error) { return f(p, off) }

// spy records the ranges that are read from it, and fails while err is set.
type spy struct {
	io.ReaderAt
	reads [][2]int64
	err   error
}

func (s *spy) ReadAt(p []byte, off int64) (int, error) {
	if s.err != nil {
		return 0, s.err
	}
	s.reads = append(s.reads, [2]int64{off, off + int64(len(p))})
	return s.ReaderAt.ReadAt(p, off)
}

func (s *spy) take() [][2]int64 {
	reads := s.reads
	s.reads = nil
	return reads
}

func openSpied(stored []byte) (*Reader, *spy) {
	s := &spy{ReaderAt: bytes.NewReader(stored)}
	return must(NewReader(s, int64(len(stored)), testOptions)), s
}
