package filter

import (
	"bytes"
	"slices"
	"strings"

	"icefs/internal/format/column"
	"icefs/internal/scan/filter/syntax"
)

// A Stored is a value of a column that metadata holds, such as a bound. A variant's has a member for each JSON path.
type Stored struct {
	Value column.Value
	// Start is how the original began, if Value may have been cut off.
	Start []byte
}

// A Found is a stored value that gives away something of a match.
type Found struct {
	Leaf
	Value column.Value
	// Cut is set if it is only the start of what was sought.
	Cut bool
	// MayBeCut is set if it may be the start of a longer value, and IsJoint if it matches only together with another column's.
	MayBeCut, IsJoint bool
}

// A candidate is a stored value, with the comparisons that are true of it.
type candidate struct {
	Found
	passes map[*comparison]bool
}

// InPlace returns the distinct values that take part in a match, among those that one place holds.
// Each must meet what is asked of its own column, while other values there meet what is asked of theirs.
func (f *Filter) InPlace(valuesOf func(Leaf) []Stored) (found []Found) {
	var w work
	var candidates []*candidate
	comparisons := f.root.comparisons()
	for _, leaf := range f.leaves {
		for _, stored := range valuesOf(leaf) {
			if !stored.Value.Present {
				continue
			}
			if c := w.candidateOf(comparisons, leaf, stored); c != nil {
				candidates = append(candidates, c)
			}
		}
	}
	for before := -1; before != len(candidates); { // one that drops out may have been another's support
		before = len(candidates)
		supported := map[*comparison]bool{}
		for _, c := range candidates {
			for passed := range c.passes {
				supported[passed] = true
			}
		}
		candidates = slices.DeleteFunc(candidates, func(c *candidate) bool {
			_, takesPart := f.root.holdsWith(c, supported)
			return !takesPart
		})
	}
	for _, c := range candidates {
		isSame := func(known Found) bool {
			return known.Type == c.Type && column.Compare(c.Type.Kind, known.Value, c.Value) == 0
		}
		if !slices.ContainsFunc(found, isSame) {
			holdsAlone, _ := f.root.holdsWith(c, nil)
			c.IsJoint = !holdsAlone
			found = append(found, c.Found)
		}
	}
	return found
}

// candidateOf returns nil for a value of which no comparison is true.
func (w *work) candidateOf(comparisons []*comparison, leaf Leaf, stored Stored) (found *candidate) {
	vector := column.NewVector(leaf.Type)
	stored.Value.AppendTo(vector, leaf.Type)
	for _, c := range comparisons {
		for _, t := range c.byID[leaf.Type.ID] {
			if t.Type != leaf.Type || t.op == "" { // two columns' bounds say nothing of one row
				continue
			}
			inBound := *t
			if t.members != nil {
				inBound.members = []string{"$['" + strings.Join(t.members, "']['") + "']"}
			}
			var verdicts [1]verdict
			_ = w.judgeLeaves(&inBound, leaf.Type, vector, verdicts[:]) // a variant that cannot be read stays unknown
			isWhole := verdicts[0] == verdictOf(!c.negated)
			if !isWhole && (c.negated || !c.seeksWhatBeginsWith(t, stored.Start)) {
				continue
			}
			if found == nil {
				found = &candidate{Found{Leaf: leaf, Value: stored.Value, Cut: true, MayBeCut: stored.Start != nil}, map[*comparison]bool{}}
			}
			found.passes[c], found.Cut = true, found.Cut && !isWhole
		}
	}
	return found
}

func (c *comparison) seeksWhatBeginsWith(t *test, start []byte) bool {
	sought := c.sought
	switch kind := t.Type.Kind; {
	case sought == nil || len(start) == 0 || kind != column.String && kind != column.Binary:
		return false
	case kind == column.Binary && t.op == syntax.Equal:
		return slices.ContainsFunc(t.values, func(v column.Value) bool { return len(v.Bytes) > len(start) && bytes.HasPrefix(v.Bytes, start) })
	}
	sought.sortOnce.Do(func() {
		sought.sorted = append(slices.Clone(sought.fold.all(sought.needles())), t.prefix)
		slices.Sort(sought.sorted)
	})
	return anyGoesOnFrom(sought.sorted, string(sought.fold.apply(new([]byte), start)))
}

// needles returns texts of which a match holds one.
func (c *constants) needles() []string {
	if c.pattern != nil {
		return []string{c.pattern.longest}
	}
	return c.texts
}

// holdsWith judges a candidate's own column by the candidate, and the others by what is supported.
func (n *node) holdsWith(c *candidate, supported map[*comparison]bool) (holds, takesPart bool) {
	if n.comparison != nil {
		isOwn := slices.ContainsFunc(n.byID[c.Type.ID], func(t *test) bool { return t.Type == c.Type })
		return c.passes[n.comparison] || supported[n.comparison] && (!isOwn || len(n.tests) > 1), c.passes[n.comparison]
	}
	holds = !n.either
	for _, part := range n.parts {
		partHolds, partTakesPart := part.holdsWith(c, supported)
		if partHolds == n.either {
			holds = n.either
		}
		takesPart = takesPart || partTakesPart
	}
	return holds, holds && takesPart
}
