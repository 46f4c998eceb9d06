// Package gcsstore reaches Google Cloud Storage through its JSON API.
package gcsstore

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"net/http"
	"strings"
	"sync"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	"google.golang.org/api/storage/v1"

	"icefs/internal/base/lazy"
	"icefs/internal/store"
	"icefs/internal/store/objstore"
)

// The properties have the names that Java's GCSFileIO gives them.
const (
	propHost          = "gcs.service.host"
	propToken         = "gcs.oauth2.token"
	propNoAuth        = "gcs.no-auth"
	propUserProject   = "gcs.user-project"
	propDecryptionKey = "gcs.decryption-key"
	propEncryptionKey = "gcs.encryption-key"
	propKMSKey        = "gcs.kms-key-name"
)

// PropertyNames are the properties that the driver reads, besides store.PatienceProperties.
var PropertyNames = []string{propHost, propToken, propNoAuth, propUserProject, propDecryptionKey, propEncryptionKey, propKMSKey}

// New returns the driver of gs:// locations.
func New(properties map[string]string) store.Driver {
	return objstore.New(objstore.Service{Prefix: "gcs", Check: check, Connect: connect, Forbidden: "\r\n", PartsInOrder: true}, properties)
}

var bucketName = lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9._-]{0,221}$`)

func check(bucket string, properties map[string]string) error {
	if !bucketName().MatchString(bucket) {
		return fmt.Errorf("%q is not the name of a bucket: write gs://BUCKET/FOLDER", bucket)
	}
	_, err := configure(properties)
	return err
}

// An api is the SDK's client with one set of credentials.
type api struct {
	server                     objstore.Server
	token, userProject, kmsKey string
	noAuth                     bool
	// readKey and writeKey are the headers that carry a customer's own key.
	readKey, writeKey http.Header

	defaultCredentials func() (*auth.Credentials, error)
	transport          http.RoundTripper
	http               *http.Client
	objects            *storage.ObjectsService
}

func configure(properties map[string]string) (*api, error) {
	s := store.Settings{Properties: properties}
	host := strings.TrimRight(cmp.Or(s.Endpoint(propHost), "https://storage.googleapis.com"), "/")
	a := &api{
		server: objstore.Server{Service: "Google Cloud Storage", Address: host, Property: propHost, CABundle: "SSL_CERT_FILE"},
		token:  properties[propToken], noAuth: s.Flag(propNoAuth), userProject: properties[propUserProject], kmsKey: properties[propKMSKey],
		readKey: customerKey(&s, propDecryptionKey), writeKey: customerKey(&s, propEncryptionKey),
	}
	if a.token != "" && a.noAuth {
		return nil, fmt.Errorf("%s and %s contradict each other: set one", propToken, propNoAuth)
	}
	return a, s.Err
}

func customerKey(s *store.Settings, name string) http.Header {
	if s.Properties[name] == "" {
		return nil
	}
	key, err := base64.StdEncoding.DecodeString(s.Properties[name])
	if err != nil || len(key) != 32 {
		s.Err = cmp.Or(s.Err, fmt.Errorf("%s is not a key: give 32 bytes in base64", name))
	}
	sum := sha256.Sum256(key)
	return http.Header{
		"X-Goog-Encryption-Algorithm": {"AES256"}, "X-Goog-Encryption-Key": {s.Properties[name]},
		"X-Goog-Encryption-Key-Sha256": {base64.StdEncoding.EncodeToString(sum[:])},
	}
}

// overlay uses a catalog's settings only with its own token, or else it could have the user's sent to any host.
func overlay(vended, own map[string]string) map[string]string {
	hasCredentials := func(p map[string]string) bool { return p[propToken] != "" || strings.EqualFold(p[propNoAuth], "true") }
	if hasCredentials(own) || !hasCredentials(vended) {
		return own
	}
	merged := maps.Clone(vended)
	maps.Copy(merged, own)
	return merged
}

func connect(ctx context.Context, c objstore.Connection) (objstore.API, error) {
	a, err := configure(overlay(c.Vended, c.Own))
	if err != nil {
		return nil, err
	}
	silent := slog.New(slog.DiscardHandler) // the SDK's debug log, which a variable turns on, would show tokens
	a.defaultCredentials = sync.OnceValues(func() (*auth.Credentials, error) {
		return credentials.DetectDefault(&credentials.DetectOptions{Scopes: []string{storage.DevstorageReadWriteScope}, Logger: silent})
	})
	client := *c.Client(nil)
	a.transport, client.Transport, a.http = client.Transport, a, &client
	service, err := storage.NewService(ctx, option.WithHTTPClient(a.http), option.WithEndpoint(a.server.Address+"/storage/v1/"), option.WithLogger(silent))
	if err != nil {
		return nil, err
	}
	a.objects = service.Objects
	return a, nil
}

// RoundTrip adds the credentials, and the project that pays.
func (a *api) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	if !a.noAuth {
		token, err := a.currentToken(request.Context())
		if err != nil {
			return nil, &objstore.Failure{
				Kind: objstore.BadCredentials, Cause: fmt.Sprintf("found no Google credentials that work (%.400q)", err.Error()),
				Remedy: fmt.Sprintf("run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS or %s; for a public bucket, set %s=true", propToken, propNoAuth),
			}
		}
		request.Header.Set("Authorization", "Bearer "+token)
	}
	if a.userProject != "" {
		request.Header.Set("X-Goog-User-Project", a.userProject)
	}
	if request.URL.Query().Get("alt") == "media" {
		// Otherwise the server would unpack an object that is marked as gzip, and ignore the range. The SDK refuses to send this.
		request.Header.Set("Accept-Encoding", "gzip")
	}
	return a.transport.RoundTrip(request)
}

func (a *api) currentToken(ctx context.Context) (string, error) {
	if a.token != "" {
		return a.token, nil
	}
	found, err := a.defaultCredentials()
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, objstore.RenewTimeout)
	defer cancel()
	token, err := found.Token(ctx) // the SDK keeps and renews it
	if err != nil {
		return "", err
	}
	return token.Value, nil
}

// The IAM permissions that a refusal names.
const (
	mayGet    = "storage.objects.get"
	mayList   = "storage.objects.list"
	mayCreate = "storage.objects.create"
	mayDelete = "storage.objects.delete"
)

// explain turns an error of the SDK into a failure. permission is the one that the request needs.
func (a *api) explain(err error, permission string) error {
	if err == nil {
		return nil
	}
	if f, ok := errors.AsType[*objstore.Failure](err); ok {
		return f
	}
	answer, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		return a.server.Unanswered(err)
	}
	var reason string
	if len(answer.Errors) > 0 {
		reason = answer.Errors[0].Reason
	}
	if a.token != "" {
		answer.Message = strings.ReplaceAll(answer.Message, a.token, "(hidden)")
	}
	f := a.server.Refusal(answer.Code, answer.Header, reason, answer.Message)
	switch status := answer.Code; {
	case status == http.StatusNotFound:
		f.Remedy = "check the bucket's name, " + propHost + ", and any proxy"
	case reason == "rateLimitExceeded", reason == "userRateLimitExceeded":
		f.Kind, f.Remedy = objstore.Temporary, objstore.Throttling
	case status == http.StatusUnauthorized && a.noAuth:
		f.Kind, f.Is, f.Remedy = objstore.Final, fs.ErrPermission, "check that everyone has "+permission+", or turn off "+propNoAuth
	case status == http.StatusForbidden:
		f.Is, f.Remedy = fs.ErrPermission, "check that the credentials have "+permission
	case status == http.StatusGone:
		f.Remedy = "the upload has expired: write the file again"
	case status == http.StatusBadRequest:
		f.Remedy = fmt.Sprintf("check %s, and whether the bucket needs %s or %s", propHost, propUserProject, propDecryptionKey)
	}
	return f
}
