package store

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
)

func TestCanonical(t *testing.T) {
	for want, spellings := range map[string][]string{
		"s3://b/a%2Fb+#": {"s3://b/a%2Fb+#", "s3a://b/a%2Fb+#", "s3n://b/a%2Fb+#", "S3://b/a%2Fb+#"},
		"/t/a%20":        {"/t/a%20", "file:/t/a%20", "file:///t/a%20", "file://localhost/t/a%20"},
		"/localhost/t":   {"file:/localhost/t", "file:///localhost/t"},
		"/t/s3a://b":     {"/t/s3a://b"},
		"/C:/w/t":        {`C:\w\t`, "c:/w/t", `C:\w/t`, "file:///C:/w/t", "file:/c:/w/t", `file://C:\w\t`, "file:C:/w/t", "/C:/w/t"},
		`/w/a\b`:         {`/w/a\b`},
		"gs://b/t":       {"gs://b/t"},
	} {
		for _, spelling := range spellings {
			assert.Equal(t, want, Canonical(spelling), spelling)
		}
	}
}

func TestParseMapping(t *testing.T) {
	for text, want := range map[string]Mapping{
		"s3a://b/t=/absent/":              {"s3://b/t", "/absent"},
		"s3://b/zone=e=/absent/zone=e":    {"s3://b/zone=e", "/absent/zone=e"},
		"file:///t/a=1=s3a://c/a=1/":      {"/t/a=1", "s3://c/a=1"},
		"s3://b/zone=e=./copy":            {"s3://b/zone=e", ResolvePath("copy")},
		"s3://b/t=copy/zone=e":            {"s3://b/t", ResolvePath("copy/zone=e")},
		"s3://b/t=file:///absent/a%2F+#b": {"s3://b/t", "/absent/a%2F+#b"},
	} {
		got, err := ParseMapping(text)
		assert.NoError(t, err)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "s3://b", "=/copy", "s3://b="} {
		_, err := ParseMapping(text)
		assert.ErrorContains(t, err, "RECORDED=ACTUAL", text)
	}
}

func TestLocator(t *testing.T) {
	dir := folderWith(t, "t/f", "wide/f", "narrow/f", "single")
	dialer := &Dialer{}
	defer func() { _ = dialer.Close() }()
	locator, err := NewLocator(t.Context(), dialer, Layout{Location: "s3a://b/w/t/"}, dir+"/t", []Mapping{
		{"s3://c/x/y", dir + "/narrow"}, {"s3://c/x", dir + "/wide"}, {"s3://c/one", dir + "/single"}, {"s3://alias", dir},
	})
	require.NoError(t, err)
	const external = ExternalDir + "/"
	for _, c := range []struct {
		location, path string
		keyed          bool
		stored, hint   string
	}{
		{location: "s3n://b/w/t/a%2Fb+#", path: "a%2Fb+#", stored: "t/a%2Fb+#"},
		{location: "data/f", path: "data/f", stored: "t/data/f"},
		{location: "s3://b/w/t//data/./f", path: "data/f", stored: "t/data/f"},
		{location: "s3://alias/t/f", path: "f", stored: "t/f"},
		{location: "s3://b/w/t/.icefs/f", path: external + "s3/b/w/t/%2E6963656673/f", stored: "t/.icefs/f"},
		{location: "s3://c/x/y/f", path: external + "s3/c/x/y/f", stored: "narrow/f"},
		{location: "s3://c/x/y2/f", path: external + "s3/c/x/y2/f", stored: "wide/y2/f"},
		{location: "s3://c/one", path: external + "s3/c/one", stored: "single"},
		{location: dir + "/wide/f", keyed: true, path: external + "file" + dir + "/wide/f", stored: "wide/f"},
		{location: "/elsewhere/f", path: external + "file/elsewhere/f", hint: "--map /=FOLDER"},
		{location: "s3://b/w/t2/d/f", keyed: true, path: external + "s3/b/w/t2/d/f", hint: "--map s3://b/w/t2=FOLDER"},
		{location: "s3://other/d/f", path: external + "s3/other/d/f", hint: "--map s3://other=FOLDER"},
		{location: "s3://b/w/a $b/f", path: external + "s3/b/w/a $b/f", hint: "--map 's3://b/w/a $b=FOLDER'"},
		{location: "s3://b/w/t/../a b", keyed: true, path: external + "s3/b/w/t/%2E2E/a b", hint: "--map 's3://b/w/t/../a b=FILE'"},
		{location: "s3://c/x/../single", path: external + "s3/c/x/%2E2E/single", hint: "climbs"},
	} {
		t.Run(c.location, func(t *testing.T) {
			assert.Equal(t, c.path, locator.Path(c.location))
			s, name, err := locator.Resolve(t.Context(), c.location, c.keyed)
			if c.hint != "" {
				assert.ErrorContains(t, err, c.hint)
				assert.Equal(t, fault.Unmapped, fault.Of(err))
				return
			}
			require.NoError(t, err)
			assert.Equal(t, filepath.Join(dir, c.stored), s.URI(name))
		})
	}
}

func TestLocatorSpellings(t *testing.T) {
	dir := folderWith(t, "t/f", "other/f")
	dialer := &Dialer{}
	defer func() { _ = dialer.Close() }()
	for _, c := range []struct {
		layout Layout
		files  []string
	}{
		{Layout{Location: "./w/t", FromWorkingDir: true}, []string{"w/t/data/f", "./w/t/data/f", "w//t/./data/f", `w\t\data\f`, "file:w/t/data/f"}},
		{Layout{Location: "../t/", FromWorkingDir: true}, []string{"../t/data/f", `..\t/data/f`}},
		{Layout{Location: ".", FromWorkingDir: true}, []string{"data/f", "./data/f"}},
		{Layout{Location: "gs://b/t", Aliases: []string{"./w/t"}, FromWorkingDir: true}, []string{"w/t/data/f", "gs://b/t/data/f"}},
		{Layout{Location: "data"}, []string{"data/f"}},
		{Layout{}, []string{"data/f"}},
		{Layout{Location: `C:\w\t`}, []string{`C:\w\t\data\f`, `c:\w\t/data/f`, "file:///C:/w/t/data/f"}},
		{Layout{Location: `\\host\w\t`, FromWorkingDir: true}, []string{`\\host\w\t\data\f`}},
		{Layout{Location: "s3://b/w//t/"}, []string{"s3://b/w//t//data/f", "s3a://b/w/t/data/f"}},
		{Layout{Location: "file:/w/t"}, []string{"/w//t/data//f"}},
	} {
		locator, err := NewLocator(t.Context(), dialer, c.layout, dir+"/t", nil)
		require.NoError(t, err)
		for _, file := range c.files {
			assert.Equal(t, "data/f", locator.Path(file), "%s in %+v", file, c.layout)
		}
	}

	layout := Layout{Location: "w/t", FromWorkingDir: true}
	locator, err := NewLocator(t.Context(), dialer, layout, dir+"/t", nil)
	require.NoError(t, err)
	_, _, err = locator.Resolve(t.Context(), "w/other/f", true)
	assert.ErrorContains(t, err, "--map ./w/other=FOLDER", "nobody knows the writer's working directory")

	mapping, err := ParseMapping("w/other=" + dir + "/other")
	require.NoError(t, err)
	locator, err = NewLocator(t.Context(), dialer, layout, dir+"/t", []Mapping{mapping})
	require.NoError(t, err)
	s, name, err := locator.Resolve(t.Context(), "./w/other/f", false)
	require.NoError(t, err)
	assert.Equal(t, dir+"/other/f", s.URI(name))
}
