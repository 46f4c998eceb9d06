package testserver

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Realm is that of a KDC.
const Realm = "ICEFS.TEST"

// A KDC is MIT's Kerberos server.
type KDC struct {
	// Config is its krb5.conf. Keytab has the keys of all its principals.
	Config, Keytab string
}

// Kerberos runs a KDC with these principals until the test ends. It looks nothing up in DNS.
func Kerberos(t testing.TB, principals ...string) *KDC {
	t.Helper()
	program, dir, port := find(t, "krb5kdc"), t.TempDir(), freePorts(t, 1)[0]
	k, address := &KDC{filepath.Join(dir, "krb5.conf"), filepath.Join(dir, "keytab")}, net.JoinHostPort(loopback, port)
	require.NoError(t, os.WriteFile(k.Config, fmt.Appendf(nil, `[libdefaults]
default_realm = %[1]s
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
rdns = false
udp_preference_limit = 1
[realms]
%[1]s = {
  kdc = %[2]s
  kdc_listen = %[2]s
  kdc_tcp_listen = %[2]s
  database_name = %[3]s/database
  key_stash_file = %[3]s/stash
}
`, Realm, address, dir), 0o600))
	k.run(t, "kdb5_util", "create", "-s", "-P", "test")
	for _, principal := range principals {
		k.run(t, "kadmin.local", "addprinc", "-randkey", principal)
		k.run(t, "kadmin.local", "ktadd", "-k", k.Keytab, principal)
	}
	start(t, dir, program, []string{"-n"}, func(ctx context.Context) bool {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return err == nil && conn.Close() == nil
	}, k.environment()...)
	return k
}

func (k *KDC) environment() []string {
	return []string{"KRB5_CONFIG=" + k.Config, "KRB5_KDC_PROFILE=" + k.Config}
}

func (k *KDC) run(t testing.TB, program string, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), find(t, program), args...)
	command.Env = k.environment()
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s: %s", program, output)
}

// Kinit puts a ticket with a lifetime such as "1h" into a cache file.
func (k *KDC) Kinit(t testing.TB, principal, lifetime, cache string) {
	t.Helper()
	k.run(t, "kinit", "-k", "-t", k.Keytab, "-l", lifetime, "-c", "FILE:"+cache, principal)
}

// JavaOptions is the variable that leads a JVM to the KDC.
func (k *KDC) JavaOptions() string { return "JAVA_TOOL_OPTIONS=-Djava.security.krb5.conf=" + k.Config }
