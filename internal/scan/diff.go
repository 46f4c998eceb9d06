package scan

import (
	"bytes"
	"context"
	"hash/maphash"
	"io"
	"iter"
	"slices"

	"icefs/internal/base/memory"
	"icefs/internal/format/column"
	"icefs/internal/table"
)

// A side is the rows of one snapshot that the other may lack.
type side struct {
	state
	change string
	tasks  []fileTask
	// rows is the most that the tasks can give.
	rows int64
}

// Diff writes a JSON line for each row that only one of two snapshots has, with the columns of to.
// It reads only the files whose live rows can differ. Each write to dst ends a line.
func Diff(ctx context.Context, dst io.Writer, t *table.Table, from, to table.Selection) error {
	snapshots := []table.Snapshot{from.Snapshot, to.Snapshot}
	if from.ID == to.ID {
		snapshots = snapshots[:1]
	}
	return withDoubts(ctx, t, writeDiff(ctx, dst, t, from, to), snapshots...)
}

func writeDiff(ctx context.Context, dst io.Writer, t *table.Table, from, to table.Selection) error {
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
	v, err := s.viewOf(lenient(schema, fromSchema), Query{})
	if err != nil {
		return err
	}
	before, after := &side{change: "delete"}, &side{change: "insert"}
	if before.state, err = s.stateOf(ctx, from.Snapshot); err != nil {
		return err
	}
	if after.state, err = s.stateOf(ctx, to.Snapshot); err != nil {
		return err
	}
	if before.isCut || after.isCut {
		return nil // the rows that one has lost would be shown as changes, and the doubt says why there are none
	}
	if err := s.planDiff(ctx, v, before, after); err != nil {
		return err
	}
	// Deletes come first, unless the inserts are too many to remember.
	const manyRows = 1 << 20
	if len(before.tasks) == 0 || after.rows > max(before.rows, manyRows) {
		return s.subtract(ctx, dst, after, before)
	}
	return s.subtract(ctx, dst, before, after)
}

// lenient returns a schema that can show the rows of another too: all its columns are optional, and as wide as the other's.
func lenient(t, other *column.Type) *column.Type {
	result := *t
	if other != nil && !other.Kind.IsNested() && promotes(t, other) {
		result = *other
	}
	result.Name, result.Required, result.Children = t.Name, false, slices.Clone(t.Children)
	for i, child := range result.Children {
		var counterpart *column.Type
		if other != nil {
			counterpart = descend(other, []int{child.ID})
		}
		result.Children[i] = lenient(child, counterpart)
	}
	return &result
}

// A manifestID is equal for two lists' entries that give the same files.
type manifestID struct {
	path     string
	sequence int64
}

func (m manifestFile) id() manifestID { return manifestID{m.stored.Path, m.SequenceNumber} }

// split returns the manifests of a that b has too, and the others.
func split(a, b []manifestFile) (shared, own []manifestFile) {
	unmatched := map[manifestID]int{}
	for _, m := range b {
		unmatched[m.id()]++
	}
	for _, m := range a {
		if unmatched[m.id()]--; unmatched[m.id()] >= 0 {
			shared = append(shared, m)
		} else {
			own = append(own, m)
		}
	}
	return shared, own
}

