package kms

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"
	"google.golang.org/api/option"
)

func TestAWSReadsRenewedCredentials(t *testing.T) {
	f := newFakeAWS(t, nil)
	file := filepath.Join(t.TempDir(), "credentials")
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
	logIn := func(id string) {
		require.NoError(t, os.WriteFile(file, []byte("[default]\naws_access_key_id="+id+"\naws_secret_access_key=test\n"), 0o600))
	}
	logIn("first")
	client := openQuick(t, map[string]string{"encryption.kms-type": "aws", "kms.endpoint": f.URL})
	wrapped := mustWrap(t, client, f.keyID)

	logIn("second")
	f.failNext(f.refusal(400, "ExpiredTokenException", "The security token included in the request is expired"))
	assertUnwraps(t, client, f.keyID, wrapped)
	assert.Contains(t, f.seen()[1].Header.Get("Authorization"), "Credential=second/")

	f.failNext(f.refusal(400, "UnrecognizedClientException", "The security token included in the request is invalid"))
	assertFails(t, client, f.keyID, wrapped, nil, "check the AWS credentials")
	logIn("third")
	assertUnwraps(t, client, f.keyID, wrapped)
	assert.Contains(t, f.seen()[1].Header.Get("Authorization"), "Credential=third/")
}

type revokedLogin struct{}

func (revokedLogin) Token() (*oauth2.Token, error) {
	return nil, &oauth2.RetrieveError{Response: &http.Response{StatusCode: http.StatusBadRequest}, ErrorCode: "invalid_grant"}
}

func TestGCPLooksForCredentialsAgainAfterARefusal(t *testing.T) {
	f := newFakeGCP(t, nil)
	p := f.client.provider.(*gcpProvider)
	valid := p.options
	p.options = append(slices.Clone(valid), option.WithTokenSource(revokedLogin{}))
	assertFails(t, f.client, f.keyID, testKEK, nil, "GOOGLE_APPLICATION_CREDENTIALS")
	p.options = valid
	assertUnwraps(t, f.client, f.keyID, mustWrap(t, f.client, f.keyID))
}

func TestVaultReplicaThatLacksARotation(t *testing.T) {
	f := newFakeVault(t, nil)
	wrapped := mustWrap(t, f.client, f.keyID)
	f.failNext(slices.Repeat([]http.HandlerFunc{f.refusal(400, "", "invalid ciphertext: version is too new")}, 5)...)
	assertFails(t, f.client, f.keyID, wrapped, nil, "too new")
	assertUnwraps(t, f.client, f.keyID, wrapped)
}
