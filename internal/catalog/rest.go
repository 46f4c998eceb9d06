package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"icefs/internal/base/retry"
)

// delegationHeader asks for storage credentials.
const delegationHeader = "X-Iceberg-Access-Delegation"

type restClient struct {
	properties map[string]string
	transport  *http.Transport
	// mustVend is set if the user has set delegationHeader.
	mustVend bool
	// tokenLapsed says that the property token was refused, so that credential has to do.
	tokenLapsed atomic.Bool

	connecting lock
	// session is nil until it is needed, and again after a failure.
	session atomic.Pointer[session]
}

// grants are what a REST catalog has given for one table. They never serve another.
type grants struct {
	token  string
	vended vended
	// loaded is set after the first load, which settles whether to ask for storage credentials.
	loaded, withoutVending bool
	// staged serves a new table until it exists.
	staged vended
}

type configAnswer struct {
	Defaults  map[string]string `json:"defaults"`
	Overrides map[string]string `json:"overrides"`
}

type tableAnswer struct {
	MetadataLocation   string            `json:"metadata-location"`
	Metadata           json.RawMessage   `json:"metadata"`
	Config             map[string]string `json:"config"`
	StorageCredentials []struct {
		Prefix string            `json:"prefix"`
		Config map[string]string `json:"config"`
	} `json:"storage-credentials"`
}

func newREST(properties map[string]string) (client, string, error) {
	maps.DeleteFunc(properties, func(name, value string) bool { return value == "" && !strings.HasPrefix(name, "header.") })
	if properties["uri"] == "" {
		return nil, "", errors.New("a REST catalog needs its address: add --conf uri=https://HOST/PATH")
	}
	uri, err := parseHTTP(properties, "uri")
	if err == nil {
		_, err = tokenServer(properties)
	}
	if err != nil {
		return nil, "", err
	}
	if kind := properties["rest.auth.type"]; !slices.Contains([]string{"", "none", "oauth2", "sigv4"}, strings.ToLower(kind)) {
		return nil, "", fmt.Errorf("rest.auth.type is %q: icefs knows none, oauth2 and sigv4; for others, set header.Authorization", kind)
	}
	r := &restClient{properties: properties, transport: http.DefaultTransport.(*http.Transport).Clone(), connecting: newLock()}
	r.mustVend = slices.ContainsFunc(slices.Collect(maps.Keys(properties)), func(name string) bool {
		return strings.EqualFold(name, "header."+delegationHeader)
	})
	return r, "the REST catalog at " + uri.String(), nil
}

// parseHTTP does not quote a bad value, which may hold a password.
func parseHTTP(properties map[string]string, name string) (*url.URL, error) {
	u, err := url.Parse(properties[name])
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil {
		return nil, fmt.Errorf("the property %s is not a web address: write https://HOST/PATH or http://HOST/PATH, with no user or password in it", name)
	}
	return u, nil
}

// tokenServer returns where to ask for a token. As in Java, a path lies beneath uri, even with a leading slash.
func tokenServer(properties map[string]string) (string, error) {
	const name = "oauth2-server-uri"
	server := cmp.Or(properties[name], "v1/oauth/tokens")
	if first, _, _ := strings.Cut(server, "/"); !strings.Contains(first, ":") && !strings.HasPrefix(server, "//") {
		server = strings.TrimRight(properties["uri"], "/") + "/" + strings.TrimPrefix(server, "/")
	}
	_, err := parseHTTP(map[string]string{name: server}, name)
	return server, err
}

// connect logs in, and asks for the catalog's settings.
func (r *restClient) connect(ctx context.Context) (*session, error) {
	s, own := &session{transport: r.transport, login: newLock()}, maps.Clone(r.properties)
	if r.tokenLapsed.Load() {
		delete(own, "token")
	}
	if err := s.configure(ctx, own); err != nil {
		return nil, err
	}
	address := s.root.JoinPath("config")
	if warehouse := own["warehouse"]; warehouse != "" {
		address.RawQuery = url.Values{"warehouse": {warehouse}}.Encode()
	}
	if err := s.do(ctx, call{step: askConfig, address: address.String()}, &s.config); err != nil {
		return nil, err
	}
	merged := map[string]string{}
	for _, layer := range []map[string]string{s.config.Defaults, own, s.config.Overrides} {
		maps.Copy(merged, layer)
	}
	if err := s.configure(ctx, merged); err != nil {
		return nil, fmt.Errorf("in the catalog's own settings, %w", err)
	}
	return s, nil
}

