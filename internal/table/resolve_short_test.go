package table

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// In threeInASecond, 12 has expired, 7100 became current only later, and 900 never was.
const threeInASecond = `"current-snapshot-id":7200,
	"snapshots":[{"snapshot-id":1234,"parent-snapshot-id":12,"timestamp-ms":5100,"manifests":[]},
		{"snapshot-id":7100,"parent-snapshot-id":1234,"timestamp-ms":5200,"manifests":[]},
		{"snapshot-id":7200,"parent-snapshot-id":7100,"timestamp-ms":5300,"manifests":[]},
		{"snapshot-id":900,"parent-snapshot-id":7200,"timestamp-ms":5400,"manifests":[]}],
	"refs":{"90":{"snapshot-id":1234,"type":"tag"},"a~1":{"snapshot-id":900,"type":"tag"},"a":{"snapshot-id":7200,"type":"branch"}},
	"snapshot-log":[{"snapshot-id":1234,"timestamp-ms":5100},{"snapshot-id":7100,"timestamp-ms":5250},{"snapshot-id":7200,"timestamp-ms":5300}]`

func TestShortNames(t *testing.T) {
	for name, want := range map[string]int64{
		"123": 1234, "9": 900, "90": 1234, "main~0": 7200, "main~": 7100, "main~2": 1234, "main~1~1": 1234,
		"7200~1": 7100, "72~2": 1234, "a~1": 900, "a~2": 1234, "a~1~1": 7200,
	} {
		table, err := openMetadata(t, Options{Snapshot: name}, threeInASecond)
		require.NoError(t, err, name)
		chosen, err := table.history.Selected()
		require.NoError(t, err, name)
		assert.Equal(t, want, chosen.ID, name)
	}
	for name, says := range map[string]string{
		"7": `ambiguous.* 7200 .* 7100 `, "7~1": "ambiguous", "12": "no snapshot or ref", "main~3": "2 snapshots before",
		"main~-1": "no snapshot or ref", "~1": "no snapshot or ref", "mian~1": `no snapshot or ref "mian"`,
	} {
		_, err := openMetadata(t, Options{Snapshot: name}, threeInASecond)
		require.Error(t, err, name)
		assert.Regexp(t, says, err.Error())
	}
}

func TestACommitsOwnTimeSelectsIt(t *testing.T) {
	for ms, want := range map[int64]string{5100: "1234", 5200: "7100", 5201: "1234", 5300: "7200", 5400: "900", 5401: "7200"} {
		table, err := openMetadata(t, Options{AsOf: new(time.UnixMilli(ms))}, threeInASecond)
		require.NoError(t, err)
		assert.Equal(t, want, table.Options().Snapshot, ms)
	}
}
