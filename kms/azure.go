package kms

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/security/keyvault/azkeys"
	"github.com/apache/iceberg-go/encryption"

	"icefs/internal/base/lazy"
	"icefs/internal/base/retry"
)

const (
	azureURLProperty       = "azure.keyvault.url"
	azureAlgorithmProperty = "azure.keyvault.key-wrap-algorithm"

	checkAzureAccess = "check the credentials (az login, or AZURE_CLIENT_ID and its kin), that they may unwrapKey, or wrapKey to write, and that the key is enabled"
	maxAzureVersions = 200
)

type azureProvider struct {
	client    *azkeys.Client
	vault     *url.URL
	algorithm azkeys.EncryptionAlgorithm
}

func openAzure(properties map[string]string) (provider, error) {
	credential, err := azidentity.NewDefaultAzureCredential(nil)
	if err != nil {
		return nil, mendable(err.Error(), checkAzureAccess)
	}
	return newAzure(properties, credential, nil)
}

// newAzure takes a nil transport for the SDK's own.
func newAzure(properties map[string]string, credential azcore.TokenCredential, transport policy.Transporter) (provider, error) {
	vault, err := parseEndpoint(azureURLProperty, properties[azureURLProperty])
	if err != nil || vault.Scheme != "https" || vault.Path != "" {
		return nil, fmt.Errorf("set %s to https://NAME.vault.azure.net", azureURLProperty)
	}
	algorithm, err := chooseAlgorithm(properties, azureAlgorithmProperty, azkeys.EncryptionAlgorithmRSAOAEP256, azkeys.PossibleEncryptionAlgorithmValues())
	if err != nil {
		return nil, err
	}
	client, err := azkeys.NewClient(vault.String(), credential, &azkeys.ClientOptions{
		ClientOptions: azcore.ClientOptions{Transport: transport, Retry: policy.RetryOptions{MaxRetries: -1}},
	})
	if err != nil {
		return nil, err
	}
	return &azureProvider{client, vault, algorithm}, nil
}

var azureKeyName = lazy.Regexp(`^([0-9A-Za-z-]{1,127})(?:/([0-9A-Za-z]*))?$`)

// parseID takes NAME, NAME/VERSION, or the URL of either in the configured vault.
func (p *azureProvider) parseID(keyID string) (name, version string, err error) {
	if prefix := p.vault.String() + "/keys/"; len(keyID) > len(prefix) && strings.EqualFold(keyID[:len(prefix)], prefix) {
		keyID = keyID[len(prefix):]
	}
	parts := azureKeyName().FindStringSubmatch(keyID)
	if parts == nil {
		return "", "", noSuchKey("the id is not the name or URL of a key in "+p.vault.Host, "check "+azureURLProperty)
	}
	return parts[1], parts[2], nil
}

// javaID drops the vault's URL, which Java would put before the id once more.
func (p *azureProvider) javaID(keyID string) string {
	name, version, err := p.parseID(keyID)
	if err != nil || !strings.Contains(keyID, "://") {
		return keyID
	}
	return path.Join(name, version)
}

func (p *azureProvider) wrap(ctx context.Context, keyID string, key []byte) ([]byte, error) {
	name, version, err := p.parseID(keyID)
	if err != nil {
		return nil, err
	}
	answer, err := p.client.WrapKey(ctx, name, version, azkeys.KeyOperationParameters{Algorithm: &p.algorithm, Value: key}, nil)
	return answer.Result, err
}

func (p *azureProvider) unwrap(ctx context.Context, keyID string, wrapped []byte) ([]byte, error) {
	name, version, err := p.parseID(keyID)
	if err != nil {
		return nil, err
	}
	key, failed := p.unwrapWith(ctx, name, version, wrapped)
	switch {
	case failed == nil:
		return key, nil
	case version == "" && errors.Is(failed, encryption.ErrAuthenticationFailed):
		return p.unwrapWithAnyVersion(ctx, name, wrapped, failed)
	}
	return nil, failed
}

func (p *azureProvider) unwrapWith(ctx context.Context, name, version string, wrapped []byte) ([]byte, *failure) {
	answer, err := p.client.UnwrapKey(ctx, name, version, azkeys.KeyOperationParameters{Algorithm: &p.algorithm, Value: wrapped}, nil)
	if err == nil {
		return answer.Result, nil
	}
	failed := p.diagnose(err)
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok && refusal.StatusCode == http.StatusBadRequest && refusal.ErrorCode == "BadParameter" {
		failed = doesNotFit(failed.cause, checkWriter+", and with this "+azureAlgorithmProperty)
	}
	return nil, failed
}

// unwrapWithAnyVersion finds the version that was the newest when the key was
// wrapped, which Key Vault's ciphertext does not record. The key is said not to
// fit only if every version could be asked.
func (p *azureProvider) unwrapWithAnyVersion(ctx context.Context, name string, wrapped []byte, misfit *failure) ([]byte, error) {
	const newestMisfits = "the key's newest version does not fit, and "
	tried := 0
	for pages := p.client.NewListKeyPropertiesVersionsPager(name, nil); pages.More(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			failed := p.diagnose(err)
			if failed.passing {
				return nil, failed
			}
			return nil, mendable(newestMisfits+"its versions cannot be listed: "+failed.cause, "if the key was rotated, allow the credentials to list keys")
		}
		for _, item := range page.Value {
			if tried++; tried > maxAzureVersions {
				return nil, mendable(fmt.Sprintf("none of %d versions of the key fits", maxAzureVersions), checkWriter)
			}
			if item == nil || item.KID == nil {
				continue
			}
			switch key, failed := p.unwrapWith(ctx, name, item.KID.Version(), wrapped); {
			case failed == nil:
				return key, nil
			case failed.passing:
				return nil, failed
			case failed.verdict == nil:
				misfit = mendable(newestMisfits+"another cannot be used: "+failed.cause, "check that the key's older versions are enabled")
			}
		}
	}
	return nil, misfit
}

func (p *azureProvider) diagnose(err error) *failure {
	answer, ok := errors.AsType[*azcore.ResponseError](err)
	if !ok {
		return unanswered(err, checkAzureAccess)
	}
	var body struct{ Error struct{ Message string } }
	if payload, err := runtime.Payload(answer.RawResponse); err == nil {
		_ = json.Unmarshal(payload, &body) // the status is enough
	}
	cause := fmt.Sprintf("status %d %s: %s", answer.StatusCode, answer.ErrorCode, body.Error.Message)
	switch {
	case retry.TemporaryStatus(answer.StatusCode):
		return busy(cause, answer.StatusCode, answer.RawResponse.Header)
	case answer.ErrorCode == "KeyNotFound":
		return noSuchKey(cause, "check "+azureURLProperty)
	case answer.StatusCode == http.StatusBadRequest:
		return mendable(cause, "check that "+azureAlgorithmProperty+" suits the key")
	case answer.StatusCode == http.StatusNotFound:
		return mendable(cause, checkService)
	}
	return mendable(cause, checkAzureAccess)
}
