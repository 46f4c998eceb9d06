package tablemeta

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMembersAndItemsSplitAsDecodingDoes(t *testing.T) {
	for _, raw := range []string{
		`{}`, " {\r\n} \n", `{"a":[],"b":[ ],"c":{ }}`, `{"a":1,"a":[2]}`,
		"\t{ \"a\\u0062\" :\r\n [ 1 , \"],\\\"\" ,\n{ \"b\" : [ null ] } , [ ] ] ,\n \"c\\\\\" : \"}\" , \"d\" : -1e3\n}\n",
	} {
		var want map[string]json.RawMessage
		require.NoError(t, json.Unmarshal([]byte(raw), &want))
		assert.Equal(t, want, (&Metadata{Raw: []byte(raw)}).Members())
		for _, member := range want {
			var items []json.RawMessage
			if json.Unmarshal(member, &items) != nil || len(items) == 0 {
				items = nil
			}
			assert.Equal(t, items, Items(member))
		}
	}
}
