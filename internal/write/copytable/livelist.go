package copytable

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"icefs/internal/format/manifest"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/datafile"
	"icefs/internal/write/rewrite"
)

// filesPerManifest bounds the statistics that are held in memory.
const filesPerManifest = 4096

// A liveList writes the manifests and the list of a live copy. It carries over no header, summary or DELETED entry.
type liveList struct {
	*liveCopier
	snapshot table.Snapshot
	specs    []*model.Spec

	// waiting has an item for each spec.
	waiting              []commit.Added
	listed               []manifest.File
	files, records, size int64
}

func (l *liveList) write(ctx context.Context, written []commit.Added) (live rewrite.Live, err error) {
	if err := l.addCopies(ctx); err != nil {
		return live, err
	}
	for _, added := range written {
		for _, file := range added.Files {
			if err := l.add(ctx, added.Layout, file); err != nil {
				return live, err
			}
		}
	}
	for i := range l.waiting {
		if err := l.flush(ctx, &l.waiting[i]); err != nil {
			return live, err
		}
	}
	live = rewrite.Live{Location: l.Location, Schema: l.rows.Schema, Specs: l.specs, Summary: l.summary()}
	version := rewrite.LiveVersion(l.source.Meta())
	header := manifest.Header("snapshot-id", l.snapshot.ID, "parent-snapshot-id", "null", "sequence-number", l.snapshot.SequenceNumber, "format-version", version)
	if version > 2 {
		live.FirstRowID = l.nextRowID()
		live.AddedRows = manifest.AssignRowIDs(l.listed, live.FirstRowID)
		header = append(header, manifest.Header("first-row-id", live.FirstRowID)...)
	}
	name := fmt.Sprintf("metadata/snap-%d-1-%s.avro", l.snapshot.ID, l.id)
	live.List, _, err = l.create(ctx, name, func(dst io.Writer) error { return manifest.WriteList(dst, header, l.listed) })
	return live, err
}

// nextRowID returns the first id that no row has had. Some writers record none in metadata.json.
func (l *liveList) nextRowID() int64 {
	counters, _ := update.CountersOf(l.source.Meta())
	next := counters.NextRowID
	for _, file := range l.rows.Files {
		next = max(next, file.FirstRowID+max(file.Rows(), 0))
	}
	return next
}

func (l *liveList) addCopies(ctx context.Context) error {
	isShown := func(id int) bool {
		return l.rows.Schema.Type(id) != nil || id == manifest.RowIDColumn || id == manifest.LastUpdatedColumn
	}
	for _, m := range l.rows.Manifests {
		if m.Deletes {
			continue
		}
		var cannotWrite error // which is not the manifest's fault
		err := l.rows.Each(ctx, m, func(e *manifest.Entry, old *entries.File) error {
			stored, isCopied := l.copied[old.Path]
			if !isCopied {
				return nil
			}
			file := e.DataFile(isShown)
			file.Location, file.Size = store.Join(l.Location, rewrite.Name(old.File)), stored.Size
			var layout *datafile.Layout
			layout, file.Partition = l.rows.Place(old.Partition)
			cannotWrite = l.add(ctx, layout, file)
			return cannotWrite
		})
		if err != nil {
			return cmp.Or(cannotWrite, err)
		}
	}
	return nil
}

func (l *liveList) add(ctx context.Context, layout *datafile.Layout, file manifest.DataFile) error {
	at := slices.IndexFunc(l.waiting, func(a commit.Added) bool { return a.Layout == layout })
	if at < 0 {
		at = len(l.waiting)
		l.waiting = append(l.waiting, commit.Added{Layout: layout})
	}
	l.waiting[at].Files = append(l.waiting[at].Files, file)
	l.files++
	l.records += file.Records
	l.size += file.Size
	if len(l.waiting[at].Files) < filesPerManifest {
		return nil
	}
	return l.flush(ctx, &l.waiting[at])
}

func (l *liveList) flush(ctx context.Context, added *commit.Added) error {
	if len(added.Files) == 0 {
		return nil
	}
	var listed manifest.File
	location, size, err := l.create(ctx, fmt.Sprintf("metadata/%s-m%d.avro", l.id, len(l.listed)), func(dst io.Writer) (err error) {
		listed, err = added.Layout.WriteManifest(dst, rewrite.LiveVersion(l.source.Meta()), l.snapshot.ID, added.Files)
		return err
	})
	listed.Location, listed.Length = []byte(location), size
	listed.SequenceNumber, listed.MinSequenceNumber = l.snapshot.SequenceNumber, l.snapshot.SequenceNumber
	for _, file := range added.Files {
		if file.SequenceNumber != nil {
			listed.MinSequenceNumber = min(listed.MinSequenceNumber, *file.SequenceNumber)
		}
	}
	l.listed = append(l.listed, listed)
	if !slices.Contains(l.specs, added.Layout.Spec) {
		l.specs = append(l.specs, added.Layout.Spec)
	}
	added.Files = nil
	return err
}

// summary is that of a table's first append. The original's counts what is gone, and may have partition values.
func (l *liveList) summary() *tablemeta.Object {
	summary := new(tablemeta.Object)
	summary.Set("operation", "append")
	for _, prefix := range []string{"added-", "total-"} {
		summary.Set(prefix+"data-files", fmt.Sprint(l.files))
		summary.Set(prefix+"records", fmt.Sprint(l.records))
		summary.Set(prefix+"files-size", fmt.Sprint(l.size))
	}
	for _, name := range []string{"delete-files", "position-deletes", "equality-deletes"} {
		summary.Set("total-"+name, "0")
	}
	return summary
}
