package datafile

import (
	"errors"

	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/format/parquet"
)

// metrics sum up a file or a row group.
type metrics struct {
	layout *Layout
	rows   int64
	// tallies are by field id. As in Java, columns in a list or a map have only a size.
	tallies map[int]*tally
	sizes   map[int]int64
}

func (l *Layout) newMetrics() *metrics {
	m := &metrics{layout: l, tallies: map[int]*tally{}, sizes: map[int]int64{}}
	m.addTallies(l.Row)
	return m
}

func (m *metrics) addTallies(parent *column.Type) {
	for _, t := range parent.Children {
		if t.Kind == column.Struct {
			m.addTallies(t)
		} else if !t.Kind.IsNested() && m.layout.modes[t.ID] != modeNone {
			m.tallies[t.ID] = &tally{of: t}
		}
	}
}

// addFooter takes the sizes from a footer that has the table's ids, and forgets the columns that the file lacks.
func (m *metrics) addFooter(footer *parquet.Footer) {
	stored := map[int]*tally{}
	for _, n := range footer.Nodes {
		id := int(n.IntOr(parquet.NodeFieldID, -1))
		if t := m.tallies[id]; t != nil {
			stored[id] = t
		}
		// A variant has several chunks, and Java gives it no size.
		if id < 0 || len(n.Children) > 0 || m.layout.modes[id] == modeNone {
			continue
		}
		for _, group := range footer.Groups {
			m.sizes[id] += group.Chunks[n.Leaf].Size
		}
	}
	m.rows = footer.Rows
	m.tallies = stored
}

// merge adds the metrics of another row group of the same file.
func (m *metrics) merge(other *metrics) {
	m.rows += other.rows
	for id, t := range other.tallies {
		m.tallies[id].merge(t)
	}
	for id, size := range other.sizes {
		m.sizes[id] += size
	}
}

func (m *metrics) describe(file *manifest.DataFile) {
	file.Records = m.rows
	file.Sizes = m.sizes
	file.Values, file.Nulls, file.NaNs = map[int]int64{}, map[int]int64{}, map[int]int64{}
	file.Lower, file.Upper = map[int][]byte{}, map[int][]byte{}
	for id, t := range m.tallies {
		file.Values[id] = m.rows
		file.Nulls[id] = m.rows - t.present // a null struct is a null in each of its fields, as in Parquet
		if t.of.Kind.InFloats() {
			file.NaNs[id] = t.nans
		}
		lower, upper := t.bounds(m.layout.modes[id])
		if lower != nil {
			file.Lower[id] = lower
		}
		if upper != nil {
			file.Upper[id] = upper
		}
	}
}

// A Measurer finds the partition and the metrics of a file that is written already.
type Measurer struct {
	metrics  *metrics
	splitter *splitter
}

// ErrPartitions says that rows cannot stay in one file.
var ErrPartitions = errors.New("the rows lie in more than one partition")

// NewMeasurer returns a Measurer for one file.
func (l *Layout) NewMeasurer() *Measurer { return &Measurer{l.newMetrics(), l.newSplitter()} }

// Add takes in a batch of the layout's Row. Its only error is ErrPartitions.
func (m *Measurer) Add(count int, root *column.Vector) error {
	m.addStructs(m.metrics.layout.Row, root, 0, count)
	return m.splitter.split(root, AllRows(count), func(partitionKey, []int32) error {
		if len(m.splitter.keys) > 1 {
			return ErrPartitions
		}
		return nil
	})
}

// addStructs passes over null structs, whose fields mean nothing.
func (m *Measurer) addStructs(t *column.Type, v *column.Vector, start, end int) {
	for start < end {
		stop := start
		for stop < end && !v.IsNull(stop) {
			stop++
		}
		if stop > start {
			m.addFields(t, v, start, stop)
		}
		start = stop + 1
	}
}

func (m *Measurer) addFields(t *column.Type, v *column.Vector, start, end int) {
	for i, field := range t.Children {
		if field.Kind == column.Struct {
			m.addStructs(field, v.Children[i], start, end)
		} else if counted := m.metrics.tallies[field.ID]; counted != nil {
			counted.add(v.Children[i], start, end)
		}
	}
}

// File takes the file's footer, with the table's field ids, once all its rows are added. Layout.Copy completes the result.
func (m *Measurer) File(footer *parquet.Footer) (file manifest.DataFile) {
	m.metrics.addFooter(footer)
	m.metrics.describe(&file)
	if len(m.splitter.keys) > 0 {
		file.Partition = m.splitter.keys[0].values()
	}
	return file
}
