package kms

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	vault "github.com/hashicorp/vault/api"

	"icefs/internal/base/retry"
)

const (
	vaultAddressProperty   = "kms.vault.address"
	vaultTokenProperty     = "kms.vault.token"
	vaultNamespaceProperty = "kms.vault.namespace"
	vaultMountProperty     = "kms.vault.mount"

	checkVaultAccess = "check the token (VAULT_TOKEN or ~/.vault-token), and that its policy has update on the key's decrypt path, or encrypt to write"
	checkVaultMount  = "check " + vaultMountProperty + " and " + vaultNamespaceProperty
)

// vaultProvider uses the transit engine. A wrapped key is Vault's text, "vault:v1:...".
type vaultProvider struct {
	client *vault.Client
	mount  string
	token  string
}

func openVault(properties map[string]string) (provider, error) {
	// The package's default is a port on this machine, where anyone may listen for the token.
	address := cmp.Or(properties[vaultAddressProperty], os.Getenv(vault.EnvVaultAgentAddr), os.Getenv(vault.EnvVaultAddress))
	if address == "" {
		return nil, fmt.Errorf("no address is set: set %s or VAULT_ADDR", vaultAddressProperty)
	}
	if !strings.HasPrefix(address, "unix:///") {
		if _, err := parseEndpoint(vaultAddressProperty+" or VAULT_ADDR", address); err != nil {
			return nil, err
		}
	}
	config := vault.DefaultConfig()
	config.Address, config.AgentAddress, config.MaxRetries = address, "", 0
	client, err := vault.NewClient(config)
	if err != nil {
		return nil, mendable(err.Error(), "check the VAULT_ variables")
	}
	if namespace := properties[vaultNamespaceProperty]; namespace != "" {
		client.SetNamespace(namespace)
	}
	return &vaultProvider{client, cmp.Or(properties[vaultMountProperty], "transit"), cmp.Or(properties[vaultTokenProperty], client.Token())}, nil
}

// currentToken reads ~/.vault-token each time, so that a new login reaches a
// running mount. No token is fine behind a Vault proxy, which adds its own.
func (p *vaultProvider) currentToken() (string, error) {
	home, err := os.UserHomeDir()
	if p.token != "" || err != nil {
		return strings.TrimSpace(p.token), nil
	}
	token, err := os.ReadFile(filepath.Join(home, ".vault-token"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return strings.TrimSpace(string(token)), nil
}

var vaultKeyName = regexp.MustCompile(`^\w([\w.-]*\w)?$`)

// connect checks keyID, and returns the client with its current token.
func (p *vaultProvider) connect(keyID string) (*vault.Logical, error) {
	if !vaultKeyName.MatchString(keyID) {
		return nil, noSuchKey("the id is not the name of a transit key", checkWriter)
	}
	token, err := p.currentToken()
	if err != nil {
		return nil, err
	}
	p.client.SetToken(token)
	return p.client.Logical(), nil
}

func (p *vaultProvider) wrap(ctx context.Context, keyID string, key []byte) ([]byte, error) {
	logical, err := p.connect(keyID)
	if err != nil {
		return nil, err
	}
	// Given a strong token, encrypt would create a key whose name was mistyped.
	// A weak token may not read keys, so an error here means nothing.
	if found, err := logical.ReadWithContext(ctx, path.Join(p.mount, "keys", keyID)); err == nil && found == nil {
		return nil, noSuchKey("there is no such transit key", "create it, or "+checkVaultMount)
	}
	wrapped, err := p.post(ctx, path.Join("encrypt", keyID), map[string]any{"plaintext": key}, "ciphertext")
	return []byte(wrapped), err
}

func (p *vaultProvider) unwrap(ctx context.Context, keyID string, wrapped []byte) ([]byte, error) {
	if _, err := p.connect(keyID); err != nil {
		return nil, err
	}
	encoded, err := p.post(ctx, path.Join("decrypt", keyID), map[string]any{"ciphertext": string(wrapped)}, "plaintext")
	if key, ok := decodeKey(encoded); ok {
		return key, err
	}
	return nil, outage("the answer is not base64")
}

// post returns one field of the answer. Vault's errors lack the headers, so it looks for Retry-After itself.
func (p *vaultProvider) post(ctx context.Context, endpoint string, body map[string]any, field string) (value string, err error) {
	var wait time.Duration
	client := p.client.WithResponseCallbacks(func(r *vault.Response) { wait = retry.After(r.StatusCode, r.Header) })
	answer, err := client.Logical().WriteWithContext(ctx, path.Join(p.mount, endpoint), body)
	if err != nil {
		failed := p.diagnose(err)
		failed.retryAfter = wait
		return "", failed
	}
	if answer != nil {
		value, _ = answer.Data[field].(string)
	}
	return value, nil
}

func (p *vaultProvider) diagnose(err error) *failure {
	return vaultFailure(err).hiding(p.client.Token())
}

func vaultFailure(err error) *failure {
	answer, ok := errors.AsType[*vault.ResponseError](err)
	if !ok {
		return unanswered(err, checkVaultAccess)
	}
	said := strings.Join(answer.Errors, "; ")
	cause := fmt.Sprintf("status %d: %s", answer.StatusCode, said)
	switch invalid := answer.StatusCode == http.StatusBadRequest; {
	case retry.TemporaryStatus(answer.StatusCode), answer.StatusCode == http.StatusPreconditionFailed: // a replica lags
		return outage(cause)
	case answer.StatusCode == http.StatusNotFound:
		return mendable(cause, checkVaultMount)
	case invalid && strings.Contains(said, "version is too new"): // a replica may not have the key's rotation yet
		return &failure{cause: cause, remedy: checkWriter, passing: true}
	case invalid && strings.Contains(said, "key not found"):
		return noSuchKey(cause, checkVaultMount)
	case invalid && (strings.Contains(said, "message authentication failed") || strings.Contains(said, "invalid ciphertext")):
		return doesNotFit(cause, checkWriter)
	case invalid:
		return mendable(cause, "check the key's type and its min_decryption_version")
	}
	return mendable(cause, checkVaultAccess)
}
