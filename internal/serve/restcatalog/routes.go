package restcatalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/catalog"
	"icefs/internal/table/tablemeta"
)

// An api answers the requests that have the token.
type api struct {
	catalog  Catalog
	commits  *commits
	writable bool
	log      *slog.Logger
	// lifetime ends when the server gives up on the requests under way.
	lifetime  context.Context
	routes    *http.ServeMux
	endpoints []string
}

// An operation returns what is sent as JSON.
type operation func(context.Context, request) (any, error)

func newAPI(lifetime context.Context, served Catalog, writable bool, log *slog.Logger) *api {
	a := &api{catalog: served, commits: newCommits(served), writable: writable, log: log, lifetime: lifetime, routes: http.NewServeMux()}
	const namespace, table = "namespaces/{namespace}", "namespaces/{namespace}/tables/{table}"
	a.offer("GET", "namespaces", a.listNamespaces)
	a.offer("POST", "namespaces", a.writing(a.createNamespace))
	a.offer("GET", namespace, a.loadNamespace)
	a.offer("HEAD", namespace, a.loadNamespace)
	a.offer("GET", namespace+"/tables", a.listTables)
	a.offer("POST", namespace+"/tables", a.writing(a.createTable))
	a.offer("GET", table, a.loadTable)
	a.offer("HEAD", table, a.loadTable)
	a.offer("POST", table, a.writing(a.commitTable))

	// These are offered too, or an engine would not ask, and its user would not learn why.
	const elsewhere = "do that in the table's own catalog, or to its folder"
	a.offer("DELETE", table, refuse("icefs does not drop tables: delete the rows, or "+elsewhere))
	a.offer("POST", "tables/rename", refuse("icefs does not rename tables: "+elsewhere))
	a.offer("POST", namespace+"/register", refuse("icefs does not register tables for engines: use `icefs register`"))
	a.offer("DELETE", namespace, refuse("icefs does not drop namespaces: do that in their own catalog, or to their folders"))
	a.offer("POST", namespace+"/properties", refuse("icefs does not change a namespace's properties: do that in its own catalog"))

	a.handle("GET /v1/config", a.config)
	a.handle("/", func(context.Context, request) (any, error) {
		return nil, unsupported.with("icefs has no such endpoint: GET /v1/config lists those that it has")
	})
	return a
}

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	undoFormEncoding(r)
	a.routes.ServeHTTP(w, r)
}

// offer adds an endpoint, and tells engines of it.
func (a *api) offer(method, path string, do operation) {
	a.endpoints = append(a.endpoints, method+" /v1/{prefix}/"+path)
	a.handle(method+" /v1/"+path, do)
}

func (a *api) handle(pattern string, do operation) {
	a.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		body, err := a.answer(r, do)
		switch {
		case err != nil:
			f := failureOf(err)
			a.logFailure(r, f)
			writeFailure(w, f)
		case r.Method == http.MethodHead:
			w.WriteHeader(http.StatusNoContent)
		default:
			write(w, http.StatusOK, body)
		}
	})
}

func (a *api) answer(r *http.Request, do operation) (body []byte, err error) {
	parsed, err := parseRequest(r)
	if err != nil {
		return nil, err
	}
	ctx := r.Context()
	if r.Method == http.MethodPost { // a change goes on when its client hangs up, since that client will send it again
		ctx = a.lifetime
	}
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	err = task.Guard(func() error {
		answer, err := do(ctx, parsed)
		if err != nil || r.Method == http.MethodHead {
			return err
		}
		body, err = encode(answer)
		return err
	})
	return body, err
}

func (a *api) logFailure(r *http.Request, f failure) {
	level := slog.LevelWarn
	if f.Code == http.StatusNotFound || f.Code == http.StatusConflict { // engines meet these in their ordinary work
		level = slog.LevelDebug
	}
	path := strings.ReplaceAll(r.URL.Path, levelSeparator, ".")
	a.log.Log(a.lifetime, level, "a request to the catalog failed", "method", r.Method, "path", path, "status", f.Code, "error", f.Message)
}

func (a *api) writing(do operation) operation {
	if !a.writable {
		return refuse("the mount is read-only: mount it with --rw to let engines write")
	}
	return do
}

func refuse(message string) operation {
	return func(context.Context, request) (any, error) { return nil, forbidden.with(message) }
}

func (a *api) config(context.Context, request) (any, error) {
	defaults := map[string]string{"token-refresh-enabled": "false"} // or Java would try to exchange the token after an hour
	return map[string]any{"defaults": defaults, "overrides": struct{}{}, "endpoints": a.endpoints}, nil
}

