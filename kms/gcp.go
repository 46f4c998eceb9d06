package kms

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"

	"cloud.google.com/go/auth"
	"golang.org/x/oauth2"
	"google.golang.org/api/cloudkms/v1"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"icefs/internal/base/retry"
)

const (
	gcpEndpointProperty = "gcp.kms.endpoint"
	gcpTokenProperty    = "gcs.oauth2.token"
	gcpNoAuthProperty   = "gcs.no-auth"

	checkGCPAccess = "check the credentials (GOOGLE_APPLICATION_CREDENTIALS or " + gcpTokenProperty +
		"), and that they have roles/cloudkms.cryptoKeyDecrypter on the key, or cryptoKeyEncrypterDecrypter to write"
)

// gcpProvider uses Google's REST client, which is far smaller than its gRPC one.
type gcpProvider struct {
	options []option.ClientOption
	token   string
	service atomic.Pointer[cloudkms.Service]
}

func openGCP(properties map[string]string) (provider, error) {
	p := &gcpProvider{token: properties[gcpTokenProperty]}
	// The SDK's debug log, which a variable turns on, would show keys.
	p.options = append(p.options, option.WithLogger(slog.New(slog.DiscardHandler)), option.WithTelemetryDisabled())
	if endpoint := properties[gcpEndpointProperty]; endpoint != "" {
		if !strings.Contains(endpoint, "://") { // Java takes HOST:PORT
			endpoint = "https://" + endpoint
		}
		u, err := parseEndpoint(gcpEndpointProperty, endpoint)
		if err != nil {
			return nil, err
		}
		p.options = append(p.options, option.WithEndpoint(u.String()+"/"))
	}
	if p.token != "" {
		p.options = append(p.options, option.WithTokenSource(oauth2.StaticTokenSource(&oauth2.Token{AccessToken: p.token})))
	} else if strings.EqualFold(properties[gcpNoAuthProperty], "true") {
		p.options = append(p.options, option.WithoutAuthentication())
	}
	return p, nil
}

var (
	gcpKeyName = regexp.MustCompile(`^(projects/\w[\w.:-]*/locations/[\w-]+/keyRings/[\w-]+/cryptoKeys/[\w-]+)(/cryptoKeyVersions/[\w-]+)?$`)
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func crc32c(data []byte) int64 { return int64(crc32.Checksum(data, castagnoli)) }

// connect checks keyID and returns it without a version. It looks for
// credentials only now, because that may ask the network.
func (p *gcpProvider) connect(ctx context.Context, keyID string) (keys *cloudkms.ProjectsLocationsKeyRingsCryptoKeysService, name string, err error) {
	parts := gcpKeyName.FindStringSubmatch(keyID)
	if parts == nil {
		return nil, "", noSuchKey("the id is not of the form projects/P/locations/L/keyRings/R/cryptoKeys/K", checkWriter)
	}
	service := p.service.Load()
	if service == nil {
		if service, err = cloudkms.NewService(context.WithoutCancel(ctx), p.options...); err != nil {
			return nil, "", err
		}
		p.service.Store(service)
	}
	return service.Projects.Locations.KeyRings.CryptoKeys, parts[1], nil
}

// javaID drops the version, which Java would send to Decrypt too.
func (p *gcpProvider) javaID(keyID string) string {
	if parts := gcpKeyName.FindStringSubmatch(keyID); parts != nil {
		return parts[1]
	}
	return keyID
}

func (p *gcpProvider) wrap(ctx context.Context, keyID string, key []byte) ([]byte, error) {
	keys, _, err := p.connect(ctx, keyID)
	if err != nil {
		return nil, err
	}
	answer, err := keys.Encrypt(keyID, &cloudkms.EncryptRequest{
		Plaintext:       base64.StdEncoding.EncodeToString(key),
		PlaintextCrc32c: crc32c(key),
		ForceSendFields: []string{"PlaintextCrc32c"},
	}).Context(ctx).Do()
	if err != nil {
		return nil, err
	}
	if !answer.VerifiedPlaintextCrc32c {
		return nil, outage("the service did not verify the request's CRC32C")
	}
	return decodeChecked(answer.Ciphertext, answer.CiphertextCrc32c)
}

func (p *gcpProvider) unwrap(ctx context.Context, keyID string, wrapped []byte) ([]byte, error) {
	keys, name, err := p.connect(ctx, keyID) // Decrypt refuses a version: the ciphertext names it
	if err != nil {
		return nil, err
	}
	answer, err := keys.Decrypt(name, &cloudkms.DecryptRequest{
		Ciphertext:       base64.StdEncoding.EncodeToString(wrapped),
		CiphertextCrc32c: crc32c(wrapped),
	}).Context(ctx).Do()
	if err != nil {
		return nil, err
	}
	return decodeChecked(answer.Plaintext, answer.PlaintextCrc32c)
}

func decodeChecked(encoded string, checksum int64) ([]byte, error) {
	data, ok := decodeKey(encoded)
	if !ok || crc32c(data) != checksum {
		return nil, outage("the answer fails its CRC32C")
	}
	return data, nil
}

func (p *gcpProvider) diagnose(err error) *failure {
	failed := gcpFailure(err).hiding(p.token)
	if failed.remedy == checkGCPAccess {
		p.service.Store(nil) // the SDK reads its credentials file only once, and a new login replaces it
	}
	return failed
}

func gcpFailure(err error) *failure {
	// net/http hands on the token service's refusal as if the network had failed.
	if refusal, ok := errors.AsType[*auth.Error](err); ok && refusal.Response != nil && !retry.TemporaryStatus(refusal.Response.StatusCode) {
		return mendable(refusal.Error(), checkGCPAccess)
	}
	answer, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		return unanswered(err, checkGCPAccess)
	}
	cause := fmt.Sprintf("status %d: %s", answer.Code, cmp.Or(answer.Message, http.StatusText(answer.Code)))
	switch invalid := answer.Code == http.StatusBadRequest; {
	case retry.TemporaryStatus(answer.Code), invalid && strings.Contains(answer.Message, "checksum"):
		return busy(cause, answer.Code, answer.Header)
	case answer.Message == "": // not from the KMS, so it says nothing about the key
		return mendable(cause, checkService)
	case answer.Code == http.StatusNotFound:
		return noSuchKey(cause, "check that the key still exists in that project")
	case invalid && strings.Contains(answer.Message, "Decryption failed"):
		return doesNotFit(cause, checkWriter)
	case invalid:
		return mendable(cause, "check that the key is for symmetric encryption, and that its versions are enabled")
	}
	return mendable(cause, checkGCPAccess)
}