// withSession calls use, and explains its failure.
func (r *restClient) withSession(ctx context.Context, use func(*session) error) error {
	var s *session
	isNew, hasSpareLogin := false, r.properties["token"] != "" && r.properties["credential"] != "" && !r.tokenLapsed.Load()
	err := r.connecting.hold(ctx, func() (err error) {
		if s = r.session.Load(); s == nil {
			isNew = true
			s, err = r.connect(ctx)
			r.session.Store(s)
		}
		return err
	})
	if err == nil {
		err = use(s)
	}
	f, requested := errors.AsType[*restFailure](err)
	if !requested {
		return err
	}
	r.session.CompareAndSwap(s, nil) // the next one gets a new token, and the catalog's settings anew
	if f.unauthorized() && hasSpareLogin {
		r.tokenLapsed.Store(true)
	}
	if f.mayPass() || f.unauthorized() && (hasSpareLogin || !isNew) {
		return retry.Temporary(f.explain(), f.retryAfter)
	}
	return f.explain()
}

func (t *Table) restCall(s *session, step step, body []byte) call {
	return call{step, s.address(t.namespace(), "tables", t.name()), body, t.grants.token, !t.grants.withoutVending}
}

func (r *restClient) load(ctx context.Context, t *Table) (entry, error) {
	var answer tableAnswer
	err := r.withSession(ctx, func(s *session) error {
		g := &t.grants
		ask := func() error { return s.do(ctx, t.restCall(s, askTable, nil), &answer) }
		err := ask()
		if g.token != "" && refusedWith(err, http.StatusUnauthorized, statusTokenExpired, http.StatusForbidden) {
			g.token = "" // the catalog's own login gets a new one
			err = ask()
		}
		// Polaris refuses where it cannot vend, or the principal may read only metadata.
		// After the first load, a refusal must not cost a mount its credentials.
		if !g.loaded && !r.mustVend && refusedWith(err, http.StatusBadRequest, http.StatusForbidden, http.StatusUnprocessableEntity) {
			g.withoutVending = true
			err = ask()
			g.withoutVending = err == nil
		}
		if err == nil {
			g.loaded, g.token, g.vended = true, cmp.Or(answer.Config["token"], g.token), vend(s.config, answer)
		}
		return err
	})
	return entry{location: answer.MetadataLocation, metadata: answer.Metadata}, err
}

func refusedWith(err error, statuses ...int) bool {
	f, requested := errors.AsType[*restFailure](err)
	return requested && f.step == askTable && slices.Contains(statuses, f.status)
}

type listAnswer struct {
	Namespaces  [][]string
	Identifiers []struct{ Name string }
	Next        string `json:"next-page-token"`
}

// list reads a page. An empty token tells the server that it may send pages.
func (r *restClient) list(ctx context.Context, token string, address func(*session) string) (answer listAnswer, err error) {
	err = r.withSession(ctx, func(s *session) error {
		return s.do(ctx, call{step: askList, address: address(s) + "pageToken=" + url.QueryEscape(token)}, &answer)
	})
	return answer, err
}

func (r *restClient) namespaces(ctx context.Context, parent []string, token string) (page, error) {
	answer, err := r.list(ctx, token, func(s *session) string {
		if len(parent) == 0 {
			return s.address(nil) + "?"
		}
		return s.address(nil) + "?parent=" + s.spell(parent...) + "&"
	})
	// Glue and S3 Tables have no nested namespaces, and refuse to be asked for them.
	if f, requested := errors.AsType[*restFailure](err); requested && f.step == askList && f.status == http.StatusBadRequest && len(parent) > 0 && token == "" {
		return page{}, nil
	}
	found := page{next: answer.Next}
	for _, namespace := range answer.Namespaces {
		// A server without nested namespaces may ignore parent, and answer with the top again.
		if len(namespace) == len(parent)+1 && slices.Equal(namespace[:len(parent)], parent) {
			found.names = append(found.names, namespace[len(parent)])
		}
	}
	return found, err
}

func (r *restClient) tables(ctx context.Context, namespace []string, token string) (page, error) {
	answer, err := r.list(ctx, token, func(s *session) string { return s.address(namespace, "tables") + "?" })
	found := page{next: answer.Next}
	for _, identifier := range answer.Identifiers {
		found.names = append(found.names, identifier.Name)
	}
	return found, err
}
