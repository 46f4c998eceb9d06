package s3store

import (
	"crypto/rand"
	"strconv"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/store"
	"icefs/internal/testkit/storetest"
	"icefs/internal/testkit/testserver"
)

func TestInMemoryServer(t *testing.T) {
	t.Parallel()
	testServer(t, testserver.FakeS3(t, "lake"))
}

func TestMoto(t *testing.T) {
	t.Parallel()
	testServer(t, testserver.Moto(t, "lake"))
}

func TestSeaweedfs(t *testing.T) {
	t.Parallel()
	server := testserver.Weed(t, "lake").S3
	for _, wrong := range []string{propAccessKey, propSecretKey} {
		err := rigOn(t, server, with(wrong, "wrong")).StatError("file.avro")
		assert.ErrorContains(t, err, "credentials are not valid")
		assert.False(t, isAbsent(err), err)
	}
	testServer(t, server)
}

func testServer(t *testing.T, server *testserver.S3) {
	open := func(t *testing.T, timeout string) (store.Store, *testserver.Proxy) {
		r := rigOn(t, server, with(propRetries, strconv.Itoa(storetest.Tries-1)), with(propSocketTimeout, timeout))
		s, err := r.client.Open(t.Context(), "s3://lake/"+rand.Text())
		require.NoError(t, err)
		return s, r.proxy
	}
	storetest.RunHTTP(t, open)
	t.Run("no such bucket", func(t *testing.T) {
		other, err := rigOn(t, server).client.Open(t.Context(), "s3://no-such-bucket/t")
		require.NoError(t, err)
		_, err = other.Stat(t.Context(), "file")
		assert.ErrorContains(t, err, "check the bucket's name")
	})
	t.Run("a versioned bucket keeps serving the version that was opened", func(t *testing.T) {
		r := rigOn(t, server)
		_, err := server.API.PutBucketVersioning(t.Context(), &s3.PutBucketVersioningInput{
			Bucket: new("lake"), VersioningConfiguration: &types.VersioningConfiguration{Status: types.BucketVersioningStatusEnabled},
		})
		require.NoError(t, err)
		data := r.put("versioned.bin", startSize+10)
		object, tail := r.MustOpen("versioned.bin"), make([]byte, 10)
		newer := r.put("versioned.bin", startSize+10)
		_, err = object.ReadAt(tail, startSize)
		require.NoError(t, err)
		assert.Equal(t, data[startSize:], tail)

		byVersion := func(q testserver.Request) bool { return q.Query.Has("versionId") }
		r.proxy.ClearLog()
		r.proxy.Inject(byVersion, testserver.Always, testserver.AccessDenied)
		for range 2 {
			got, err := r.Read("versioned.bin")
			require.NoError(t, err)
			assert.Equal(t, newer, got)
		}
		assert.Len(t, r.proxy.Requests(byVersion), 1, "the refusal is remembered")
	})
}
