package snapshotlog

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRowsInASummary(t *testing.T) {
	for want, summary := range map[[3]int64]map[string]string{
		{5, 0, 0}:  {"added-records": "5"},
		{0, 2, 0}:  {"added-position-deletes": "5", "removed-position-deletes": "3"},
		{7, 7, 0}:  {"added-records": "7", "deleted-records": "10", "removed-position-deletes": "3"},
		{0, 0, 0}:  {"removed-position-deletes": "3", "added-records": "99999999999999999999"},
		{4, 0, 40}: {"added-records": "4", "added-equality-deletes": "40"},
	} {
		assert.Equal(t, Rows{&want[0], &want[1], &want[2]}, rowsIn(summary))
	}
	assert.Zero(t, rowsIn(map[string]string{"operation": "append"}))
}
