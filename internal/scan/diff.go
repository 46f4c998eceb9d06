package scan

import (
	"cmp"
	"context"
	"hash/maphash"
	"iter"
	"slices"

	"icefs/internal/base/memory"
	"icefs/internal/format/column"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
)

// A side is the rows of one snapshot that the other may lack.
type side struct {
	state
	// isAfter is set for the snapshot whose own rows are inserts.
	isAfter bool
	files   []changedFile
	// rows is the most that the files can give.
	rows int64
}

// A changedFile is a file whose live rows a side may have alone. With gone, only those that these other deletes remove.
type changedFile struct {
	*entries.File
	gone *entries.DeleteIndex
}

// A Change is a row that only one of two snapshots has.
type Change struct {
	Inserted bool
	Line
}

// Verb returns "insert" or "delete".
func (c Change) Verb() string {
	if c.Inserted {
		return "insert"
	}
	return "delete"
}

// AppendJSON appends the change as a line.
func (c Change) AppendJSON(dst []byte) []byte {
	dst = append(dst, `{"change":"`...)
	dst = append(dst, c.Verb()...)
	dst = append(dst, `","row":`...)
	dst = append(dst, c.JSON...)
	return append(dst, "}\n"...)
}

// A Comparison says which snapshots Diff compares, and who gets the changes.
type Comparison struct {
	From, To table.Selection
	// Where has conditions on the columns of To, which a row must all meet.
	Where []string
	// Cells fills in those of each Line.
	Cells bool
	// OnChange gets each change, which is valid until it returns.
	OnChange func(Change) error
}

// Diff finds the rows that only one of two snapshots has, with the columns of To. It reads only the files whose live rows can differ.
func Diff(ctx context.Context, t *table.Table, c Comparison) error {
	snapshots := []table.Snapshot{c.From.Snapshot, c.To.Snapshot}
	if c.From.ID == c.To.ID {
		snapshots = snapshots[:1]
	}
	return withDoubts(ctx, t, diff(ctx, t, c), snapshots...)
}

func diff(ctx context.Context, t *table.Table, c Comparison) error {
	from, to := c.From, c.To
	s, err := newScanner(ctx, t, from.Snapshot, to.Snapshot)
	if err != nil {
		return err
	}
	defer s.close()
	fromSchema, _ := s.schemaOf(from) // it only widens types
	schema, err := s.schemaOf(to)
	if err != nil {
		return err
	}
	v, err := s.viewOf(lenient(schema.Row, cmp.Or(fromSchema, schema)), Query{Where: c.Where})
	if err != nil {
		return err
	}
	before, after := &side{}, &side{isAfter: true}
	before.state, err = s.stateOf(ctx, from.Snapshot)
	if err != nil {
		return err
	}
	after.state, err = s.stateOf(ctx, to.Snapshot)
	if err != nil {
		return err
	}
	if before.isCut || after.isCut {
		return nil // the rows that one has lost would be shown as changes, and the doubt says why there are none
	}
	if err := s.planDiff(ctx, before, after); err != nil {
		return err
	}
	// Deletes come first, unless the inserts are too many to remember.
	const manyRows = 1 << 20
	if len(before.files) == 0 || after.rows > max(before.rows, manyRows) {
		return s.subtract(ctx, v, c, after, before)
	}
	return s.subtract(ctx, v, c, before, after)
}

// lenient returns a type that can show the rows of another schema too: all its columns are optional, and as wide as the other's.
func lenient(t *column.Type, other *model.Schema) *column.Type {
	result := *t
	if wider := other.Type(t.ID); wider != nil && !wider.Kind.IsNested() && model.Promotes(t, wider) {
		result = *wider
	}
	result.Name, result.Required, result.Children = t.Name, false, nil
	for _, child := range t.Children {
		result.Children = append(result.Children, lenient(child, other))
	}
	return &result
}

// split returns the manifests of a that b has too, and the others.
func split(a, b []entries.Manifest) (shared, own []entries.Manifest) {
	unmatched := map[entries.ManifestID]int{}
	for _, m := range b {
		unmatched[m.ID()]++
	}
	for _, m := range a {
		unmatched[m.ID()]--
		if unmatched[m.ID()] >= 0 {
			shared = append(shared, m)
		} else {
			own = append(own, m)
		}
	}
	return shared, own
}

