package survey

import (
	"context"
	"fmt"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/store"
	"icefs/internal/table"
)

// IsPlaintext reports whether none of the table's files is encrypted, whatever
// its properties say. The index must be complete.
func IsPlaintext(t *table.Table) bool {
	marked := t.Meta().Encrypted()
	if marked && (len(t.Meta().Snapshots) == 0 || t.Options().Snapshot != "") {
		return false
	}
	for file := range t.Files().Index().Files("") {
		if file.Needed && (file.HasKey() || file.Err != nil && (marked || fault.Of(file.Err) == fault.NoKey)) {
			return false
		}
	}
	return true
}

// WarnOfOriginals tells when a copy of a table is not all that is read: a keyed
// file outside the table's folder is read where it is recorded. The index must be complete.
func WarnOfOriginals(ctx context.Context, t *table.Table) {
	if t.Meta().Location == "" || t.Files().CheckFolder() != nil || store.Absolute(t.Meta().Location) == store.Absolute(t.Files().Folder().URI("")) {
		return
	}
	count, common := 0, ""
	for file := range t.Files().Index().Files(store.ExternalDir + "/") {
		location := store.Canonical(file.Location)
		if _, _, mapped := store.Apply(t.Options().Mappings, location); mapped || !file.Needed {
			continue
		}
		if _, _, err := t.Files().Locate(ctx, file); err != nil {
			continue // it has a status that says so
		}
		count++
		if count == 1 {
			common, _ = store.Split(location)
		}
		for common != "" {
			if _, inside := store.Within(common, location); inside {
				break
			}
			common, _ = store.Split(common)
		}
	}
	if count > 0 {
		t.Log().Warn(fmt.Sprintf("%s is a copy, but the table keeps %s outside its folder, and icefs reads the originals under %s/: "+
			"to read copies of them, add --map %s", t.Files().Folder().URI(""), text.Count(count, "file"), common, text.Shell(common+"/=FOLDER")))
	}
}
