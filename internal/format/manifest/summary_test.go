package manifest

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/format/column"
)

func TestUUIDsHaveSummariesOnlyWhereEnginesAgree(t *testing.T) {
	uuid := func(b byte) []byte { return bytes.Repeat([]byte{b}, 16) }
	summariesOf := func(values ...[]byte) []Summary {
		var files []DataFile
		for _, value := range values {
			files = append(files, DataFile{Location: "f", Partition: [][]byte{value}})
		}
		written, err := WriteAdded(io.Discard, nil, []PartitionField{{ID: 1000, Name: "u", Type: &column.Type{Kind: column.UUID}}}, 1, files)
		require.NoError(t, err)
		return written.Partitions
	}
	assert.Equal(t, []Summary{{ContainsNull: true, ContainsNaN: &no, Lower: uuid(0x90), Upper: uuid(0x91)}}, summariesOf(uuid(0x91), nil, uuid(0x90)))
	assert.Nil(t, summariesOf(uuid(0x10), uuid(0x90)))
}