func (a *api) listNamespaces(ctx context.Context, r request) (_ any, err error) {
	var parent Namespace
	if levels := r.query.Get("parent"); levels != "" {
		parent, err = parseNamespace(levels)
		if err != nil {
			return nil, err
		}
	}
	names, err := a.catalog.Namespaces(ctx, parent)
	if err != nil {
		return nil, err
	}
	names, next, err := r.page(a.addressable(names))
	namespaces := make([]Namespace, len(names))
	for i, name := range names {
		namespaces[i] = append(slices.Clone(parent), name)
	}
	return map[string]any{"namespaces": namespaces, "next-page-token": next}, err
}

func (a *api) listTables(ctx context.Context, r request) (any, error) {
	names, err := a.catalog.Tables(ctx, r.id.Namespace)
	if err != nil {
		return nil, err
	}
	names, next, err := r.page(a.addressable(names))
	identifiers := make([]Identifier, len(names))
	for i, name := range names {
		identifiers[i] = Identifier{r.id.Namespace, name}
	}
	return map[string]any{"identifiers": identifiers, "next-page-token": next}, err
}

// addressable leaves out the names that no request could hold. Engines load all that is listed, and one would fail them all.
func (a *api) addressable(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		err := checkNames(name)
		if err != nil {
			a.log.Warn("the catalog leaves out a name", "error", err)
		}
		return err != nil
	})
}

type namespaceBody struct {
	Namespace  Namespace         `json:"namespace"`
	Properties map[string]string `json:"properties"`
}

func (a *api) loadNamespace(ctx context.Context, r request) (any, error) {
	properties, err := a.catalog.LoadNamespace(ctx, r.id.Namespace)
	return namespaceBody{r.id.Namespace, orEmpty(properties)}, err
}

func (a *api) createNamespace(ctx context.Context, r request) (any, error) {
	var asked namespaceBody
	if err := r.decode(&asked); err != nil {
		return nil, err
	}
	if len(asked.Namespace) == 0 {
		return nil, fault.Usagef("the request names no namespace")
	}
	if err := checkNames(asked.Namespace...); err != nil {
		return nil, err
	}
	properties, err := a.catalog.CreateNamespace(ctx, asked.Namespace, asked.Properties)
	if errors.Is(err, catalog.ErrConflict) {
		return nil, alreadyExists.with(fmt.Sprintf("the namespace %s exists already", asked.Namespace))
	}
	return namespaceBody{asked.Namespace, orEmpty(properties)}, err
}

// orEmpty keeps a null from engines, which want an object.
func orEmpty(properties map[string]string) map[string]string {
	if properties == nil {
		return map[string]string{}
	}
	return properties
}

type tableBody struct {
	MetadataLocation string          `json:"metadata-location,omitempty"`
	Metadata         json.RawMessage `json:"metadata"`
	// Config is empty, since engines read plain local files, and is not in the answer to a commit.
	Config map[string]string `json:"config,omitzero"`
}

func (a *api) loadTable(ctx context.Context, r request) (any, error) {
	which := strings.ToLower(r.query.Get("snapshots"))
	if which != "" && which != "all" && which != "refs" {
		return nil, fault.Usagef("snapshots must be all or refs")
	}
	t, err := a.catalog.LoadTable(ctx, r.id)
	if err == nil && which == "refs" {
		t.Metadata, err = onlySnapshotsOfRefs(t.Metadata)
	}
	return tableBody{t.MetadataLocation, t.Metadata, map[string]string{}}, err
}

func onlySnapshotsOfRefs(metadata []byte) ([]byte, error) {
	document, err := tablemeta.ParseObject(metadata)
	if err != nil {
		return nil, fmt.Errorf("the table's metadata cannot be read: %w", err)
	}
	var refs map[string]struct {
		SnapshotID int64 `json:"snapshot-id"`
	}
	document.Get("refs", &refs)
	named := map[int64]bool{document.Long("current-snapshot-id"): true}
	for _, ref := range refs {
		named[ref.SnapshotID] = true
	}
	document.Filter("snapshots", func(snapshot *tablemeta.Object) bool { return named[snapshot.Long("snapshot-id")] })
	return document.MarshalJSON()
}

func (a *api) createTable(ctx context.Context, r request) (any, error) {
	var asked struct {
		Name string `json:"name"`
		NewTable
	}
	if err := r.decode(&asked); err != nil {
		return nil, err
	}
	if err := checkNames(asked.Name); err != nil {
		return nil, err
	}
	for _, member := range []*json.RawMessage{&asked.Schema, &asked.Spec, &asked.SortOrder} {
		if string(*member) == "null" {
			*member = nil
		}
	}
	if asked.Schema == nil {
		return nil, fault.Usagef("the request has no schema")
	}
	t, err := a.catalog.CreateTable(ctx, Identifier{r.id.Namespace, asked.Name}, asked.NewTable)
	return tableBody{t.MetadataLocation, t.Metadata, map[string]string{}}, err
}

func (a *api) commitTable(ctx context.Context, r request) (any, error) {
	t, err := a.commits.commit(ctx, r)
	return tableBody{MetadataLocation: t.MetadataLocation, Metadata: t.Metadata}, err
}