func (s *scanner) planDiff(ctx context.Context, v *view, before, after *side) error {
	shared, onlyBefore := split(before.manifests, after.manifests)
	_, onlyAfter := split(after.manifests, before.manifests)
	if !slices.ContainsFunc(slices.Concat(onlyBefore, onlyAfter), func(m manifestFile) bool { return m.Deletes }) {
		shared = nil
	}
	type fileID struct {
		location string
		sequence int64
	}
	var old []*dataFile
	unmatched := map[fileID]int{}
	err := s.eachLiveFile(ctx, onlyBefore, func(f *dataFile) error {
		old = append(old, f)
		unmatched[fileID{f.Location, f.sequence}]++
		return s.memory.Charge(f.cost())
	})
	if err != nil {
		return err
	}
	err = s.eachLiveFile(ctx, onlyAfter, func(f *dataFile) error {
		id := fileID{f.Location, f.sequence}
		if unmatched[id] == 0 {
			return s.addTask(after, v, f, nil)
		}
		unmatched[id]--
		return s.compareDeletes(v, f, before, after)
	})
	if err == nil {
		err = s.eachLiveFile(ctx, shared, func(f *dataFile) error { return s.compareDeletes(v, f, before, after) })
	}
	for _, f := range old {
		if id := (fileID{f.Location, f.sequence}); err == nil && unmatched[id] > 0 {
			unmatched[id]--
			err = s.addTask(before, v, f, nil)
		}
	}
	return err
}

func (s *scanner) eachLiveFile(ctx context.Context, manifests []manifestFile, use func(*dataFile) error) error {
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

func (s *scanner) addTask(to *side, v *view, f *dataFile, goneIn deleteIndexes) error {
	to.tasks, to.rows = append(to.tasks, s.liveRows(v, f, to.deletes, goneIn)), to.rows+max(f.rows(), 0)
	return s.memory.Charge(f.cost())
}

// compareDeletes takes a file that both snapshots have. Its rows can be missing from one that has a delete which the other lacks.
func (s *scanner) compareDeletes(v *view, f *dataFile, before, after *side) error {
	sides := [2]*side{before, after}
	var deletes [2]map[*deleteFile]bool
	for i, side := range sides {
		entries, err := s.deletesOf(side.deletes, f)
		if err != nil {
			return lossOf(f.Path, f.rows(), err)
		}
		deletes[i] = make(map[*deleteFile]bool, len(entries))
		for _, e := range entries {
			deletes[i][e.deleteFile] = true
		}
	}
	for i, side := range sides {
		for d := range deletes[1-i] {
			if !deletes[i][d] {
				if err := s.addTask(side, v, f, sides[1-i].deletes); err != nil {
					return err
				}
				break
			}
		}
	}
	return nil
}

// subtract writes the rows of first that second lacks, and then those of second that first lacks.
// It remembers only a 128-bit hash for each row of second, and so reads that side twice.
func (s *scanner) subtract(ctx context.Context, dst io.Writer, first, second *side) error {
	const hashCost = 64
	account := memory.Process().Open("the difference", "compare snapshots that are closer together")
	defer account.Close()
	seeds := [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}
	hash := func(row []byte) [2]uint64 {
		return [2]uint64{maphash.Bytes(seeds[0], row), maphash.Bytes(seeds[1], row)}
	}
	unmatched := map[[2]uint64]int{}
	take := func(row []byte) (found bool) {
		if len(unmatched) == 0 {
			return false
		}
		h := hash(row)
		count := unmatched[h]
		if count > 1 {
			unmatched[h]--
		} else {
			delete(unmatched, h)
		}
		return count > 0
	}
	var out []byte
	pass := func(of *side, isChange func(row []byte) bool) error {
		tasks := func(context.Context) iter.Seq[fileTask] { return slices.Values(of.tasks) }
		return s.run(ctx, tasks, func(lines []byte) error {
			known, prefix := len(unmatched), `{"change":"`+of.change+`","row":`
			out = out[:0]
			for row := range bytes.Lines(lines) {
				if isChange(row) {
					out = append(append(append(out, prefix...), row[:len(row)-1]...), "}\n"...)
				}
			}
			if _, err := dst.Write(out); err != nil {
				return err
			}
			return account.Charge(int64(max(len(unmatched)-known, 0)) * hashCost)
		})
	}
	err := pass(second, func(row []byte) bool {
		unmatched[hash(row)]++
		return false
	})
	if err == nil {
		err = pass(first, func(row []byte) bool { return !take(row) })
	}
	if err == nil && len(unmatched) > 0 {
		err = pass(second, take)
	}
	return err
}
