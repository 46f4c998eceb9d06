package datafile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/apache/iceberg-go"

	"icefs/internal/format/parquetrows"
	"icefs/internal/format/thrift"
)

// Field ids and constants from parquet.thrift.
const (
	fileSchema, fileRowGroups, fileProperties = 2, 4, 5

	nodeType, nodeLength, nodeRepetition, nodeName, nodeChildren      = 1, 2, 3, 4, 5
	nodeConverted, nodeScale, nodePrecision, nodeFieldID, nodeLogical = 6, 7, 8, 9, 10

	groupColumns, chunkMeta, metaCodec, metaStoredSize = 1, 3, 4, 7

	repeated    = 2
	codecBrotli = 4

	magic     = "PAR1"
	tailSize  = 8
	maxFooter = 256 << 20
)

var (
	errEncrypted = errors.New("it is encrypted: name a plain file, such as this one in a mount of its table")
	// ErrChanged says that a file is no longer the one that was checked.
	ErrChanged = errors.New("it changed while it was being read: try again once its writer has finished")
)

// A footer is a file's metadata, with the schema as a tree whose nodes can be edited.
type footer struct {
	thrift.Struct
	start int64
	nodes []*node // parents first, as they are stored
}

type node struct {
	thrift.Struct
	children []*node
	// size is what a leaf's chunks take in the file.
	size int64
}

func (n *node) name() string { return string(n.Get(nodeName).Bytes()) }

// intOr returns an integer field, or fallback if there is none.
func intOr(s thrift.Struct, id int16, fallback int64) int64 {
	if n, ok := s.Get(id).Int(); ok {
		return n
	}
	return fallback
}

// open reads a file's footer. parquetrows goes first, since it bounds the schema.
func open(src io.ReaderAt, size int64) (*parquetrows.File, *footer, error) {
	head := make([]byte, len(magic))
	if _, err := src.ReadAt(head, 0); err != nil && err != io.EOF {
		return nil, nil, err
	}
	switch string(head) {
	case "PARE", "AGS1":
		return nil, nil, errEncrypted
	case magic:
	default:
		return nil, nil, errors.New("it is not a Parquet file: convert it first")
	}
	rows, err := parquetrows.Open(src, size)
	if err != nil {
		return nil, nil, err
	}
	footer, err := readFooter(src, size)
	return rows, footer, err
}

func readFooter(src io.ReaderAt, size int64) (*footer, error) {
	tail := make([]byte, tailSize)
	if _, err := io.ReadFull(io.NewSectionReader(src, size-tailSize, tailSize), tail); err != nil {
		return nil, err
	}
	length := int64(binary.LittleEndian.Uint32(tail))
	if length > min(size-tailSize, maxFooter) {
		return nil, ErrChanged
	}
	f, encoded := &footer{start: size - tailSize - length}, make([]byte, length)
	_, err := io.ReadFull(io.NewSectionReader(src, f.start, length), encoded)
	if err != nil {
		return nil, err
	}
	if f.Struct, _, err = thrift.Parse(encoded); err != nil {
		return nil, ErrChanged
	}
	var parents, leaves []*node
	for i, item := range f.Get(fileSchema).Items() {
		n := &node{Struct: item.Struct()}
		if f.nodes = append(f.nodes, n); len(parents) > 0 {
			parent := parents[len(parents)-1]
			if parent.children = append(parent.children, n); int64(len(parent.children)) == intOr(parent.Struct, nodeChildren, 0) {
				parents = parents[:len(parents)-1]
			}
		} else if i > 0 {
			return nil, ErrChanged
		}
		if intOr(n.Struct, nodeChildren, 0) > 0 {
			parents = append(parents, n)
		} else {
			leaves = append(leaves, n)
		}
	}
	if len(leaves) == 0 {
		return nil, ErrChanged
	}
	f.eachChunk(func(leaf int, meta thrift.Struct) {
		if leaf < len(leaves) {
			leaves[leaf].size += intOr(meta, metaStoredSize, 0)
		}
	})
	return f, nil
}

func (f *footer) eachChunk(visit func(leaf int, meta thrift.Struct)) {
	for _, group := range f.Get(fileRowGroups).Items() {
		for leaf, chunk := range group.Struct().Get(groupColumns).Items() {
			visit(leaf, chunk.Struct().Get(chunkMeta).Struct())
		}
	}
}

func (f *footer) uses(codec int64) (found bool) {
	f.eachChunk(func(_ int, meta thrift.Struct) { found = found || intOr(meta, metaCodec, 0) == codec })
	return found
}

// stamped returns the end of the file: the footer with the columns' ids and no
// others, and without the copies of the schema that readers would prefer to it.
func (f *footer) stamped(root *column) []byte {
	for _, n := range f.nodes {
		n.Delete(nodeFieldID)
	}
	root.walk(func(c *column) {
		c.node.Set(nodeFieldID, thrift.Int(thrift.TypeI32, int64(c.ID)))
		if _, isText := c.Type.(iceberg.StringType); isText { // Java cannot filter on JSON or ENUM
			c.node.Set(nodeConverted, thrift.Int(thrift.TypeI32, convertedString))
			c.node.Set(nodeLogical, thrift.Struct{{ID: logicalString, Value: thrift.Struct{}.Value()}}.Value())
		}
	})
	var schema, properties []thrift.Value
	for _, n := range f.nodes {
		schema = append(schema, n.Value())
	}
	for _, pair := range f.Get(fileProperties).Items() {
		if !slices.Contains([]string{"ARROW:schema", "iceberg.schema"}, string(pair.Struct().Get(1).Bytes())) {
			properties = append(properties, pair)
		}
	}
	f.Set(fileSchema, thrift.List(thrift.TypeStruct, schema))
	if f.Delete(fileProperties); len(properties) > 0 {
		f.Set(fileProperties, thrift.List(thrift.TypeStruct, properties))
	}
	encoded := f.Append(nil)
	return append(binary.LittleEndian.AppendUint32(encoded, uint32(len(encoded))), magic...)
}

// A spliced file is another's pages with a new end.
type spliced struct {
	pages *io.SectionReader
	end   *bytes.Reader
}

func (s spliced) ReadAt(p []byte, off int64) (n int, err error) {
	if wanted := int(min(int64(len(p)), s.pages.Size()-off)); wanted > 0 {
		if n, err = s.pages.ReadAt(p[:wanted], off); n < wanted {
			if err == io.EOF {
				err = ErrChanged
			}
			return n, err
		}
	}
	if n == len(p) {
		return n, nil
	}
	more, err := s.end.ReadAt(p[n:], off+int64(n)-s.pages.Size())
	return n + more, err
}
