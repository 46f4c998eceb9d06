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
)

// delegationHeader asks for storage credentials.
const delegationHeader = "X-Iceberg-Access-Delegation"

var vendingRefusals = []int{http.StatusBadRequest, http.StatusForbidden, http.StatusUnprocessableEntity}

var errHidesKeys = errors.New("the catalog shows this encrypted table's snapshots without their keys, so any commit through it " +
	"could erase them: upgrade the catalog, or add --detached")

type restCatalog struct {
	identifier []string
	properties map[string]string
	transport  *http.Transport
	secrets    *secrets

	// session is nil until it is needed, and again after a failure.
	session *session
	vended  vended
	// mayDropVending holds until the first load, unless the user has set delegationHeader.
	mayDropVending, dropsVending bool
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

func newREST(identifier []string, properties map[string]string, secrets *secrets) (backend, string, error) {
	maps.DeleteFunc(properties, func(name, value string) bool { return value == "" && !strings.HasPrefix(name, "header.") })
	if properties["uri"] == "" {
		return nil, "", errors.New("a REST catalog needs its address: add --conf uri=https://HOST/PATH")
	}
	uri, err := parseHTTP(properties, "uri")
	if err == nil && properties["oauth2-server-uri"] != "" {
		_, err = parseHTTP(properties, "oauth2-server-uri")
	}
	if err != nil {
		return nil, "", err
	}
	if kind := properties["rest.auth.type"]; !slices.Contains([]string{"", "none", "oauth2", "sigv4"}, strings.ToLower(kind)) {
		return nil, "", fmt.Errorf("rest.auth.type is %q: icefs knows none, oauth2 and sigv4; for others, set header.Authorization", kind)
	}
	r := &restCatalog{identifier: identifier, properties: properties, transport: http.DefaultTransport.(*http.Transport).Clone(), secrets: secrets}
	r.mayDropVending = !slices.ContainsFunc(slices.Collect(maps.Keys(properties)), func(name string) bool {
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

// connect asks for the catalog's settings, which say where the table is.
func (r *restCatalog) connect(ctx context.Context) (*session, error) {
	s := &session{transport: r.transport, secrets: r.secrets, vends: !r.dropsVending}
	if err := s.configure(r.properties); err != nil {
		return nil, err
	}
	address := s.root.JoinPath("config")
	if warehouse := r.properties["warehouse"]; warehouse != "" {
		address.RawQuery = url.Values{"warehouse": {warehouse}}.Encode()
	}
	if err := s.call(ctx, askConfig, address.String(), nil, &s.config); err != nil {
		return nil, err
	}
	merged := map[string]string{}
	for _, layer := range []map[string]string{s.config.Defaults, r.properties, s.config.Overrides} {
		maps.Copy(merged, layer)
	}
	if err := s.configure(merged); err != nil {
		return nil, fmt.Errorf("in the catalog's own settings, %w", err)
	}
	var parts []string
	for _, part := range r.identifier { // Java's servers read a bare + as a space
		parts = append(parts, strings.ReplaceAll(url.QueryEscape(part), "+", "%20"))
	}
	namespace := strings.Join(parts[:len(parts)-1], cmp.Or(merged["namespace-separator"], "%1F"))
	s.tableAddress = s.root.JoinPath(merged["prefix"], "namespaces", namespace, "tables", parts[len(parts)-1]).String()
	return s, nil
}

// locate does without vended credentials if the catalog refuses the table with
// them, as Polaris does where it cannot vend, or the principal may read only metadata.
func (r *restCatalog) locate(ctx context.Context) (entry, error) {
	found, err := r.load(ctx)
	if f, failed := errors.AsType[*restFailure](err); failed && r.mayDropVending && f.step == askTable && slices.Contains(vendingRefusals, f.status) {
		r.dropsVending = true
		found, err = r.load(ctx)
		r.dropsVending = err == nil
	}
	if err == nil {
		r.mayDropVending = false // a later refusal must not cost a mount its credentials
	}
	return found, err
}

func (r *restCatalog) load(ctx context.Context) (_ entry, err error) {
	earlier := r.session
	if earlier == nil {
		r.session, err = r.connect(ctx)
	}
	var answer tableAnswer
	if err == nil {
		err = r.session.call(ctx, askTable, r.session.tableAddress, nil, &answer)
	}
	if err == nil {
		r.session.tableToken = cmp.Or(answer.Config["token"], r.session.tableToken)
		r.vended = vend(r.session.config, answer)
		return entry{location: answer.MetadataLocation, metadata: answer.Metadata}, nil
	}
	r.session = nil // the next one gets a new token, and the catalog's settings anew
	f, requested := errors.AsType[*restFailure](err)
	if !requested {
		return entry{}, err
	}
	mayPass := f.mayPass()
	switch {
	case earlier != nil && earlier.tableToken != "" && (f.unauthorized() || f.status == http.StatusForbidden):
		mayPass = true
	case f.unauthorized() && r.properties["token"] != "" && r.properties["credential"] != "":
		delete(r.properties, "token")
		mayPass = true
	case f.unauthorized():
		mayPass = earlier != nil
	}
	if err = f.explain(); mayPass {
		err = transient{err, f.retryAfter}
	}
	return entry{}, err
}

// commit needs the session of a load.
func (r *restCatalog) commit(ctx context.Context, change Change) (string, error) {
	type identifier struct {
		Namespace []string `json:"namespace"`
		Name      string   `json:"name"`
	}
	last := len(r.identifier) - 1
	body, err := json.Marshal(map[string]any{
		"identifier":   identifier{r.identifier[:last], r.identifier[last]},
		"requirements": append([]any{}, change.Requirements...),
		"updates":      append([]any{}, change.Updates...),
	})
	if err != nil {
		return "", err
	}
	var answer tableAnswer
	err = r.session.call(ctx, sendCommit, r.session.tableAddress, body, &answer)
	switch f, requested := errors.AsType[*restFailure](err); {
	case answer.MetadataLocation != "":
		return answer.MetadataLocation, nil
	case err == nil:
		err = errors.New("the answer has no metadata location")
	case !requested:
		return "", err
	case f.step != sendCommit || !f.connected.Load():
		return "", f.explain()
	case f.status == http.StatusConflict:
		return "", fmt.Errorf("%w (%v)", ErrConflict, err)
	case f.status >= 400 && f.status < 499 && f.status != http.StatusRequestTimeout: // proxies give 408 and 499 when they stop waiting
		return "", f.explain()
	}
	return "", UnknownOutcome(err)
}

func (c Change) addsSnapshot() bool {
	return slices.ContainsFunc(c.Updates, func(value any) bool {
		message, _ := json.Marshal(value)
		var update struct{ Action string }
		return json.Unmarshal(message, &update) == nil && update.Action == "add-snapshot"
	})
}

// hidesKeys recognises a catalog that does not know a snapshot's key-id. It
// writes each metadata file from what it knows, as it does this answer.
func hidesKeys(answered json.RawMessage) bool {
	type snapshot struct {
		KeyID string `json:"key-id"`
	}
	var metadata struct {
		Properties map[string]any
		Snapshots  []snapshot
	}
	return json.Unmarshal(answered, &metadata) == nil && metadata.Properties["encryption.key-id"] != nil &&
		len(metadata.Snapshots) > 0 && !slices.ContainsFunc(metadata.Snapshots, func(s snapshot) bool { return s.KeyID != "" })
}
