package restcatalog

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/catalog"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/commit/update"
)

// A memoryCatalog keeps real metadata files, so that requirements are checked as in a mount.
type memoryCatalog struct {
	// beforeCommit may block or fail a commit.
	beforeCommit func(context.Context) error

	mutex      sync.Mutex
	namespaces []Namespace
	tables     map[string]Table
	versions   int
}

func keyOf(id Identifier) string { return strings.Join(id.Namespace, "\x00") + "\x01" + id.Name }

func (m *memoryCatalog) has(namespace Namespace) error {
	if !slices.ContainsFunc(m.namespaces, func(n Namespace) bool { return slices.Equal(n, namespace) }) {
		return fmt.Errorf("%w %s", ErrNoNamespace, namespace)
	}
	return nil
}

func (m *memoryCatalog) Namespaces(_ context.Context, parent Namespace) (names []string, _ error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, n := range m.namespaces {
		if slices.Equal(n[:len(n)-1], parent) {
			names = append(names, n[len(n)-1])
		}
	}
	if len(parent) == 0 {
		return names, nil
	}
	return names, m.has(parent)
}

func (m *memoryCatalog) LoadNamespace(_ context.Context, namespace Namespace) (map[string]string, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return nil, m.has(namespace)
}

func (m *memoryCatalog) CreateNamespace(_ context.Context, namespace Namespace, properties map[string]string) (map[string]string, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.has(namespace) == nil {
		return nil, catalog.ErrConflict
	}
	m.namespaces = append(m.namespaces, namespace)
	return properties, nil
}

func (m *memoryCatalog) Tables(_ context.Context, namespace Namespace) (names []string, _ error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for key := range m.tables {
		if name, within := strings.CutPrefix(key, keyOf(Identifier{Namespace: namespace})); within {
			names = append(names, name)
		}
	}
	return names, m.has(namespace)
}

func (m *memoryCatalog) LoadTable(_ context.Context, id Identifier) (Table, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	t, found := m.tables[keyOf(id)]
	if !found {
		return Table{}, fmt.Errorf("%w %s", ErrNoTable, id)
	}
	return t, nil
}

func (m *memoryCatalog) CreateTable(ctx context.Context, id Identifier, asked NewTable) (Table, error) {
	if _, err := m.LoadNamespace(ctx, id.Namespace); err != nil {
		return Table{}, err
	}
	if _, err := m.LoadTable(ctx, id); err == nil {
		return Table{}, catalog.ErrExists
	}
	if asked.Spec == nil {
		asked.Spec = json.RawMessage(`{"spec-id":0,"fields":[]}`)
	}
	tx := update.NewTable(asked.Schema, asked.Spec, asked.Properties)
	tx.Add(update.SetLocation{Location: "/lake/t"})
	if asked.Staged {
		metadata, err := tx.Apply(nil, "", 1)
		return Table{Metadata: metadata}, err
	}
	return m.CommitTable(ctx, id, tx)
}

