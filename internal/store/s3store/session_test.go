package s3store

import (
	"context"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testserver"
)

// A catalog vends token-1, token-2 and so on.
type catalog struct {
	asked atomic.Int64
	down  atomic.Bool
}

func (c *catalog) attach(o *Options) {
	o.Vended = func(context.Context) (map[string]string, time.Time, error) {
		if c.down.Load() {
			return nil, time.Time{}, fs.ErrPermission
		}
		return map[string]string{
			propAccessKey: "vended", propSecretKey: "secret", propSessionToken: fmt.Sprint("token-", c.asked.Add(1)),
		}, time.Now().Add(time.Hour), nil
	}
}

func withoutKeys(o *Options) {
	delete(o.Properties, propAccessKey)
	delete(o.Properties, propSecretKey)
}

func bearing(token string) testserver.Match {
	return func(q testserver.Request) bool { return q.Header.Get("X-Amz-Security-Token") == token }
}

func TestExpiredVendedCredentialsAreRenewedOnce(t *testing.T) {
	var c catalog
	r := newRig(t, withoutKeys, c.attach)
	r.put("f.bin", 1)
	assert.Zero(t, c.asked.Load())
	r.proxy.Inject(bearing("token-1"), testserver.Always, testserver.ExpiredToken)
	var readers sync.WaitGroup
	for range 16 {
		readers.Go(func() { assert.NoError(t, r.StatError("f.bin")) })
	}
	readers.Wait()
	assert.EqualValues(t, 2, c.asked.Load())
}

func TestACatalogsRefusalIsNotTheObjects(t *testing.T) {
	var c catalog
	c.down.Store(true)
	err := newRig(t, withoutKeys, c.attach).StatError("f.bin")
	assert.ErrorContains(t, err, "the catalog gave no credentials")
	assert.False(t, isAbsent(err), err)
}

func TestTheUsersCredentialsWinWhole(t *testing.T) {
	r := newRig(t, new(catalog).attach)
	r.Names("")
	header := r.proxy.Requests(everything)[0].Header
	assert.Contains(t, header.Get("Authorization"), "Credential=test/")
	assert.Empty(t, header.Get("X-Amz-Security-Token"))
}

func TestACredentialsFileIsReadAgainAfterExpiry(t *testing.T) {
	file := filepath.Join(t.TempDir(), "credentials")
	save := func(token string) {
		require.NoError(t, os.WriteFile(file, []byte("[default]\naws_access_key_id=a\naws_secret_access_key=b\naws_session_token="+token), 0o600))
	}
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
	r := newRig(t, withoutKeys)
	assert.ErrorContains(t, r.StatError("f.bin"), "found no AWS credentials")
	save("old")
	r.Names("")
	r.proxy.Inject(bearing("old"), testserver.Always, testserver.ExpiredToken)
	save("new")
	r.Names("")
	assert.Len(t, r.proxy.Requests(bearing("new")), 1)
}

func TestBadSettingsNameTheProperty(t *testing.T) {
	for name, value := range map[string]string{
		propEndpoint: "localhost:9000", propPathStyle: "yes", propAccessKey: "alone", propSessionToken: "alone",
		propRetries: "-1", propSocketTimeout: "5s", propSSEType: "custom",
	} {
		_, err := New(map[string]string{name: value}).Open(t.Context(), "s3://lake")
		assert.ErrorContains(t, err, name)
	}
	for _, location := range []string{"s3://", "s3:///key", "s3://a b/key", "s3:/lake"} {
		_, err := New(nil).Open(t.Context(), location)
		assert.ErrorContains(t, err, "s3://BUCKET/FOLDER")
	}
}

func TestServerSideEncryption(t *testing.T) {
	r := newRig(t, with(propSSEType, "kms"), with(propSSEKey, "alias/lake"))
	require.NoError(t, r.Write("f.bin", nil))
	assert.Equal(t, "alias/lake", r.proxy.Requests(everything)[0].Header.Get("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id"))

	key := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("k", 32)))
	r = newRig(t, with(propSSEType, "custom"), with(propSSEKey, key))
	require.NoError(t, r.Write("f.bin", []byte("x")))
	r.MustStat("f.bin")
	r.MustOpen("f.bin")
	assert.Len(t, r.proxy.Requests(func(q testserver.Request) bool {
		return q.Header.Get("X-Amz-Server-Side-Encryption-Customer-Key") == key
	}), 3)
}
