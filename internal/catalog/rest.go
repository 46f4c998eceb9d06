package catalog

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/apache/iceberg-go/table"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"icefs/internal/awsconf"
)

const (
	// statusTokenExpired is the REST specification's AuthenticationTimeoutResponse.
	statusTokenExpired = 419
	// delegationHeader asks for storage credentials. iceberg-go sends it unless it is set otherwise.
	delegationHeader = "X-Iceberg-Access-Delegation"
)

type restCatalog struct {
	identifier []string
	properties map[string]string
	options    []rest.Option
	sigV4      bool
	wire       *wire

	// session is nil until it is needed, and again after a failure.
	session *rest.Catalog
	vended  vended
	// mayDropVending holds until the first load, unless the user has set delegationHeader.
	mayDropVending, dropsVending bool
}

func newREST(identifier []string, properties map[string]string, secrets *secrets) (backend, string, error) {
	if properties["uri"] == "" {
		return nil, "", errors.New("a REST catalog needs its address: add --conf uri=https://HOST/PATH")
	}
	uri, err := parseHTTP(properties, "uri")
	if err != nil {
		return nil, "", err
	}
	if name := &identifier[len(identifier)-1]; strings.Contains(*name, "%") {
		*name = url.PathEscape(*name) // iceberg-go takes it for escaped, and would load another table
	}
	r := &restCatalog{identifier: identifier, properties: properties, wire: newWire(secrets), mayDropVending: true}
	switch kind := strings.ToLower(properties["rest.auth.type"]); kind {
	case "", "oauth2", "sigv4":
		r.sigV4 = kind == "sigv4" || strings.EqualFold(properties["rest.sigv4-enabled"], "true")
	case "none":
		delete(properties, "token")
		delete(properties, "credential")
	default:
		return nil, "", fmt.Errorf("rest.auth.type is %q: icefs knows none, oauth2 and sigv4; for others, set header.Authorization", kind)
	}
	headers := map[string]string{}
	for name, value := range properties {
		if header, found := strings.CutPrefix(name, "header."); found {
			headers[name] = value
			r.mayDropVending = r.mayDropVending && !strings.EqualFold(header, delegationHeader)
		}
	}
	r.options = []rest.Option{
		rest.WithCustomTransport(r.wire), rest.WithAdditionalProps(headers),
		rest.WithWarehouseLocation(properties["warehouse"]), rest.WithPrefix(properties["prefix"]),
		rest.WithCredential(properties["credential"]), rest.WithScope(properties["scope"]),
		rest.WithAudience(properties["audience"]), rest.WithResource(properties["resource"]),
	}
	if properties["oauth2-server-uri"] != "" {
		server, err := parseHTTP(properties, "oauth2-server-uri")
		if err != nil {
			return nil, "", err
		}
		r.options = append(r.options, rest.WithAuthURI(server))
	}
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

func (r *restCatalog) connect(ctx context.Context) (err error) {
	p := r.properties
	options := append([]rest.Option{rest.WithOAuthToken(p["token"])}, r.options...)
	if r.dropsVending {
		options = append(options, rest.WithHeaders(map[string]string{delegationHeader: ""}))
	}
	if r.sigV4 {
		config, err := awsconf.Load(ctx, p)
		if err != nil {
			return err
		}
		region := cmp.Or(p["rest.signing-region"], config.Region)
		if region == "" {
			return errors.New("no region is set to sign requests for: add --conf rest.signing-region=REGION")
		}
		if id := p["rest.access-key-id"]; id != "" {
			config.Credentials = credentials.NewStaticCredentialsProvider(id, p["rest.secret-access-key"], p["rest.session-token"])
		}
		options = append(options, rest.WithAwsConfig(config), rest.WithSigV4RegionSvc(region, p["rest.signing-name"]))
	}
	r.session, err = rest.NewCatalog(ctx, "icefs", p["uri"], options...)
	return err
}

// locate does without vended credentials if the catalog refuses the table with
// them, as Polaris does where it cannot vend, or the principal may read only metadata.
func (r *restCatalog) locate(ctx context.Context) (string, error) {
	location, err := r.load(ctx)
	if call := r.wire.call; r.mayDropVending && call.step == askTable && slices.Contains(vendingRefusals, call.status) {
		r.dropsVending = true
		location, err = r.load(ctx)
		r.dropsVending = err == nil
	}
	if err == nil {
		r.mayDropVending = false // a later refusal must not cost a mount its credentials
	}
	return location, err
}

var vendingRefusals = []int{http.StatusBadRequest, http.StatusForbidden, http.StatusUnprocessableEntity}

func (r *restCatalog) load(ctx context.Context) (_ string, err error) {
	call := r.wire.begin(ctx)
	hadSession := r.session != nil
	if !hadSession {
		err = r.connect(ctx)
	}
	if err == nil {
		_, err = r.session.LoadTable(aboutTable(ctx), r.identifier)
	}
	if err == nil {
		r.vended = vend(r.wire.config, call.answer)
		return call.answer.MetadataLocation, nil
	}
	if r.session != nil { // the next one gets a new token, and the catalog's settings anew
		_ = r.session.Close()
		r.session = nil
	}
	var mayPass bool
	switch call.status {
	case http.StatusUnauthorized, statusTokenExpired:
		mayPass = hadSession
		if r.properties["token"] != "" && r.properties["credential"] != "" {
			delete(r.properties, "token")
			mayPass = true
		}
	case http.StatusRequestTimeout, http.StatusTooManyRequests:
		mayPass = true
	default:
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](call.broken)
		mayPass = call.broken != nil && !untrusted || call.status >= 500 && call.status != http.StatusNotImplemented
	}
	if err = call.explain(err); mayPass {
		err = transient{err}
	}
	return "", err
}

func (r *restCatalog) commit(ctx context.Context, requirements, updates []json.RawMessage) (string, error) {
	rawRequirements, rawUpdates := []table.Requirement{}, []table.Update{}
	for _, message := range requirements {
		rawRequirements = append(rawRequirements, rawRequirement{RawMessage: message})
	}
	for _, message := range updates {
		rawUpdates = append(rawUpdates, rawUpdate{RawMessage: message})
	}
	if addsSnapshot(updates) && hidesKeys(r.wire.call.answer.Metadata) {
		return "", errors.New("the catalog shows this encrypted table's snapshots without their keys, so any commit through it " +
			"could erase them: upgrade the catalog, or add --detached")
	}
	call := r.wire.begin(ctx)
	_, err := r.session.UpdateTable(aboutTable(ctx), r.identifier, rawRequirements, rawUpdates)
	if call.answer.MetadataLocation != "" {
		return call.answer.MetadataLocation, nil
	}
	if err == nil {
		err = errors.New("the answer has no metadata location")
	}
	switch {
	case !call.commitSent:
		return "", call.explain(err)
	case call.status == http.StatusConflict:
		return "", fmt.Errorf("%w (%v)", ErrConflict, err)
	case call.status >= 400 && call.status < 499 && call.status != http.StatusRequestTimeout: // proxies give 408 and 499 when they stop waiting
		return "", call.explain(err)
	}
	return "", fmt.Errorf("%w (%w): look at `icefs log` before trying again", ErrUnknownOutcome, call.cause(err))
}

func addsSnapshot(updates []json.RawMessage) bool {
	return slices.ContainsFunc(updates, func(message json.RawMessage) bool {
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

// These marshal as their RawMessage. UpdateTable calls nothing else on them.
type (
	rawRequirement struct {
		table.Requirement
		json.RawMessage
	}
	rawUpdate struct {
		table.Update
		json.RawMessage
	}
)
