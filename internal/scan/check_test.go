package scan

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"icefs/internal/format/column"
	"icefs/internal/table/entries"
	"icefs/internal/table/model"
	"icefs/metaindex"
)

func TestDeletesThatJavaRefuses(t *testing.T) {
	byText := &model.Spec{ID: 1, Fields: []*model.PartitionField{{Result: &column.Type{Kind: column.String}}}}
	in := func(value string) model.Partition {
		return model.Partition{Spec: byText, Values: [][]byte{[]byte(value)}}
	}
	of := func(kind metaindex.Kind, sequence int64, p model.Partition) *entries.Delete {
		return &entries.Delete{File: &entries.File{File: metaindex.File{Kind: kind}, Partition: p, Sequence: sequence}}
	}
	const vector, positions = metaindex.DeletionVector, metaindex.PositionDeletes
	data := &entries.File{Partition: in("a"), Sequence: 5}
	for want, deletes := range map[string][]*entries.Delete{
		"2 deletion vectors": {of(vector, 6, in("a")), of(vector, 7, in("a"))},
		"above the vector's": {of(vector, 4, in("a"))},
		"another partition":  {of(positions, 5, in("b"))},
		"under spec 0":       {of(vector, 6, model.Partition{Spec: &model.Spec{}})},
	} {
		_, why := contradictionOf(deletes, data)
		assert.Contains(t, why, want)
	}
	for name, deletes := range map[string][]*entries.Delete{
		"an older position delete does not apply": {of(positions, 4, in("b"))},
		"a vector replaces position deletes":      {of(positions, 6, in("b")), of(vector, 5, in("a"))},
	} {
		culprit, _ := contradictionOf(deletes, data)
		assert.Nil(t, culprit, name)
	}
}
