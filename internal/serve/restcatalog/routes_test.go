package restcatalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/catalog"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit/update"
)

func TestEveryOfferedEndpointIsServed(t *testing.T) {
	c := inProcess(t, newMemoryCatalog(t))
	var config struct {
		Defaults, Overrides map[string]string
		Endpoints           []string
	}
	require.NoError(t, json.Unmarshal([]byte(c.send("GET", "/v1/config?warehouse=", "").body), &config))
	assert.NotNil(t, config.Defaults)
	assert.NotNil(t, config.Overrides)
	assert.Contains(t, config.Endpoints, "POST /v1/{prefix}/namespaces/{namespace}/tables/{table}")
	assert.NotRegexp(t, "transactions|views|metrics", config.Endpoints)
	for _, endpoint := range config.Endpoints {
		method, path, _ := strings.Cut(strings.NewReplacer("{prefix}/", "", "{namespace}", "db", "{table}", "t").Replace(endpoint), " ")
		assert.Contains(t, []int{200, 204, 400, 403}, c.send(method, path, "").status, endpoint)
	}
}

func TestRefusals(t *testing.T) {
	_, c := serve(t, newMemoryCatalog(t), true, discard)
	for _, want := range []struct {
		method, path, body string
		status             int
		says               string
	}{
		{"GET", "/v1/namespaces/x", "", 404, "NoSuchNamespaceException"},
		{"GET", "/v1/namespaces?parent=x", "", 404, "NoSuchNamespaceException"},
		{"GET", "/v1/namespaces/x/tables", "", 404, "NoSuchNamespaceException"},
		{"GET", tablesURL + "/x", "", 404, "NoSuchTableException"},
		{"POST", "/v1/namespaces", `{"namespace":["db"]}`, 409, "AlreadyExistsException"},
		{"POST", tablesURL, `{"name":"t","schema":` + schema + `}`, 409, "AlreadyExistsException"},
		{"DELETE", tableURL + "?purgeRequested=true", "", 403, "does not drop tables"},
		{"DELETE", "/v1/namespaces/db", "", 403, "does not drop namespaces"},
		{"POST", "/v1/tables/rename", "{}", 403, "does not rename"},
		{"POST", "/v1/namespaces/db/register", "{}", 403, "icefs register"},
		{"POST", "/v1/transactions/commit", "{}", 406, "no such endpoint"},
		{"PUT", tableURL, "{}", 406, "no such endpoint"},
		{"GET", tableURL + "?snapshots=some", "", 400, "all or refs"},
		{"GET", tablesURL + "?pageSize=0", "", 400, "pageSize"},
		{"GET", tablesURL + "?pageToken=*", "", 400, "pageToken"},
		{"GET", tablesURL + "?%zz", "", 400, "query"},
		{"GET", tablesURL + "/a%00", "", 400, "control characters"},
		{"GET", tablesURL + "/%FF", "", 400, "UTF-8"},
		{"GET", "/v1/namespaces/db%1F", "", 400, "cannot name"},
		{"POST", "/v1/namespaces", `{"namespace":[]}`, 400, "no namespace"},
		{"POST", "/v1/namespaces", `{"namespace":["a\u001fb"]}`, 400, "cannot name"},
		{"POST", tablesURL, `{"schema":` + schema + `}`, 400, "cannot name"},
		{"POST", tablesURL, `{"name":"u","schema":null}`, 400, "no schema"},
		{"POST", tableURL, `{"updates":[{"action":"explode"}]}`, 400, "knows no action"},
		{"POST", tableURL, `{"updates":[{"action":"set-properties","updates":{"p":"` + "\xff" + `"}}]}`, 400, "UTF-8"},
		{"POST", tableURL, strings.Repeat("[", 2000), 400, "limit"},
		{"POST", tableURL, strings.Repeat(" ", maxBodySize+1), 413, "16 MiB"},
	} {
		got := c.send(want.method, want.path, want.body)
		assert.Equal(t, want.status, got.failure(t).Code, want.path)
		assert.Contains(t, got.body, want.says, want.path)
	}
	for path, status := range map[string]int{tableURL: 204, tablesURL + "/x": 404, "/v1/namespaces/db": 204, "/v1/namespaces/x": 404} {
		assert.Equal(t, answer{status: status}, c.send("HEAD", path, ""), path)
	}
}

func TestTheStatusOfAFailedCommit(t *testing.T) {
	served := newMemoryCatalog(t)
	c := inProcess(t, served)
	for cause, want := range map[error]failure{
		update.ErrUnmet:       conflict,
		update.ErrInvalid:     badRequest,
		ErrForbidden:          forbidden,
		errors.New("outage"):  unprocessable,
		fault.Usagef("usage"): badRequest,
		fault.New(fault.Corrupt, "a name with \x1b[2J"):                  unprocessable,
		fmt.Errorf("%w: %w", catalog.ErrUnknownOutcome, update.ErrUnmet): unknownOutcome,
	} {
		served.beforeCommit = func(context.Context) error { return cause }
		got := c.send("POST", tableURL, setProperty(want.Type)).failure(t)
		assert.Equal(t, want.with(cause.Error()), got)
		assert.NotContains(t, got.Message, "\x1b")
	}
	served.beforeCommit = func(context.Context) error { panic("halfway") }
	assert.Equal(t, unknownOutcome.Type, c.send("POST", tableURL, setProperty("a")).failure(t).Type)
}

