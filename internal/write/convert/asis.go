package convert

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"slices"

	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/format/parquet"
	"icefs/internal/write/datafile"
)

// An AsIs is a file that engines read rightly without conversion, once its footer has the table's field ids.
type AsIs struct {
	// File has its partition and metrics.
	File manifest.DataFile
	// footerSum stands in for the footer, since those of many files would fill the memory.
	footerSum [sha256.Size]byte
}

// Check reads all the rows of a file that may keep its pages. It returns nil if the file has to be converted,
// which is also how a value that does not fit gets its message.
func (b *Binding) Check() (*AsIs, error) {
	row, columns := b.unconverted()
	if row == nil {
		return nil, nil
	}
	measurer := b.layout.NewMeasurer()
	for group := range b.File.Groups() {
		problems, err := b.read(row, group, measurer.Add)
		if problems != nil || errors.Is(err, datafile.ErrPartitions) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	footerSum := sha256.Sum256(stamped(b.File.Footer, columns))
	return &AsIs{measurer.File(b.File.Footer), footerSum}, nil
}

// Stamp returns the file that was checked, opened anew as src and bound anew as b, with the table's field ids.
func (b *Binding) Stamp(checked *AsIs, src io.ReaderAt) (*io.SectionReader, error) {
	row, columns := b.unconverted()
	end := stamped(b.File.Footer, columns)
	if row == nil || sha256.Sum256(end) != checked.footerSum {
		return nil, ErrChanged
	}
	pages := io.NewSectionReader(src, 0, b.File.Footer.Start)
	return io.NewSectionReader(spliced{pages, bytes.NewReader(end)}, 0, pages.Size()+int64(len(end))), nil
}

// unconverted returns links that only check the rows, and the table's column for each of the file's nodes.
// row is nil if the file's form calls for a conversion.
func (b *Binding) unconverted() (row *link, columns map[*parquet.Node]*column.Type) {
	needsAddOn := func(chunk parquet.Chunk) bool { // in Java. Old writers' LZ4 also lacks the frames that it expects
		return chunk.Codec == parquet.Brotli && b.layout.Codec() != "brotli" || chunk.Codec == parquet.HadoopLZ4
	}
	footer := b.File.Footer
	if b.addsValues || slices.ContainsFunc(footer.Groups, func(g parquet.RowGroup) bool { return slices.ContainsFunc(g.Chunks, needsAddOn) }) {
		return nil, nil
	}
	columns = map[*parquet.Node]*column.Type{}
	return withStoredChildren(*b.root, footer.Nodes[0].Children, columns), columns
}

// withStoredChildren returns nil unless each node can stand for one of a link's children as it is.
func withStoredChildren(l link, nodes []*parquet.Node, columns map[*parquet.Node]*column.Type) *link {
	l.children = slices.Clone(l.children)
	used := 0
	for i, child := range l.children {
		if child.supply != nil {
			continue
		}
		n := nodes[child.from.Position]
		if name := n.Name(); l.to.Kind == column.Struct && name != child.to.Name && name != escapedName(child.to.Name) {
			return nil
		}
		l.children[i] = asStored(*child, n, columns)
		if l.children[i] == nil {
			return nil
		}
		used++
	}
	if used < len(nodes) {
		return nil
	}
	return &l
}

func asStored(l link, n *parquet.Node, columns map[*parquet.Node]*column.Type) *link {
	id := n.IntOr(parquet.NodeFieldID, -1)
	if id >= 0 && id != int64(l.to.ID) || n.Int(parquet.NodeRepetition) == parquet.Repeated || !hasUsualForm(n, l.from) {
		return nil
	}
	columns[n] = l.to
	switch kind := l.to.Kind; {
	case kind.IsNested() && kind != l.from.Kind, !kind.IsNested() && !l.keepsValues:
		return nil
	case kind == column.Struct:
		return withStoredChildren(l, n.Children, columns)
	case kind.IsNested():
		return withStoredChildren(l, n.Children[0].Children, columns)
	case l.from.Precision < l.to.Precision: // readers go by the file's own
		l.rule = digitsRule(l.from.Precision).then(l.rule)
	}
	return &l
}

// hasSameValues reports whether engines read one primitive type as another. Other
// units of time do not qualify: Java compares their statistics without converting them.
func hasSameValues(from, to *column.Type) bool {
	fromShape, _ := from.Shape()
	toShape, _ := to.Shape()
	isWidened := from.Kind == column.Int && to.Kind == column.Long || from.Kind == column.Float && to.Kind == column.Double
	return isWidened || from.Kind == to.Kind && to.Kind != column.Null && isMoment(from) == isMoment(to) && fromShape == toShape &&
		from.Size == to.Size && from.Unit == to.Unit && from.Zoned == to.Zoned && from.Scale == to.Scale && from.Precision <= to.Precision
}

// hasUsualForm reports whether a node stores its type as Iceberg's writers do, and not in some form that only icefs's reader evens out.
func hasUsualForm(n *parquet.Node, t *column.Type) bool {
	const maxDecimalSize = 16
	physical := n.IntOr(parquet.NodeType, -1)
	converted := n.IntOr(parquet.NodeConverted, -1)
	annotation, _ := n.Annotation()
	isBare := annotation == 0 && converted < 0
	switch t.Kind {
	case column.Int:
		return isBare || annotation == parquet.LogicalInteger
	case column.Long: // Java takes an unsigned int for signed, or refuses it
		return physical == parquet.Int64 && (isBare || annotation == parquet.LogicalInteger)
	case column.Time:
		return physical == parquet.Int64
	case column.Decimal: // Spark's default reader refuses the others
		return annotation == parquet.LogicalDecimal && physical != parquet.Bytes && n.Int(parquet.NodeLength) <= maxDecimalSize
	case column.Binary:
		_, isShape := t.Shape()
		return isBare || isShape
	case column.Boolean, column.Float, column.Double, column.Struct:
		return isBare
	case column.List:
		name := n.Children[0].Name()
		isList := annotation == parquet.LogicalList || converted == parquet.ConvertedList
		return isList && len(n.Children[0].Children) == 1 && name != "array" && name != n.Name()+"_tuple"
	case column.Map:
		return (annotation == parquet.LogicalMap || converted == parquet.ConvertedMap) && t.Children[0].Required
	}
	return true
}
