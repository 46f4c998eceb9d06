package adopt_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/catalog"
	"icefs/internal/write/commit/update"
)

// However an engine edits the entries, its commit is refused, or leaves a sound table in which no deleted row is back.
// Each edit is three bytes: which entry, what to do, and a number.
func FuzzEditedEntries(f *testing.F) {
	f.Add([]byte{0, 0, 0, 5, 2, 0})
	f.Add([]byte{1, 3, 7, 2, 7, 1})
	numbers := []string{"status", "sequence_number", "file_sequence_number", "snapshot_id", "record_count", "first_row_id", "content_offset", "content_size_in_bytes", "content"}
	f.Fuzz(func(t *testing.T, edits []byte) {
		table := newFixture(t, "deletes")
		before := table.rows(main)
		e := table.engine()
		all := e.live(func(*shownEntry) bool { return true })
		data, vectors := e.live(isData), e.live(isVector)
		targets := map[*shownEntry]*shownEntry{}
		for _, vector := range vectors {
			targets[vector] = e.targetOf(vector)
		}
		for edit := range slices.Chunk(edits[:len(edits)/3*3], 3) {
			entry, number := all[int(edit[0])%len(all)], int(edit[2])
			switch action := int(edit[1]) % (5 + len(numbers)); action {
			case 0:
				entry.drop()
			case 1:
				e.add(entry, all[number%len(all)].location)
			case 2:
				e.addRows(data[number%len(data)])
			case 3:
				vector := vectors[int(edit[0])%len(vectors)]
				e.addVector(vector, targets[vector], append(e.positionsOf(vector), uint64(number))...)
				vector.drop()
			case 4:
				entry.setText("referenced_data_file", all[number%len(all)].location)
			default:
				entry.set(numbers[action-5], int64(int8(number)))
			}
		}
		err := e.commit()
		if errors.Is(err, update.ErrInvalid) || errors.Is(err, catalog.ErrConflict) {
			return
		}
		require.NoError(t, err)
		table.requireSound()
		isOld, wasLive := map[string]bool{}, map[row]bool{}
		for _, r := range before {
			isOld[r.File], wasLive[r] = true, true
		}
		for _, r := range table.rows(main) {
			require.True(t, wasLive[r] || !isOld[r.File], r)
		}
	})
}