func TestOddNames(t *testing.T) {
	_, c := serve(t, newMemoryCatalog(t), true, discard)
	for _, name := range []string{"a b", "a+b", "a%20b", "50%", "a%1Fb", "a.b", "a/b", "Zürich 松", "a?b#c", "tables"} {
		quoted := tablemeta.JSON(name)
		require.Equal(t, 200, c.send("POST", "/v1/namespaces", fmt.Sprintf(`{"namespace":["db",%s]}`, quoted)).status)
		tables := "/v1/namespaces/db%1F" + url.PathEscape(name) + "/tables"
		c.send("POST", tables, fmt.Sprintf(`{"name":%s,"schema":%s,"partition-spec":null,"properties":{"p":%[1]s}}`, quoted, schema)).metadata(t)

		assert.JSONEq(t, fmt.Sprintf(`{"identifiers":[{"namespace":["db",%s],"name":%[1]s}],"next-page-token":null}`, quoted), c.send("GET", tables, "").body)
		assert.JSONEq(t, `{"namespaces":[],"next-page-token":null}`, c.send("GET", "/v1/namespaces?parent=db%1F"+url.QueryEscape(name), "").body)
		assert.Equal(t, name, c.send("GET", tables+"/"+url.PathEscape(name), "").metadata(t).Properties["p"])
		asJava := fmt.Sprintf("/v1/namespaces/db%%1F%s/tables/%[1]s", url.QueryEscape(name))
		assert.Equal(t, name, c.send("GET", asJava, "", "X-Client-Version", "Apache Iceberg 1.10.0 (commit 0)").metadata(t).Properties["p"])
	}
	assert.JSONEq(t, `{"namespace":["db","a.b"],"properties":{}}`, c.send("GET", "/v1/namespaces/db%1fa.b", "").body)
}

func TestPaging(t *testing.T) {
	served := newMemoryCatalog(t)
	served.namespaces = []Namespace{{"d"}, {"b"}, {"line\nbreak"}, {"e"}, {"c"}, {"c", "inner"}}
	c := inProcess(t, served)
	list := func(query string) (string, *string) {
		var page struct {
			Namespaces []Namespace
			Next       *string `json:"next-page-token"`
		}
		require.NoError(t, json.Unmarshal([]byte(c.send("GET", "/v1/namespaces?"+query, "").body), &page))
		return fmt.Sprint(page.Namespaces), page.Next
	}
	for query, want := range map[string]string{"": "[b c d e]", "pageSize=1": "[b c d e]", "pageToken=&parent=": "[b c d e]", "parent=c": "[c.inner]"} {
		names, next := list(query)
		assert.Equal(t, want, names, query)
		assert.Nil(t, next, query)
	}
	names, next := list("pageToken=&pageSize=2")
	assert.Equal(t, "[b c]", names)
	served.namespaces = append(served.namespaces, Namespace{"a"})
	names, next = list("pageSize=2&pageToken=" + *next)
	assert.Equal(t, "[d e]", names)
	assert.Nil(t, next)
}

func TestAStagedTableIsNotThereYet(t *testing.T) {
	c := inProcess(t, newMemoryCatalog(t))
	staged := c.send("POST", tablesURL, `{"name":"u","stage-create":true,"schema":`+schema+`}`)
	assert.Equal(t, 3, staged.metadata(t).FormatVersion)
	assert.NotContains(t, staged.body, "metadata-location")
	assert.Equal(t, 404, c.send("GET", tablesURL+"/u", "").status)
}

func TestLoadingOnlyTheSnapshotsOfRefs(t *testing.T) {
	c := inProcess(t, newMemoryCatalog(t))
	const tag = `{"updates":[{"action":"set-snapshot-ref","ref-name":"first","type":"tag","snapshot-id":1}]}`
	for _, body := range []string{addSnapshot(1), addSnapshot(2), addSnapshot(3), tag} {
		c.send("POST", tableURL, body).metadata(t)
	}
	for query, want := range map[string][]int64{"": {1, 2, 3}, "?snapshots=all": {1, 2, 3}, "?snapshots=refs": {1, 3}} {
		var ids []int64
		for _, s := range c.send("GET", tableURL+query, "").metadata(t).Snapshots {
			ids = append(ids, s.ID)
		}
		assert.Equal(t, want, ids, query)
	}
}

func FuzzRequest(f *testing.F) {
	f.Add("GET", "config", "")
	f.Add("GET", "namespaces?parent=db%1Fx&pageToken=YQ&pageSize=1", "")
	f.Add("POST", "namespaces", `{"namespace":["a","b"],"properties":{"k":"v"}}`)
	f.Add("POST", "namespaces/db/tables", `{"name":"u","stage-create":true,"schema":`+schema+`}`)
	f.Add("GET", "namespaces/db/tables/t?snapshots=refs", "")
	f.Add("DELETE", "namespaces/db/tables/t", "")
	for _, commit := range []string{addSnapshot(1), addColumn, setProperty("a"), "null"} {
		f.Add("POST", "namespaces/db/tables/t", commit)
	}
	f.Fuzz(func(t *testing.T, method, path, body string) {
		served := newMemoryCatalog(t)
		got := inProcess(t, served).send(method, "/v1/"+path, body)
		switch {
		case got.status == 200:
			assert.True(t, json.Valid([]byte(got.body)), got.body)
		case got.status >= 400:
			assert.Less(t, got.failure(t).Code, 500, got.body)
			assert.NotContains(t, got.body, "internal error")
			assert.Equal(t, 1, served.versions)
		}
	})
}
