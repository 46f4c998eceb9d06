package s3store

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/testkit/testserver"
)

func TestFaultsAreRetriedWithinBounds(t *testing.T) {
	for name, c := range map[string]struct {
		fault testserver.Fault
		tries int
		says  string
	}{
		"5xx":          {testserver.InternalError, 5, "check the health"},
		"throttling":   {testserver.SlowDown, 5, "throttling"},
		"a busy KMS":   {testserver.S3Error(400, "ThrottlingException"), 5, "throttling"},
		"expired":      {testserver.ExpiredToken, 4, "expired"},
		"a wrong key":  {testserver.S3Error(403, "InvalidAccessKeyId"), 4, "not valid"},
		"a wrong sign": {testserver.S3Error(403, "SignatureDoesNotMatch"), 4, "not valid"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			data := r.put("f.bin", 3*startSize)
			object, got := r.MustOpen("f.bin"), make([]byte, len(data))

			r.proxy.Inject(everything, testserver.Always, c.fault)
			var err error
			assert.Len(t, r.ops(func() { _, err = object.ReadAt(got, 0) }), c.tries)
			assert.ErrorContains(t, err, "s3://lake/t/f.bin")
			assert.ErrorContains(t, err, c.says)
			assert.NotErrorIs(t, err, io.EOF)
			assert.NotErrorIs(t, err, io.ErrUnexpectedEOF)
			assert.False(t, isAbsent(err), err)
			assert.True(t, fault.Transient(err))

			r.proxy.Heal()
			r.proxy.Inject(everything, 1, c.fault)
			_, err = object.ReadAt(got, 0)
			require.NoError(t, err)
			assert.True(t, bytes.Equal(data, got))
			r.proxy.Inject(everything, 1, c.fault)
			assert.Equal(t, []string{"f.bin"}, r.Names(""))
		})
	}
}

func TestStatTellsBadCredentialsFromARefusal(t *testing.T) {
	for _, bad := range []testserver.Fault{testserver.ExpiredToken, testserver.S3Error(403, "InvalidAccessKeyId")} {
		r := newRig(t)
		r.proxy.Inject(everything, testserver.Always, bad)
		err := r.StatError("f.bin")
		assert.ErrorContains(t, err, "credentials")
		assert.False(t, isAbsent(err), err)
	}
}

func TestABucketInAnotherRegionIsFollowed(t *testing.T) {
	r := newRig(t)
	r.put("f.bin", 1)
	elsewhere := func(q testserver.Request) bool {
		return !strings.Contains(q.Header.Get("Authorization"), "/eu-west-3/")
	}
	r.proxy.Inject(elsewhere, testserver.Always, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("X-Amz-Bucket-Region", "eu-west-3")
		w.WriteHeader(http.StatusMovedPermanently)
	})
	r.MustStat("f.bin")
	r.MustOpen("f.bin")
	assert.Len(t, r.proxy.Requests(elsewhere), 1)
}

func TestAServerThatHasGoneIsGivenUpSoon(t *testing.T) {
	gone := httptest.NewServer(nil)
	r := newRig(t, with(propEndpoint, gone.URL), with(propRetries, "50"))
	gone.Close()
	err := r.StatError("f.bin")
	assert.ErrorContains(t, err, "after 4 tries")
	assert.ErrorContains(t, err, "check that the server runs")
}

func TestAPrivateCertificateGetsAHint(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	assert.ErrorContains(t, newRig(t, with(propEndpoint, server.URL)).StatError("f.bin"), "AWS_CA_BUNDLE")
}

func TestParallelReadsKeepTheirConnections(t *testing.T) {
	const readers = 128
	r := newRig(t)
	r.put("f.bin", startSize+10)
	object := r.MustOpen("f.bin")
	var clients sync.Map
	for range 2 {
		var arrived, done sync.WaitGroup
		arrived.Add(readers)
		r.proxy.Inject(everything, readers, testserver.Before(func(q *http.Request) {
			clients.Store(q.RemoteAddr, true)
			arrived.Done()
			arrived.Wait()
		}))
		for range readers {
			done.Go(func() {
				_, err := object.ReadAt(make([]byte, 10), startSize)
				assert.NoError(t, err)
			})
		}
		done.Wait()
	}
	connections := 0
	for range clients.Range {
		connections++
	}
	assert.Less(t, connections, readers*3/2)
}

func TestADisabledKeyOfS3IsNamed(t *testing.T) {
	r := newRig(t)
	r.proxy.Inject(everything, testserver.Always, testserver.S3Error(400, "KMS.DisabledException"))
	_, err := r.Read("f.bin")
	assert.ErrorContains(t, err, "is enabled")
}
