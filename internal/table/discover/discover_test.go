package discover

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/store"
	"icefs/internal/table/tablemeta"
)

// expand lets the tests write ".mj" for ".metadata.json".
func expand(name string) string { return strings.ReplaceAll(name, ".mj", ".metadata.json") }

// folder makes a table whose metadata/ has files, each NAME or NAME=UUID, and a hint unless that is "".
func folder(t *testing.T, hint, files string) store.Store {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "metadata")
	require.NoError(t, os.Mkdir(dir, 0o755))
	for file := range strings.FieldsSeq(expand(files)) {
		name, uuid, _ := strings.Cut(file, "=")
		text := v3(`"before":{"table-uuid":"nested"},"table-uuid":"table` + uuid + `"`)
		if uuid == "broken" {
			text = "{"
		}
		if strings.Contains(name, ".gz") {
			text = gzipped(text)
		}
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	if hint != "" {
		require.NoError(t, os.WriteFile(filepath.Join(dir, tablemeta.HintFile), []byte(expand(hint)), 0o644))
	}
	s, err := store.OpenLocal(filepath.Dir(dir))
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// refusing cannot be listed, and answers err for what is missing, as a bucket without the right to list does.
type refusing struct {
	store.Store
	err error
}

func (r refusing) List(context.Context, string) ([]store.Info, error) { return nil, r.err }

func (r refusing) Stat(ctx context.Context, name string) (store.Info, error) {
	info, err := r.Store.Stat(ctx, name)
	if err != nil {
		err = r.err
	}
	return info, err
}

func TestDiscoverFollowsAHintWithoutListing(t *testing.T) {
	const files = "v1.mj v2.gz.mj v3.mj.gz v7.mj 00004-a.gz.mj 00005-b.mj odd.mj"
	for hint, want := range map[string]Choice{
		"7":                         {Name: "v7.mj", Version: 7, How: "named by"},
		"\uFEFF 007\r\n":            {Name: "v7.mj", Version: 7, How: "named by"},
		"1":                         {Name: "v3.mj.gz", Version: 3, How: "stale"},
		"v2":                        {Name: "v3.mj.gz", Version: 3, How: "stale"},
		"s3://b/t/metadata/v1.mj\n": {Name: "v3.mj.gz", Version: 3, How: "stale"},
		"00004-a":                   {Name: "00004-a.gz.mj", Version: 4, How: "named by"},
		"00004-a.gz.mj":             {Name: "00004-a.gz.mj", Version: 4, How: "named by"},
		"odd.mj":                    {Name: "odd.mj", How: "named by"},
	} {
		got, err := Current(t.Context(), refusing{folder(t, hint, files), fs.ErrPermission})
		require.NoError(t, err, hint)
		assert.Contains(t, got.How, want.How, hint)
		assert.Equal(t, Choice{Name: "metadata/" + expand(want.Name), Version: want.Version, How: got.How}, got, hint)
	}
}

func TestDiscoverLists(t *testing.T) {
	for _, c := range []struct{ hint, files, want, how string }{
		{"", "v9.mj v10.gz.mj v11.mj.tmp vx.mj", "v10.gz.mj", "highest version"},
		{"", "99999-a.mj 100000-b.mj.gz", "100000-b.mj.gz", "highest version"},
		{"", "00001-a.mj 00001-b.gz.mj 00001-c.mj=broken 00002-d.mj", "00002-d.mj", "highest version"},
		{" \n", "v1.mj", "v1.mj", "is empty"},
		{"\x00\xff", "v1.mj", "v1.mj", "is garbled"},
		{strings.Repeat("1", 5000), "v1.mj", "v1.mj", "is garbled"},
		{"99999999999999999999", "v1.mj", "v1.mj", "no such metadata file"},
		{"5", "v1.mj", "v1.mj", `says "5"`},
		{"../v5.mj", "v1.mj ../v5.mj", "v1.mj", "no such metadata file"},
	} {
		got, err := Current(t.Context(), folder(t, c.hint, c.files))
		require.NoError(t, err, c.files)
		assert.Equal(t, "metadata/"+expand(c.want), got.Name)
		assert.Contains(t, got.How, c.how)
	}
}

func TestDiscoverRefusesToGuess(t *testing.T) {
	for _, c := range []struct{ hint, files, says string }{
		{"", "", "no Iceberg table"},
		{"", "00001-a.mj 00002-b.mj 00002-c.mj", `00002-b.mj" "metadata/00002-c.mj"] tie`},
		{"1", "v1.mj v2.mj v2.gz.mj", `v2.mj" "metadata/v2.gz.mj"] tie`},
		{"", "00000-a.mj=A 00000-b.gz.mj=B 00001-c.mj=A", `00001-c.mj (table tablea)" "metadata/00000-b.gz.mj (table tableb)`},
	} {
		_, err := Current(t.Context(), folder(t, c.hint, c.files))
		assert.ErrorContains(t, err, expand(c.says))
	}
	_, err := Current(t.Context(), refusing{folder(t, "", "v1.mj"), fs.ErrPermission})
	assert.ErrorContains(t, err, "name the metadata file itself")

	outage := errors.New("timed out")
	_, err = Current(t.Context(), refusing{folder(t, "1", "v1.mj"), outage})
	assert.ErrorIs(t, err, outage, "an outage must not pass for the end of the versions")
}

func TestOlder(t *testing.T) {
	s := folder(t, "1", "00009-a.mj 00009-b.mj 00002-c.gz.mj 00010-d.mj 00010-e.mj 00011-f.mj odd.mj")
	m := &tablemeta.Metadata{MetadataLog: strings.Fields(expand("s3://b/00001-gone.mj s3://b/00009-b.mj /etc/passwd .."))}
	older := func(s store.Store, chosen string) string {
		names, err := Older(t.Context(), s, expand(chosen), m)
		require.NoError(t, err)
		return strings.Join(names, " ")
	}
	assert.Equal(t, expand("metadata/00009-b.mj metadata/00009-a.mj metadata/00002-c.gz.mj"), older(s, "metadata/00010-d.mj"))
	assert.Equal(t, older(s, "metadata/00010-d.mj"), older(s, "detached/00010-x.mj"))
	assert.Equal(t, expand("metadata/00009-b.mj"), older(s, "metadata/odd.mj"))
	assert.Equal(t, expand("metadata/00009-b.mj metadata/00001-gone.mj"), older(refusing{s, fs.ErrPermission}, "metadata/00010-d.mj"))
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func v3(fields string) string { return `{"format-version":3,"location":"/t",` + fields + `}` }