func (m *memoryCatalog) CommitTable(ctx context.Context, id Identifier, tx *update.Transaction) (_ Table, err error) {
	if m.beforeCommit != nil {
		if err := m.beforeCommit(ctx); err != nil {
			return Table{}, err
		}
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	var base *tablemeta.Metadata
	if t, found := m.tables[keyOf(id)]; found {
		base, err = tablemeta.Parse(t.Metadata)
		if err != nil {
			return Table{}, err
		}
	}
	metadata, err := tx.Apply(base, "", 1)
	if err != nil {
		return Table{}, err
	}
	m.versions++
	m.tables[keyOf(id)] = Table{MetadataLocation: fmt.Sprintf("/lake/t/metadata/v%d.metadata.json", m.versions), Metadata: metadata}
	return m.tables[keyOf(id)], nil
}

const (
	schema    = `{"type":"struct","schema-id":0,"fields":[{"id":1,"name":"id","type":"long","required":false}]}`
	tablesURL = "/v1/namespaces/db/tables"
	tableURL  = tablesURL + "/t"
)

var discard = slog.New(slog.DiscardHandler)

// newMemoryCatalog has the table db.t, at version 1.
func newMemoryCatalog(t testing.TB) *memoryCatalog {
	m := &memoryCatalog{namespaces: []Namespace{{"db"}}, tables: map[string]Table{}}
	_, err := m.CreateTable(t.Context(), Identifier{Namespace{"db"}, "t"}, NewTable{Schema: json.RawMessage(schema)})
	require.NoError(t, err)
	return m
}

func setProperty(value string) string {
	return fmt.Sprintf(`{"requirements":[],"updates":[{"action":"set-properties","updates":{"p":%q}}]}`, value)
}

// addSnapshot makes a snapshot's id its sequence number too.
func addSnapshot(id int) string {
	parent := "null"
	if id > 1 {
		parent = fmt.Sprint(id - 1)
	}
	return fmt.Sprintf(`{"requirements":[{"type":"assert-ref-snapshot-id","ref":"main","snapshot-id":%[2]s}],"updates":[
		{"action":"add-snapshot","snapshot":{"snapshot-id":%[1]d,"parent-snapshot-id":%[2]s,"sequence-number":%[1]d,"timestamp-ms":1,
			"manifest-list":"/lake/t/metadata/%[1]d.avro","summary":{"operation":"append"},"schema-id":0,"first-row-id":0,"added-rows":0}},
		{"action":"set-snapshot-ref","ref-name":"main","type":"branch","snapshot-id":%[1]d}]}`, id, parent)
}

type answer struct {
	status int
	body   string
}

func (a answer) failure(t testing.TB) failure {
	t.Helper()
	var parsed struct{ Error failure }
	require.NoError(t, json.Unmarshal([]byte(a.body), &parsed), a.body)
	require.Equal(t, a.status, parsed.Error.Code, a.body)
	require.NotEmpty(t, parsed.Error.Message)
	return parsed.Error
}

func (a answer) metadata(t testing.TB) *tablemeta.Metadata {
	t.Helper()
	require.Equal(t, http.StatusOK, a.status, a.body)
	var parsed tableBody
	require.NoError(t, json.Unmarshal([]byte(a.body), &parsed))
	meta, err := tablemeta.Parse(parsed.Metadata)
	require.NoError(t, err)
	return meta
}

// A client sends requests with the token. headers are names and values in turn.
type client func(ctx context.Context, method, path, body string, headers ...string) answer

func (c client) send(method, path, body string, headers ...string) answer {
	return c(context.Background(), method, path, body, headers...)
}

// serve starts a real server. A request that fails has the status 0.
func serve(t *testing.T, served Catalog, writable bool, log *slog.Logger) (*Server, client) {
	server, err := Listen("127.0.0.1:0")
	require.NoError(t, err)
	server.Start(served, writable, log)
	t.Cleanup(server.Close)
	transport := &http.Transport{}
	t.Cleanup(transport.CloseIdleConnections)
	return server, func(ctx context.Context, method, path, body string, headers ...string) answer {
		r, err := http.NewRequestWithContext(ctx, method, server.URI()+path, strings.NewReader(body))
		if err != nil {
			return answer{body: err.Error()}
		}
		r.Header.Set("Authorization", "Bearer "+server.token)
		for pair := range slices.Chunk(headers, 2) {
			r.Header.Set(pair[0], pair[1])
		}
		r.Host = r.Header.Get("Host")
		response, err := transport.RoundTrip(r)
		if err != nil {
			return answer{body: err.Error()}
		}
		defer func() { _ = response.Body.Close() }()
		data, _ := io.ReadAll(response.Body)
		return answer{response.StatusCode, string(data)}
	}
}

// inProcess needs no network, and so works with synctest.
func inProcess(t testing.TB, served Catalog) client {
	handler := newAPI(t.Context(), served, true, discard)
	return func(ctx context.Context, method, path, body string, _ ...string) answer {
		r, err := http.NewRequestWithContext(ctx, method, "http://localhost"+path, strings.NewReader(body))
		if err != nil {
			return answer{body: err.Error()}
		}
		recorder := httptest.NewRecorder()
		handler.ServeHTTP(recorder, r)
		return answer{recorder.Code, recorder.Body.String()}
	}
}
