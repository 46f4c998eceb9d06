package scan

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"icefs/internal/format/column"
	"icefs/internal/table/model"
)

// This file leaves out the hits that rows without a match account for. No erasure could remove those.

// A shortValue is a stored value of a column that may have been cut off.
type shortValue struct {
	column int
	value  string
}

func shortValueOf(h Hit) shortValue { return shortValue{h.found.Type.ID, string(h.found.Value.Bytes)} }

// dropOthersHits runs once all files have been searched. A hit about a file that has a match always stays.
func (f *finder) dropOthersHits(ctx context.Context) {
	shared := f.sharedStarts(ctx)
	for i, hits := range f.places {
		f.places[i] = f.withoutOthers(hits, shared)
	}
	hasHit := map[string]bool{}
	for _, hits := range f.places {
		for _, h := range hits {
			hasHit[h.Path] = true
		}
	}
	for i, hits := range f.places { // a list's ranges for two columns may come from two partitions
		f.places[i] = slices.DeleteFunc(hits, func(h Hit) bool { return h.found.IsJoint && f.wholeManifests[h.File] && !hasHit[h.File] })
	}
}

func (f *finder) withoutOthers(hits []Hit, shared map[shortValue]bool) []Hit {
	type site struct {
		kind       HitKind
		path, file string
	}
	isShared := func(h Hit) bool { return h.found.MayBeCut && shared[shortValueOf(h)] }
	unsupported := map[site]bool{}
	for _, h := range hits {
		if h.found.IsJoint && (isShared(h) || h.Kind == BoundHit && f.isClean(h.File)) { // two columns' bounds may be those of two rows
			unsupported[site{h.Kind, h.Path, h.File}] = true
		}
	}
	return slices.DeleteFunc(hits, func(h Hit) bool {
		return !f.withRows[h.File] && (isShared(h) || h.found.IsJoint && unsupported[site{h.Kind, h.Path, h.File}])
	})
}

// isClean reports whether a file was searched, and has no match.
func (f *finder) isClean(path string) bool {
	t := f.byPath[path]
	return t != nil && t.wasSearched && !f.withRows[path]
}

// sharedStarts returns the values that a row of a file without a match begins with.
func (f *finder) sharedStarts(ctx context.Context) map[shortValue]bool {
	type question struct {
		shortValue
		file string
	}
	shared, asked := map[shortValue]bool{}, map[question]bool{}
	for _, hits := range f.places {
		for _, h := range hits {
			if !h.found.MayBeCut || !f.isClean(h.File) {
				continue
			}
			q := question{shortValueOf(h), h.File}
			if !shared[q.shortValue] && !asked[q] {
				shared[q.shortValue] = f.hasRowBehind(ctx, h)
				asked[q] = true
			}
		}
	}
	return shared
}

// hasRowBehind reports whether a hit's file has a value from which the hit's was cut. After a failure, the hit stays.
func (f *finder) hasRowBehind(ctx context.Context, h Hit) bool {
	opened, err := f.open(ctx, f.byPath[h.File].entries[0].File)
	if err != nil {
		return false
	}
	defer opened.close()
	schema := opened.typeToFind(opened.root, model.RootID, true)
	if model.Descend(schema, h.found.Path) == nil {
		return false
	}
	want, stored := model.Narrow(schema, h.found.Path), h.found.Value.Bytes
	unraised := lowered(h.found.Type, stored)
	isBehind := func(value []byte) bool {
		return bytes.HasPrefix(value, stored) || h.Kind == BoundHit && unraised != nil && bytes.HasPrefix(value, unraised)
	}
	for g := range opened.groups(ctx) {
		err := g.read(want, func(root *column.Vector, _ batch) error {
			if hasBytes(root, isBehind) {
				return errEnough
			}
			return nil
		})
		if err != nil {
			return errors.Is(err, errEnough)
		}
	}
	return false
}

func hasBytes(v *column.Vector, is func([]byte) bool) bool {
	for i, value := range v.Bytes {
		if !v.IsNull(i) && is(value) {
			return true
		}
	}
	return slices.ContainsFunc(v.Children, func(child *column.Vector) bool { return hasBytes(child, is) })
}
