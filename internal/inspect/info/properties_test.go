package info

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSecretsAreHidden(t *testing.T) {
	for _, name := range []string{"s3.secret-access-key", "fs.s3a.access.key", "fs.azure.account.key.lake.dfs.core.windows.net", "adls.sas-token.lake", "s3.sse.key", "jdbc.Password", "apiKey"} {
		assert.Equal(t, hidden, withoutSecrets(map[string]string{name: "x"})[name], name)
	}
	plain := map[string]string{"encryption.key-id": "k", "encryption.data-key-length": "16", "primary-key": "id", "write.data.path": "abfss://lake@account.dfs.core.windows.net/t"}
	assert.Equal(t, plain, withoutSecrets(plain))
	shown := withoutSecrets(map[string]string{"source": "postgres://me:p@ss@db/shop?ssl=true&password=pw&a=b"})
	assert.Equal(t, "postgres://(hidden)@db/shop?ssl=true&password=(hidden)&a=b", shown["source"])
}
