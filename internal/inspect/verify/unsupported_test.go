package verify

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/ags1"
	"icefs/internal/base/fault"
	"icefs/internal/table"
	"icefs/internal/testkit/testlake"
)

func TestOnlyAFailingTagIsDamageInAFileWithAKey(t *testing.T) {
	for _, kind := range []string{"manifest-list", "manifest"} {
		tb := testlake.Copy(t, "parquet_basic")
		victim := tb.Live(kind)[0]
		path, stored := tb.Path(victim.Location), tb.Stored(victim.Location)
		sound := openTable(t, tb, nil)
		file, err := sound.Files().Lookup(t.Context(), path)
		require.NoError(t, err)
		spec, err := sound.Keys().Spec(t.Context(), file)
		require.NoError(t, err)
		var sealed bytes.Buffer
		w, err := ags1.NewWriter(&sealed, spec.Key.Key, spec.Key.AADPrefix)
		require.NoError(t, err)
		_, err = w.Write(make([]byte, victim.Size()))
		require.NoError(t, err)
		require.NoError(t, w.Close())
		require.NoError(t, os.WriteFile(stored, sealed.Bytes(), 0o600))
		status := func() fault.Status {
			health, err := Health(t.Context(), openTable(t, tb, nil), Options{})
			require.NoError(t, err)
			return fault.Of(health.Problems[path])
		}
		assert.Equal(t, fault.Unsupported, status(), kind)
		testlake.Flip(t, stored, 100)
		assert.Equal(t, fault.Corrupt, status(), kind)
	}
}

func TestAnUnknownCodecIsNoDamageWithoutAKeyEither(t *testing.T) {
	tb := testlake.Copy(t, "plain")
	stored := tb.Stored(tb.Live("manifest")[0].Location)
	require.NoError(t, os.WriteFile(stored, bytes.Replace(testlake.ReadFile(t, stored), []byte("\x0edeflate"), []byte("\x04xz"), 1), 0o600))
	findings := findingsOf(t, openTable(t, tb, nil), Options{})
	require.Len(t, findings, 1)
	assert.Equal(t, Unsupported, findings[0].Code, findings[0].Message)
}

func TestAcceptedDoubtsAreNoFindings(t *testing.T) {
	doubts := func(accept ...fault.DoubtKind) (codes []Code) {
		options := openTable(t, besideStrayMetadata(t, "upgraded"), nil).Options()
		options.Accept = accept
		opened, err := table.Open(t.Context(), options)
		require.NoError(t, err)
		defer opened.Close()
		_, err = Run(t.Context(), opened, Options{Quick: true}, func(f Finding) error {
			if f.Code == NewerMetadata || f.Code == PlaintextSnapshot {
				codes = append(codes, f.Code)
			}
			return nil
		})
		require.NoError(t, err)
		return codes
	}
	assert.Equal(t, []Code{NewerMetadata, PlaintextSnapshot, PlaintextSnapshot}, doubts())
	assert.Equal(t, []Code{NewerMetadata}, doubts(fault.PlaintextSnapshot))
	assert.Empty(t, doubts(fault.PlaintextSnapshot, fault.NewerMetadata))
}
