package kerberos

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSettingsAsRHELShipsThem(t *testing.T) {
	const shipped = `includedir /etc/krb5.conf.d/

[logging]
    default = FILE:/var/log/krb5libs.log

[libdefaults]
    dns_lookup_realm = false
    ticket_lifetime = 24h
    renew_lifetime = 7d
    rdns = false
    pkinit_anchors = FILE:/etc/pki/tls/certs/ca-bundle.crt
    spake_preauth_groups = edwards25519
    dns_canonicalize_hostname = fallback
    qualify_shortname = ""
    default_realm = EXAMPLE.TEST
    default_ccache_name = KEYRING:persistent:%{uid}

[realms]
EXAMPLE.TEST = {
    kdc = 127.0.0.1:88
}
`
	path := filepath.Join(t.TempDir(), "krb5.conf")
	t.Setenv("KRB5_CONFIG", path)
	for _, text := range []string{shipped, strings.ReplaceAll(shipped, "\n", "\r\n"), strings.ReplaceAll(shipped, " = fallback", "=FALLBACK")} {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		settings, err := readSettings()
		require.NoError(t, err)
		assert.Equal(t, "EXAMPLE.TEST", settings.LibDefaults.DefaultRealm)
		assert.Equal(t, []string{"127.0.0.1:88"}, settings.Realms[0].KDC)
	}
	require.NoError(t, os.Remove(path))
	_, err := readSettings()
	assert.ErrorContains(t, err, "point KRB5_CONFIG")
}
