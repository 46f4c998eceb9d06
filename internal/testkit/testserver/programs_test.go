package testserver

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// The tests of internal/store run the other servers.
func TestVaultTakesOnlyItsToken(t *testing.T) {
	mounts := Vault(t) + "/v1/sys/mounts"
	assert.True(t, answers(mounts, "X-Vault-Token", VaultToken)(t.Context()))
	assert.False(t, answers(mounts, "X-Vault-Token", "another")(t.Context()))
}
