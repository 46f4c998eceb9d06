package discover

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/store"
)

func inZstd(t *testing.T, text string) string {
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	return string(encoder.EncodeAll([]byte(text), nil))
}

// commit is metadata written at a time, after the logged file, with these snapshots.
func commit(time int, logged string, ids ...int) string {
	var snapshots []string
	for _, id := range ids {
		snapshots = append(snapshots, fmt.Sprintf(`{"snapshot-id":%d}`, id))
	}
	return v3(fmt.Sprintf(`"table-uuid":"t","last-updated-ms":%d,"snapshots":[%s],"metadata-log":[{"metadata-file":"s3://b/%s"}]`,
		time, strings.Join(snapshots, ","), expand(logged)))
}

type contents map[string]string

func (c contents) folder(t *testing.T, hint string) store.Store {
	s := folder(t, hint, "")
	for name, text := range c {
		require.NoError(t, store.WriteFile(t.Context(), s, "metadata/"+expand(name), store.CreateOptions{}, []byte(text)))
	}
	return s
}

func TestNothingNewerIsPassedOverInSilence(t *testing.T) {
	first, second, third := commit(1, ""), commit(2, "", 1), commit(3, "", 1, 2)
	for name, c := range map[string]struct {
		hint             string
		files            contents
		want, passedOver string
	}{
		"a gap":                 {"1", contents{"v1.mj": first, "v3.mj": third}, "v1.mj", "v3.mj"},
		"a stale catalog hint":  {"00001-a", contents{"00001-a.mj": first, "00002-b.mj": second}, "00001-a.mj", "00002-b.mj"},
		"registered later":      {"5", contents{"v5.mj": first, "00000-a.mj": second}, "v5.mj", "00000-a.mj"},
		"registered earlier":    {"5", contents{"v5.mj": second, "00009-a.mj": first}, "v5.mj", ""},
		"a slow clock":          {"5", contents{"v5.mj": second, "00000-a.mj": commit(1, "v5.mj")}, "v5.mj", "00000-a.mj"},
		"Java's failed commit":  {"", contents{"v1.mj": first, "a.mj": second}, "v1.mj", "a.mj"},
		"a backup":              {"1", contents{"v1.mj": first, "copy.mj": first, "._v1.mj": "x"}, "v1.mj", ""},
		"uuid names":            {"", contents{"00000-a.mj": first, "z.mj": second, "b.mj": third}, "b.mj", ""},
		"no number at all":      {"", contents{"z.mj": second, "b.mj": commit(3, "z.mj", 2)}, "b.mj", ""},
		"one millisecond":       {"", contents{"a.mj": second, "b.mj": commit(2, "", 1, 2)}, "b.mj", ""},
		"an unreadable one":     {"", contents{"00000-a.mj": first, "b.mj": "{"}, "00000-a.mj", "b.mj"},
		"zstd after the hint":   {"1", contents{"v1.mj": first, "v2.zstd.mj": inZstd(t, second), "v3.mj.zst": inZstd(t, third)}, "v3.mj.zst", ""},
		"zstd without a number": {"", contents{"a.mj": first, "b.mj": inZstd(t, second)}, "b.mj", ""},
	} {
		got, err := Current(t.Context(), c.files.folder(t, c.hint))
		require.NoError(t, err, name)
		assert.Equal(t, "metadata/"+expand(c.want), got.Name, name)
		assert.Equal(t, expand(c.passedOver), strings.ReplaceAll(strings.Join(got.PassedOver, " "), "metadata/", ""), name)
	}
	_, err := Current(t.Context(), contents{"00000-a.mj": first, "b.mj": second, "c.mj": commit(3, "", 7)}.folder(t, ""))
	assert.ErrorContains(t, err, "neither of")
}

func TestSoundBefore(t *testing.T) {
	s := contents{"v1.mj": commit(1, ""), "v2.mj": "{", "v3.mj": "", "v4.mj": commit(4, "")}.folder(t, "")
	assert.Equal(t, expand("metadata/v1.mj"), SoundBefore(t.Context(), s, expand("metadata/v3.mj")))
	assert.Equal(t, expand("metadata/v1.mj"), SoundBefore(t.Context(), refusing{s, fs.ErrPermission}, expand("metadata/v2.mj")))
	assert.Empty(t, SoundBefore(t.Context(), s, expand("metadata/v1.mj")))
}
