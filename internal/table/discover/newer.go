package discover

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/internal/table/tablemeta"
)

const headReaders = 8

// mayBeNewer returns those of files that are, or may be, newer than chosen, the likeliest first.
// Numbers decide where they can.
func mayBeNewer(ctx context.Context, s store.Store, files []listedFile, chosen listedFile) ([]string, error) {
	var newer, undecided []string
	for _, file := range files {
		switch sameCount := file.countsWith(chosen); {
		case file.name == chosen.name, sameCount && file.version < chosen.version:
		case sameCount && file.version > chosen.version:
			newer = append(newer, file.name)
		default:
			undecided = append(undecided, file.name)
		}
	}
	if len(undecided) == 0 {
		return newer, nil
	}
	meta, err := tablemeta.Load(ctx, s, chosen.name)
	if err != nil {
		return nil, ignoreDamage(err) // whoever opens it reports that
	}
	logged := loggedNames(meta)
	undecided = slices.DeleteFunc(undecided, func(name string) bool { return logged[path.Base(name)] })
	undecided, times, err := byTime(ctx, s, undecided)
	for i, name := range undecided {
		// The newest is read whole even if it seems older, because writers' clocks differ.
		if at := times[name]; at > meta.LastUpdatedMS || at == 0 {
			newer = append(newer, name)
		} else if at == meta.LastUpdatedMS || i == 0 {
			other, err := tablemeta.Load(ctx, s, name)
			if ignoreDamage(err) != nil {
				return nil, err
			}
			if err == nil && (loggedNames(other)[path.Base(chosen.name)] ||
				at == meta.LastUpdatedMS && !bytes.Equal(other.Raw, meta.Raw) && !follows(meta, other, name)) {
				newer = append(newer, name)
			}
		}
	}
	return newer, err
}

func ignoreDamage(err error) error {
	if absent(err) || !fault.Transient(err) {
		return nil
	}
	return err
}

// byTime sorts names by last-updated-ms, newest first, and drops those that have gone.
// A file that does not tell has the time 0.
func byTime(ctx context.Context, s store.Store, names []string) (sorted []string, times map[string]int64, err error) {
	times = map[string]int64{}
	read := func(name string) (tablemeta.Head, error) { return tablemeta.ReadHead(ctx, s, name) }
	err = task.Ordered(slices.Values(names), headReaders, read, func(name string, h tablemeta.Head, err error) error {
		if fault.Of(err) != fault.Missing {
			sorted = append(sorted, name)
			times[name] = h.UpdatedMS
		}
		return ctx.Err()
	})
	slices.SortStableFunc(sorted, func(a, b string) int { return cmp.Compare(times[b], times[a]) })
	return sorted, times, err
}

func loggedNames(m *tablemeta.Metadata) map[string]bool {
	names := map[string]bool{}
	for _, location := range m.MetadataLog {
		names[path.Base(store.Recorded(location))] = true
	}
	return names
}

// follows reports whether m was surely built on earlier, whose file has that name.
// Not every writer keeps a metadata log, so m may instead show it by its snapshots.
func follows(m, earlier *tablemeta.Metadata, name string) bool {
	if !strings.EqualFold(m.UUID, earlier.UUID) {
		return false
	}
	if loggedNames(m)[path.Base(name)] {
		return true
	}
	kept := map[int64]bool{}
	for _, snapshot := range m.Snapshots {
		kept[snapshot.ID] = true
	}
	return (m.LastUpdatedMS > earlier.LastUpdatedMS || len(m.Snapshots) > len(earlier.Snapshots)) &&
		!slices.ContainsFunc(earlier.Snapshots, func(s tablemeta.Snapshot) bool { return !kept[s.ID] })
}

// lastByContent picks among files that numbers do not order. The last written must
// follow the one before it: if not, one of the two is a failed commit or another table's.
func lastByContent(ctx context.Context, s store.Store, names []string) (string, error) {
	names, _, err := byTime(ctx, s, names)
	if err != nil {
		return "", err
	}
	var last *tablemeta.Metadata
	var lastName string
	for _, name := range names {
		meta, err := tablemeta.Load(ctx, s, name)
		switch {
		case last == nil && err != nil:
			return name, ignoreDamage(err)
		case last == nil:
			last, lastName = meta, name
		case ignoreDamage(err) != nil:
			return "", err
		case err != nil, bytes.Equal(meta.Raw, last.Raw):
		case follows(last, meta, name):
			return lastName, nil
		case follows(meta, last, lastName):
			return name, nil
		default:
			return "", fmt.Errorf("%s: neither of %s follows from the other, and only a catalog knows which was committed: name one of them as the table",
				s.URI(""), quoteSome([]string{lastName, name}))
		}
	}
	if last == nil {
		return "", noTable(s)
	}
	return lastName, nil
}

// SoundBefore returns the newest metadata file before a damaged one that can be read, or "".
func SoundBefore(ctx context.Context, s store.Store, damaged string) string {
	const maxTries = 20
	dir, _ := store.Split(damaged)
	own := describeName(damaged)
	files, err := listFiles(ctx, s, dir)
	if err != nil && own.numbered && !own.catalogStyle { // such names can be guessed
		guessed, _ := hinter{s: s}.existing(ctx, withSuffixes(fmt.Sprint("v", own.version-1)), false)
		for _, name := range guessed {
			files = append(files, describeName(name))
		}
	}
	var names []string
	for _, file := range files {
		if file.name != damaged && (!own.numbered || file.numbered && file.version < own.version) {
			names = append(names, file.name)
		}
	}
	if !own.numbered {
		names, _, _ = byTime(ctx, s, names)
	}
	for _, name := range names[:min(len(names), maxTries)] {
		if _, err := tablemeta.Load(ctx, s, name); err == nil {
			return name
		}
	}
	return ""
}
