package scan

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"icefs/internal/format/column"
	"icefs/metaindex"
)

func TestDeletesThatJavaRefuses(t *testing.T) {
	byText := &spec{ID: 1, Fields: []*partitionField{{result: &column.Type{Kind: column.String}}}}
	in := func(value string) partition { return partition{spec: byText, values: [][]byte{[]byte(value)}} }
	of := func(kind metaindex.Kind, sequence int64, p partition) *deleteEntry {
		return &deleteEntry{deleteFile: &deleteFile{dataFile: &dataFile{File: metaindex.File{Kind: kind}, partition: p}}, sequence: sequence}
	}
	const vector, positions = metaindex.DeletionVector, metaindex.PositionDeletes
	data := &dataFile{partition: in("a"), sequence: 5}
	for want, deletes := range map[string][]*deleteEntry{
		"2 deletion vectors": {of(vector, 6, in("a")), of(vector, 7, in("a"))},
		"above the vector's": {of(vector, 4, in("a"))},
		"another partition":  {of(positions, 5, in("b"))},
		"under spec 0":       {of(vector, 6, partition{spec: &spec{}})},
	} {
		_, why := contradictionOf(deletes, data)
		assert.Contains(t, why, want)
	}
	for name, deletes := range map[string][]*deleteEntry{
		"an older position delete does not apply": {of(positions, 4, in("b"))},
		"a vector replaces position deletes":      {of(positions, 6, in("b")), of(vector, 5, in("a"))},
	} {
		culprit, _ := contradictionOf(deletes, data)
		assert.Nil(t, culprit, name)
	}
}
