package discover

import (
	"context"
	"path"
	"slices"
	"strings"

	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/internal/table/tablemeta"
)

// NewerBelow returns those of a Choice's Below that were written after the chosen file, whose
// content is m. Versions start again when a table is created anew or set back in its catalog.
func NewerBelow(ctx context.Context, s store.Store, chosen string, m *tablemeta.Metadata, below []string) ([]string, error) {
	logged := loggedNames(m)
	versions := map[int]int{describeName(chosen).version: 1}
	var unlogged, telling []string
	for _, name := range below {
		versions[describeName(name).version]++
	}
	// A folder can hold thousands. Another line of commits shows where a version repeats, or at an end of a run of them.
	for _, name := range below {
		if logged[path.Base(name)] {
			continue
		}
		unlogged = append(unlogged, name)
		if v := describeName(name).version; versions[v] > 1 || versions[v-1] == 0 || versions[v+1] == 0 {
			telling = append(telling, name)
		}
	}
	var newer []string
	anotherTable := false
	judge := func(name string, h tablemeta.Head, err error) error {
		if err != nil {
			return ignoreDamage(err)
		}
		isForeign := h.UUID != "" && m.UUID != "" && !strings.EqualFold(h.UUID, m.UUID)
		isRepeat := versions[describeName(name).version] > 1
		if isForeign && h.UpdatedMS >= m.LastUpdatedMS || isRepeat && h.UpdatedMS > m.LastUpdatedMS {
			newer = append(newer, name)
		}
		anotherTable = anotherTable || isForeign
		return nil
	}
	read := func(name string) (tablemeta.Head, error) { return tablemeta.ReadHead(ctx, s, name) }
	err := task.Ordered(slices.Values(telling), headReaders, read, judge)
	if err != nil || !anotherTable || len(telling) == len(unlogged) {
		return newer, err
	}
	newer = nil
	err = task.Ordered(slices.Values(unlogged), headReaders, read, judge)
	return newer, err
}
