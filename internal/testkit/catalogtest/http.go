// Package catalogtest has in-process catalogs on loopback. Each holds the one table db.t.
package catalogtest

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
)

const (
	// Name is the table that every catalog has.
	Name = "db.t"
	// Credential is what the REST catalog exchanges for a token.
	Credential = "reader:the-client-secret"
)

// State is what a catalog holds, and what it has been asked.
type State struct {
	// Parameters are the table's in Glue and Hive. REST uses only metadata_location.
	Parameters map[string]string
	// Metadata, if set, is what the REST catalog answers with.
	Metadata json.RawMessage
	// Others are the names of tables that are listed beside db.t. In Glue and Hive, those that begin with "csv" are not Iceberg's.
	Others []string
	// Loads counts the requests for the table.
	Loads int

	// Intercept sees each HTTP request first, without the lock, and says whether it answered.
	Intercept func(http.ResponseWriter, *http.Request) bool
	// Extra adds fields to the REST catalog's answer to a load.
	Extra func(load int) map[string]any
	// Token, if set, is the only one that the REST catalog accepts. It lasts for TokenSeconds.
	Token        string
	TokenSeconds int
	TokensIssued int
	// Commits are the bodies of the commits that the REST catalog applied.
	Commits []string

	// Locks are Hive's, in the order in which they were asked for.
	Locks      []Lock
	lastLockID int64
	// Around, if set, runs in place of each of Hive's calls that lock or alter, without the catalog's lock.
	Around func(method string, call func() error) error
}

func (s *State) names() []string { return append([]string{"t"}, s.Others...) }

// page returns one table of a listing, and the next token or nil.
func (s *State) page(token string) (name string, next any) {
	at, _ := strconv.Atoi(token)
	if at < len(s.Others) {
		next = strconv.Itoa(at + 1)
	}
	return s.names()[at], next
}

func (s *State) parametersOf(name string) map[string]string {
	if strings.HasPrefix(name, "csv") {
		return nil
	}
	return maps.Clone(s.Parameters)
}

// A Catalog is a running server.
type Catalog struct {
	Kind string
	// Properties lead a client to it.
	Properties map[string]string

	mu    sync.Mutex
	state State
}

func newCatalog(kind, location string) *Catalog {
	return &Catalog{Kind: kind, state: State{Parameters: map[string]string{"table_type": "ICEBERG", "metadata_location": location}}}
}

// With runs f under the catalog's lock.
func (c *Catalog) With(f func(*State)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f(&c.state)
}

// Point makes another metadata file the current one.
func (c *Catalog) Point(location string) {
	c.With(func(s *State) { s.Parameters["metadata_location"] = location })
}

// State returns a shallow copy of the state.
func (c *Catalog) State() (state State) {
	c.With(func(s *State) { state = *s })
	return state
}

func (c *Catalog) serveHTTP(t testing.TB, answer func(*State, *http.Request) (status int, body any)) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept := c.State().Intercept; intercept != nil && intercept(w, r) {
			return
		}
		c.With(func(s *State) {
			status, body := answer(s, r)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(body)
		})
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// REST starts a REST catalog. Unless Metadata is set, the metadata in its answers is of a version that nobody can parse.
func REST(t testing.TB, location string) *Catalog {
	c := newCatalog("rest", location)
	c.Properties = map[string]string{"uri": c.serveHTTP(t, answerREST)}
	return c
}

func answerREST(s *State, r *http.Request) (int, any) {
	refuse := func(status int, kind, message string) (int, any) {
		return status, map[string]any{"error": map[string]any{"code": status, "type": kind, "message": message}}
	}
	switch sent := r.Header.Get("Authorization"); {
	case r.URL.Path == "/v1/oauth/tokens":
		if sent := r.FormValue("client_id") + ":" + r.FormValue("client_secret"); sent != Credential {
			return http.StatusUnauthorized, map[string]string{"error": "invalid_client", "error_description": "not " + sent}
		}
		s.TokensIssued++
		return http.StatusOK, map[string]any{"access_token": s.Token, "token_type": "bearer", "expires_in": s.TokenSeconds}
	case s.Token != "" && sent != "Bearer "+s.Token:
		return refuse(http.StatusUnauthorized, "NotAuthorizedException", "not "+sent)
	case r.URL.Path == "/v1/config":
		return http.StatusOK, map[string]any{
			"defaults": map[string]string{"client.region": "eu-north-1"}, "overrides": map[string]string{"prefix": "main"},
		}
	case r.URL.Path == "/v1/main/namespaces":
		return http.StatusOK, map[string]any{"namespaces": [][]string{{"db"}}}
	case r.URL.Path == "/v1/main/namespaces/db/tables":
		name, next := s.page(r.FormValue("pageToken"))
		return http.StatusOK, map[string]any{"identifiers": []any{map[string]any{"namespace": []string{"db"}, "name": name}}, "next-page-token": next}
	case r.URL.Path != "/v1/main/namespaces/db/tables/t":
		return refuse(http.StatusNotFound, "NoSuchTableException", "nothing at "+r.URL.EscapedPath())
	}
	answer := map[string]any{}
	if r.Method == http.MethodPost {
		body, _ := io.ReadAll(r.Body)
		s.Commits = append(s.Commits, string(body))
		s.Parameters["metadata_location"] = fmt.Sprintf("s3://lake/commit-%d.json", len(s.Commits))
	} else if s.Loads++; s.Extra != nil && r.Header.Get("X-Iceberg-Access-Delegation") == "vended-credentials" {
		answer = s.Extra(s.Loads)
	}
	answer["metadata-location"], answer["metadata"] = s.Parameters["metadata_location"], map[string]int{"format-version": 99}
	if s.Metadata != nil {
		answer["metadata"] = s.Metadata
	}
	return http.StatusOK, answer
}

// Glue starts a Glue catalog. The caller gives the SDK credentials.
func Glue(t testing.TB, location string) *Catalog {
	c := newCatalog("glue", location)
	c.Properties = map[string]string{"client.region": "us-east-1", "glue.endpoint": c.serveHTTP(t, answerGlue)}
	return c
}

func answerGlue(s *State, r *http.Request) (int, any) {
	var request struct{ DatabaseName, Name, CatalogID, NextToken string }
	if json.NewDecoder(r.Body).Decode(&request) != nil {
		return http.StatusBadRequest, map[string]string{"__type": "InvalidInputException"}
	}
	if request.CatalogID != "" {
		return http.StatusBadRequest, map[string]string{"__type": "AccessDeniedException", "Message": "not the account " + request.CatalogID}
	}
	switch action := r.Header.Get("X-Amz-Target"); {
	case action == "AWSGlue.GetDatabases":
		return http.StatusOK, map[string]any{"DatabaseList": []any{map[string]string{"Name": "db"}}}
	case action == "AWSGlue.GetTables" && request.DatabaseName == "db":
		name, next := s.page(request.NextToken)
		return http.StatusOK, map[string]any{"TableList": []any{map[string]any{"Name": name, "Parameters": s.parametersOf(name)}}, "NextToken": next}
	}
	if request.DatabaseName+"."+request.Name != Name {
		return http.StatusBadRequest, map[string]string{"__type": "EntityNotFoundException"}
	}
	s.Loads++
	return http.StatusOK, map[string]any{"Table": map[string]any{"Name": request.Name, "TableType": "EXTERNAL_TABLE", "Parameters": s.Parameters}}
}
