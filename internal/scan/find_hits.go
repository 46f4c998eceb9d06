package scan

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"

	"icefs/internal/format/column"
	"icefs/internal/format/spell"
	"icefs/internal/scan/filter"
	"icefs/metaindex"
)

// A HitKind says what sort of place holds a match.
type HitKind string

// The first three kinds have a Row, and the others a Column and a Value.
const (
	RowHit            HitKind = "row"
	EqualityDeleteHit HitKind = "equality-delete"
	PositionDeleteHit HitKind = "position-delete"
	BoundHit          HitKind = "bound"
	PartitionHit      HitKind = "partition"
	FolderHit         HitKind = "folder"
	SummaryHit        HitKind = "summary"
	SettingHit        HitKind = "setting"
	WrittenFileHit    HitKind = "written-file"
	StrayFileHit      HitKind = "stray-file"
)

// A Hit is a place where a table holds matching data.
type Hit struct {
	Kind HitKind
	// Path ends in a slash for a folder.
	Path string
	// Holder is what the table knows of that path.
	Holder *Holder

	// Row has all that is stored of a row. Pos is its position in the file, or -1 if damage hides that.
	Row json.RawMessage
	Pos int64
	// Fate is nil unless Kind is RowHit.
	Fate *Fate

	// File is the one that a bound or a partition value describes, if any.
	File, Column string
	Value        json.RawMessage
	// Cut is set if Value is only the start of a sought value, and so may be that of another too.
	Cut bool
	// Snapshot is the one whose summary has the value.
	Snapshot *int64

	// found is set for a value of a column.
	found filter.Found
}

// A Holder is a file or a folder with hits. Hits in a row share it.
type Holder struct {
	// File has the Kind metaindex.Other if nothing names it.
	metaindex.File
	// NeededBy has the retained snapshots that need it, and so must expire before it can be deleted.
	NeededBy []int64
	// Written is set if it was written through a mount.
	Written bool
	// Uncommitted is set if an engine wrote it through a mount's catalog, for a commit that has not come.
	Uncommitted bool
}

// findHolder makes f.holder that of a path.
func (f *finder) findHolder(ctx context.Context, path string) (err error) {
	if f.holder != nil && f.holder.Path == path {
		return nil
	}
	f.holder = &Holder{File: metaindex.File{Path: path}, Written: f.written[path], Uncommitted: f.uncommitted[path]}
	if strings.HasSuffix(path, "/") {
		return nil
	}
	f.holder.File, err = f.table.Files().Lookup(ctx, path)
	users := roaring.New()
	for _, versions := range f.usersOfMetadata[path] {
		users.Or(versions)
	}
	if t := f.byPath[path]; t != nil {
		for _, h := range t.holdings() {
			users.Or(h.versions)
		}
	}
	users.And(&f.retained)
	for number := range roaring.Values(users) {
		f.holder.NeededBy = append(f.holder.NeededBy, f.versions[number].ID)
	}
	return err
}

// A Fate is what became of a stored row. Rows share it.
type Fate struct {
	// AddedBy and DeletedBy are snapshots, or nil.
	AddedBy, DeletedBy *int64
	// LiveIn has the retained snapshots that show the row, and Refs the branches and tags.
	LiveIn []int64
	Refs   []string

	// members is all that as JSON, made once for all its rows.
	members []byte
}

// AppendJSON appends the hit as a line.
func (h Hit) AppendJSON(dst []byte) []byte {
	dst = spell.String(append(dst, `{"kind":`...), []byte(h.Kind))
	dst = spell.String(append(dst, `,"path":`...), []byte(h.Path))
	if h.Row == nil {
		if h.File != "" {
			dst = spell.String(append(dst, `,"file":`...), []byte(h.File))
		}
		if h.Snapshot != nil {
			dst = appendID(append(dst, `,"snapshot":`...), h.Snapshot)
		}
		if h.Column == "" { // text has no columns
			dst = append(dst, `,"column":null`...)
		} else {
			dst = spell.String(append(dst, `,"column":`...), []byte(h.Column))
		}
		dst = append(append(dst, `,"value":`...), h.Value...)
		if h.Cut {
			dst = append(dst, `,"cut":true`...)
		}
		return append(dst, "}\n"...)
	}
	if h.Pos < 0 {
		dst = append(dst, `,"pos":null`...)
	} else {
		dst = spell.Integer(append(dst, `,"pos":`...), h.Pos)
	}
	dst = append(append(dst, `,"row":`...), h.Row...)
	if h.Fate != nil {
		dst = append(dst, h.Fate.members...)
	}
	return append(dst, "}\n"...)
}

func (f *Fate) appendMembers(dst []byte) []byte {
	dst = appendID(append(dst, `,"added_by":`...), f.AddedBy)
	dst = appendID(append(dst, `,"deleted_by":`...), f.DeletedBy)
	dst = append(dst, `,"live_in":[`...)
	for _, id := range f.LiveIn {
		dst = append(appendID(dst, &id), ',')
	}
	dst = append(spell.End(dst, ']'), `,"refs":[`...)
	for _, name := range f.Refs {
		dst = append(spell.String(dst, []byte(name)), ',')
	}
	return spell.End(dst, ']')
}

// appendID makes a snapshot id a string, which jq does not round.
func appendID(dst []byte, id *int64) []byte {
	if id == nil {
		return append(dst, "null"...)
	}
	return fmt.Appendf(dst, `"%d"`, *id)
}

// hitCost is the memory that a Hit takes besides its text.
const hitCost = 260

func costOf(hits []Hit) (cost int) {
	for _, h := range hits {
		cost += hitCost + len(h.File) + len(h.Column) + len(h.Value)
	}
	return cost
}

func (f *finder) report(hits []Hit) error {
	for _, h := range hits {
		if err := f.onHit(h); err != nil {
			return err
		}
	}
	return nil
}

// rowHits is the Part that makes hits of rows.
type rowHits struct {
	kind      HitKind
	appendRow column.Appender
	fateOf    func(row uint) *Fate
	hits      []Hit
	text      []byte
}

func (p *rowHits) Full() bool { return len(p.text)+hitCost*len(p.hits) >= PartSize }

func (p *rowHits) Add(b Batch) (added int, err error) {
	for ; added < len(b.Rows) && !p.Full(); added++ {
		i := b.Rows[added]
		longer, err := p.appendRow(p.text, b.Root, i)
		if err != nil {
			return added, err
		}
		row := slices.Clip(longer[len(p.text):])
		p.text = longer
		p.hits = append(p.hits, Hit{Kind: p.kind, Path: b.File.Path, Row: row, Pos: b.Position(i), Fate: p.fateOf(b.start + uint(i))})
	}
	return added, nil
}