func (s *scanner) planDiff(ctx context.Context, before, after *side) error {
	shared, onlyBefore := split(before.manifests, after.manifests)
	_, onlyAfter := split(after.manifests, before.manifests)
	if !slices.ContainsFunc(slices.Concat(onlyBefore, onlyAfter), func(m entries.Manifest) bool { return m.Deletes }) {
		shared = nil
	}
	type fileID struct {
		location string
		sequence int64
	}
	var old []*entries.File
	unmatched := map[fileID]int{}
	err := s.eachLiveFile(ctx, onlyBefore, func(f *entries.File) error {
		old = append(old, f)
		unmatched[fileID{f.Location, f.Sequence}]++
		return s.reader.Memory.Charge(f.Cost())
	})
	if err != nil {
		return err
	}
	err = s.eachLiveFile(ctx, onlyAfter, func(f *entries.File) error {
		id := fileID{f.Location, f.Sequence}
		if unmatched[id] == 0 {
			return s.addFile(after, f, nil)
		}
		unmatched[id]--
		return s.compareDeletes(f, before, after)
	})
	if err == nil {
		err = s.eachLiveFile(ctx, shared, func(f *entries.File) error { return s.compareDeletes(f, before, after) })
	}
	for _, f := range old {
		if id := (fileID{f.Location, f.Sequence}); err == nil && unmatched[id] > 0 {
			unmatched[id]--
			err = s.addFile(before, f, nil)
		}
	}
	return err
}

func (s *scanner) eachLiveFile(ctx context.Context, manifests []entries.Manifest, use func(*entries.File) error) error {
	for f, err := range s.liveFiles(ctx, manifests) {
		if err == nil {
			err = use(f)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *scanner) addFile(to *side, f *entries.File, gone *entries.DeleteIndex) error {
	to.files = append(to.files, changedFile{f, gone})
	to.rows += max(f.Rows(), 0)
	return s.reader.Memory.Charge(f.Cost())
}

// compareDeletes takes a file that both snapshots have. Its rows can be missing from one that has a delete which the other lacks.
func (s *scanner) compareDeletes(f *entries.File, before, after *side) error {
	sides := [2]*side{before, after}
	var deletes [2]map[*entries.DeleteSet]bool
	for i, side := range sides {
		applying, err := s.reader.DeletesOf(f, side.deletes)
		if err != nil {
			return entries.LossOf(f.Path, f.Rows(), err)
		}
		deletes[i] = make(map[*entries.DeleteSet]bool, len(applying))
		for _, e := range applying {
			deletes[i][e.DeleteSet] = true
		}
	}
	for i, side := range sides {
		for d := range deletes[1-i] {
			if !deletes[i][d] {
				if err := s.addFile(side, f, sides[1-i].deletes); err != nil {
					return err
				}
				break
			}
		}
	}
	return nil
}

// subtract reports the rows of first that second lacks, and then those of second that first lacks.
// It remembers only a 128-bit hash for each row of second, and so reads that side twice.
func (s *scanner) subtract(ctx context.Context, v *view, c Comparison, first, second *side) error {
	unmatched := newRowCounts()
	defer unmatched.memory.Close()
	pass := func(of *side, cells bool, use func(Line) error) error {
		write := writerTo(lineSink(v.shown, cells, use))
		return s.run(ctx, func(context.Context) iter.Seq[fileTask] {
			return func(yield func(fileTask) bool) {
				for _, f := range of.files {
					if !yield(s.liveRows(v, f.File, of.deletes, f.gone, write)) {
						return
					}
				}
			}
		})
	}
	if err := pass(second, false, unmatched.add); err != nil {
		return err
	}
	err := pass(first, c.Cells, func(row Line) error {
		if unmatched.take(row) {
			return nil
		}
		return c.OnChange(Change{first.isAfter, row})
	})
	if err != nil || len(unmatched.counts) == 0 {
		return err
	}
	return pass(second, c.Cells, func(row Line) error {
		if !unmatched.take(row) {
			return nil
		}
		return c.OnChange(Change{second.isAfter, row})
	})
}

// rowCounts is a multiset of rows, by their hashes.
type rowCounts struct {
	seeds  [2]maphash.Seed
	counts map[[2]uint64]int
	memory *memory.Account
	// charged is how many hashes memory has been charged for.
	charged int
}

func newRowCounts() *rowCounts {
	return &rowCounts{
		seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, counts: map[[2]uint64]int{},
		memory: memory.Process().Open("the difference", "compare snapshots that are closer together"),
	}
}

func (c *rowCounts) hash(row Line) [2]uint64 {
	return [2]uint64{maphash.Bytes(c.seeds[0], row.JSON), maphash.Bytes(c.seeds[1], row.JSON)}
}

func (c *rowCounts) add(row Line) error {
	const hashCost, step = 64, 1024 // the budget takes a lock
	c.counts[c.hash(row)]++
	if len(c.counts) < c.charged+step {
		return nil
	}
	c.charged += step
	return c.memory.Charge(step * hashCost)
}

func (c *rowCounts) take(row Line) (found bool) {
	if len(c.counts) == 0 {
		return false
	}
	h := c.hash(row)
	count := c.counts[h]
	if count > 1 {
		c.counts[h]--
	} else {
		delete(c.counts, h)
	}
	return count > 0
}
