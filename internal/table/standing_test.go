package table

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStandings(t *testing.T) {
	for name, c := range map[string]struct {
		// snapshots are "ID" or "ID<PARENT", and end in w for a wap.id. An id is also a time. The log's last entry is current.
		snapshots, log, tag string
		want                map[int64]Standing
	}{
		"a straight line":         {"1 2<1 3<2", "1 2 3", "1", map[int64]Standing{}},
		"a rollback":              {"1 2<1 3<2 4<1", "1 2 3 1 4", "3", map[int64]Standing{2: RolledBack, 3: RolledBack}},
		"an undone fast-forward":  {"1 2<1 3<2", "1 3 1", "1", map[int64]Standing{2: RolledBack, 3: RolledBack}},
		"a rollback rolled back":  {"1 2<1", "1 2 1 2", "1", map[int64]Standing{}},
		"staged beside a branch":  {"1 2<1 3<1 4<3", "1", "4", map[int64]Standing{2: Staged}},
		"a fork that has expired": {"2<1 3<1", "2 3", "3", map[int64]Standing{2: RolledBack}},
		"a gap":                   {"1 3<2", "1 3", "1", map[int64]Standing{}},
		"a replaced table":        {"1 2<1 3", "1 2 3", "3", map[int64]Standing{}},
		"a log cut short":         {"1 2<1 3<1w 4<1", "4", "4", map[int64]Standing{3: Staged}},
		"a circle":                {"1<2 2<1 3<2", "1", "1", map[int64]Standing{3: Staged}},
	} {
		var snapshots, log []string
		for spelt := range strings.FieldsSeq(c.snapshots) {
			spelt, audited := strings.CutSuffix(spelt, "w")
			id, parent, hasParent := strings.Cut(spelt, "<")
			members := fmt.Sprintf(`"snapshot-id":%s,"timestamp-ms":%[1]s`, id)
			if hasParent {
				members += `,"parent-snapshot-id":` + parent
			}
			if audited {
				members += `,"summary":{"wap.id":"audit"}`
			}
			snapshots = append(snapshots, "{"+members+"}")
		}
		for id := range strings.FieldsSeq(c.log) {
			log = append(log, fmt.Sprintf(`{"snapshot-id":%s,"timestamp-ms":%[1]s}`, id))
		}
		table, err := openMetadata(t, Options{}, fmt.Sprintf(`"current-snapshot-id":%s,"snapshots":[%s],"snapshot-log":[%s],"refs":{"tag":{"snapshot-id":%s}}`,
			c.log[len(c.log)-1:], strings.Join(snapshots, ","), strings.Join(log, ","), c.tag))
		require.NoError(t, err)
		assert.Equal(t, c.want, table.history.Standings(), name)
	}
}
