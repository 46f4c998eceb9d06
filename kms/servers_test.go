package kms

import (
	"encoding/base64"
	"testing"

	"github.com/apache/iceberg-go/encryption"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	awskms "github.com/aws/aws-sdk-go-v2/service/kms"
	vault "github.com/hashicorp/vault/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testserver"
)

func TestMoto(t *testing.T) {
	url := testserver.Moto(t).URL
	isolate(t)
	admin := awskms.New(awskms.Options{BaseEndpoint: &url, Region: "eu-west-1", Credentials: credentials.NewStaticCredentialsProvider("test", "test", "")})
	created, err := admin.CreateKey(t.Context(), &awskms.CreateKeyInput{})
	require.NoError(t, err)
	arn := *created.KeyMetadata.Arn
	_, err = admin.CreateAlias(t.Context(), &awskms.CreateAliasInput{AliasName: aws.String("alias/orders"), TargetKeyId: created.KeyMetadata.KeyId})
	require.NoError(t, err)
	theirs, err := admin.Encrypt(t.Context(), &awskms.EncryptInput{KeyId: &arn, Plaintext: testKEK})
	require.NoError(t, err)

	properties := map[string]string{"encryption.kms-type": "aws", "kms.endpoint": url}
	elsewhere := openQuick(t, properties, map[string]string{"client.region": "us-east-1"})
	assertUnwraps(t, elsewhere, arn, theirs.CiphertextBlob)
	assertUnwraps(t, elsewhere, arn, mustWrap(t, elsewhere, arn))
	_, err = elsewhere.WrapKey(t.Context(), "alias/orders", testKEK)
	assert.ErrorIs(t, err, encryption.ErrUnknownKeyID)

	client := openQuick(t, properties, map[string]string{"client.region": "eu-west-1"})
	wrapped := mustWrap(t, client, "alias/orders")
	assertUnwraps(t, client, "alias/orders", wrapped)
	wrapped[len(wrapped)-1] ^= 1
	assertFails(t, client, arn, wrapped, encryption.ErrAuthenticationFailed, "InvalidCiphertextException")
}

func TestRealVault(t *testing.T) {
	url := testserver.Vault(t)
	isolate(t)
	t.Setenv("VAULT_ADDR", url)
	t.Setenv("VAULT_TOKEN", testserver.VaultToken)
	admin, err := vault.NewClient(nil)
	require.NoError(t, err)
	write := func(path string, data object) *vault.Secret {
		secret, err := admin.Logical().WriteWithContext(t.Context(), path, data)
		require.NoError(t, err)
		return secret
	}
	write("sys/mounts/team/keys", object{"type": "transit"})
	write("team/keys/keys/orders", nil)
	write("team/keys/keys/other", nil)
	theirs := []byte(write("team/keys/encrypt/orders", object{"plaintext": base64.StdEncoding.EncodeToString(testKEK)}).Data["ciphertext"].(string))
	write("team/keys/keys/orders/rotate", nil)

	properties := map[string]string{"encryption.kms-type": "vault", "kms.vault.mount": "team/keys"}
	client := openQuick(t, properties)
	ours := mustWrap(t, client, "orders")
	assert.Regexp(t, "^vault:v2:", string(ours))
	assertUnwraps(t, client, "orders", ours)
	assertUnwraps(t, client, "orders", theirs)
	for _, misfit := range [][]byte{theirs, testKEK, []byte("vault:v1:AAAA"), []byte("vault:v1:!")} {
		assertFails(t, client, "other", misfit, encryption.ErrAuthenticationFailed, "does not fit")
	}
	assertFails(t, client, "other", ours, nil, "version is too new") // a lagging replica says the same
	_, err = client.WrapKey(t.Context(), "ordres", testKEK)
	assert.ErrorIs(t, err, encryption.ErrUnknownKeyID)
	assertFails(t, client, "ordres", ours, encryption.ErrUnknownKeyID, "key not found") // so the wrap did not create it
	assertFails(t, openQuick(t, properties, map[string]string{"kms.vault.mount": "absent"}), "orders", ours, nil, "check kms.vault.mount")

	weak := openQuick(t, properties, map[string]string{"kms.vault.token": write("auth/token/create", object{"policies": []string{"icefs"}}).Auth.ClientToken})
	assertFails(t, weak, "orders", ours, nil, "permission denied")
	write("sys/policies/acl/icefs", object{"policy": `path "team/keys/+/orders" { capabilities = ["update"] }`})
	assertUnwraps(t, weak, "orders", mustWrap(t, weak, "orders"))

	write("team/keys/keys/orders/config", object{"min_decryption_version": 2})
	assertFails(t, client, "orders", theirs, nil, "min_decryption_version")
	write("sys/seal", nil)
	assertFails(t, client, "orders", ours, nil, "in 4 attempts")
}
