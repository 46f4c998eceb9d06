package erase

import (
	"context"
	"slices"
	"strings"
	"time"

	"icefs/internal/table"
	"icefs/internal/table/inventory"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/sweep"
	"icefs/metaindex"
)

// markProperty has the time of the last erasure. While a metadata file with another is left, that erasure is unfinished.
// The search cannot tell: the files with a match are the first to go, and their keys the last.
const markProperty = "icefs.last-erasure"

func isDetached(metadataName string) bool {
	return strings.HasPrefix(metadataName, tablemeta.DetachedDir+"/")
}

// findEarlierMetadata notes the metadata files that lack e.mark. Registering a detached one would bring the rows back.
func (e *Erasure) findEarlierMetadata(ctx context.Context) (found bool, _ error) {
	err := e.table.History().OtherMetadata(ctx, func(name string, other *tablemeta.Metadata) bool {
		if other.Properties[markProperty] == e.mark {
			return true
		}
		found = true
		if isDetached(name) {
			e.detached = append(e.detached, name)
			e.leftovers = append(e.leftovers, metaindex.File{Path: name, Kind: metaindex.Metadata})
		}
		return true
	})
	return found, err
}

// findLeftovers notes what has a match, since the sweep finds only the files of committed snapshots by itself.
func (e *Erasure) findLeftovers(ctx context.Context) error {
	mayRetry := hasRecentAttempt(e.table)
	for _, p := range e.found.where(func(p *place) bool { return p.beyond == "" && len(p.NeededBy) == 0 && !p.isFolder() && !p.Uncommitted }) {
		if !mayRetry || !p.HasKey() {
			e.leftovers = append(e.leftovers, p.File)
		}
	}
	if !slices.ContainsFunc(e.found.where((*place).isFolder), func(p *place) bool { return p.beyond == "" }) {
		return nil
	}
	onFolder := func(folder string) {
		if e.found.inMatchingFolder(folder) {
			e.leftovers = append(e.leftovers, metaindex.File{Path: folder})
		}
	}
	_, err := inventory.EachListed(ctx, e.table, onFolder, func(r inventory.Record) error {
		switch {
		case r.Location != nil || e.found.places[r.Path] != nil || !e.found.inMatchingFolder(r.Path):
		case strings.HasSuffix(r.Path, ".crc") || r.ModTime != nil && time.Since(*r.ModTime) > sweep.OrphanAge:
			e.leftovers = append(e.leftovers, r.File)
		default:
			e.underWay = append(e.underWay, r.Path)
		}
		return nil
	})
	return err
}

func (p *place) isFolder() bool { return strings.HasSuffix(p.Path, "/") }

// hasRecentAttempt reports whether a writer may be about to commit its files again. They then stay, and only their keys go.
func hasRecentAttempt(t *table.Table) bool {
	uncommitted := t.History().Uncommitted()
	return slices.ContainsFunc(t.History().Snapshots(), func(s table.Snapshot) bool {
		return uncommitted[s.ID] && !isDetached(s.MetadataName) && time.Since(table.TimeOf(s.TimestampMS)) < sweep.RetryTime
	})
}
