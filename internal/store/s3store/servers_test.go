package s3store

import (
	"bytes"
	"io"
	"io/fs"
	"testing"
	"testing/iotest"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/store"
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
		err := rigOn(t, server, with(wrong, "wrong")).statError("file.avro")
		assert.ErrorContains(t, err, "credentials are not valid")
		assert.False(t, isAbsent(err), err)
	}
	testServer(t, server)
}

func testServer(t *testing.T, server *testserver.S3) {
	t.Run("keys are literal, and described alike by every call", func(t *testing.T) {
		r := rigOn(t, server)
		for _, name := range []string{"a b", "a+b", "a%2Fb", "a%20b", "a#b?c", "é世界", "x=1&y=<2>", "%"} {
			data := r.put("odd/"+name+"/"+name+".avro", 100)
			path := "odd/" + name + "/" + name + ".avro"
			statted, opened := r.stat(path), r.open(path).Info()
			assert.True(t, r.stat("odd/"+name).IsDir)
			listed, err := r.List(t.Context(), "odd/"+name)
			require.NoError(t, err)
			assert.Equal(t, []store.Info{statted}, listed)
			assert.Equal(t, statted, opened)
			assert.Contains(t, r.names("odd"), name+"/")
			got, err := r.read(path)
			require.NoError(t, err)
			assert.Equal(t, data, got)
		}
	})
	t.Run("objects of every size", func(t *testing.T) {
		r := rigOn(t, server)
		for _, size := range []int{0, 1, startSize, startSize + 1, 3 * startSize} {
			data := r.put("sized.bin", size)
			got, err := r.read("sized.bin")
			require.NoError(t, err)
			assert.True(t, bytes.Equal(data, got), size)
		}
		data := r.put("sized.bin", startSize+3)
		require.NoError(t, iotest.TestReader(io.NewSectionReader(r.open("sized.bin"), 0, int64(len(data))), data))
	})
	t.Run("absence", func(t *testing.T) {
		r := rigOn(t, server)
		assert.ErrorIs(t, r.statError("absent"), fs.ErrNotExist)
		_, err := r.read("absent")
		assert.ErrorIs(t, err, fs.ErrNotExist)
		_, err = r.List(t.Context(), "absent")
		assert.ErrorIs(t, err, fs.ErrNotExist)
		other, err := r.client.Open(t.Context(), "s3://no-such-bucket/t")
		require.NoError(t, err)
		_, err = other.Stat(t.Context(), "file")
		assert.ErrorContains(t, err, "check the bucket's name")
	})
	t.Run("an object that changes is never mixed", func(t *testing.T) {
		r := rigOn(t, server)
		r.put("changing.bin", 2*startSize)
		object := r.open("changing.bin")
		for _, change := range []func(){
			func() { r.put("changing.bin", 2*startSize) },
			func() { r.put("changing.bin", 10) },
			func() { server.Delete(t, r.URI("changing.bin")) },
		} {
			change()
			_, err := object.ReadAt(make([]byte, 10), startSize)
			assert.ErrorContains(t, err, "replaced or deleted")
		}
	})
	t.Run("exclusive writes", func(t *testing.T) {
		r := rigOn(t, server)
		for name, size := range map[string]int{"w/empty.bin": 0, "w/a b+%2F.bin": 100, "w/parts.bin": firstPartSize + 1} {
			data := noise(size)
			// The last request loses its answer, so its repeat meets our own object.
			r.proxy.Inject(func(q testserver.Request) bool { return q.Header.Get("If-None-Match") == "*" }, 1, testserver.LoseAnswer)
			require.NoError(t, r.write(name, data), name)
			assert.ErrorIs(t, r.write(name, noise(size)), fs.ErrExist, name)
			assert.True(t, bytes.Equal(data, server.Get(t, r.URI(name))), name)
			statted := r.stat(name)
			r.names("w")
			assert.Equal(t, statted, r.stat(name))
			require.NoError(t, store.WriteFile(t.Context(), r, name, store.CreateOptions{Replace: true}, []byte("new")))
			assert.EqualValues(t, 3, r.stat(name).Size)
			r.names("w")
			require.NoError(t, r.Remove(t.Context(), name))
			assert.ErrorIs(t, r.statError(name), fs.ErrNotExist)
		}
	})
	t.Run("a versioned bucket keeps serving the version that was opened", func(t *testing.T) {
		r := rigOn(t, server)
		_, err := server.API.PutBucketVersioning(t.Context(), &s3.PutBucketVersioningInput{
			Bucket: new("lake"), VersioningConfiguration: &types.VersioningConfiguration{Status: types.BucketVersioningStatusEnabled},
		})
		require.NoError(t, err)
		data := r.put("versioned.bin", startSize+10)
		object, tail := r.open("versioned.bin"), make([]byte, 10)
		newer := r.put("versioned.bin", startSize+10)
		_, err = object.ReadAt(tail, startSize)
		require.NoError(t, err)
		assert.Equal(t, data[startSize:], tail)

		byVersion := func(q testserver.Request) bool { return q.Query.Has("versionId") }
		r.proxy.ClearLog()
		r.proxy.Inject(byVersion, testserver.Always, testserver.AccessDenied)
		for range 2 {
			got, err := r.read("versioned.bin")
			require.NoError(t, err)
			assert.Equal(t, newer, got)
		}
		assert.Len(t, r.proxy.Requests(byVersion), 1, "the refusal is remembered")
	})
}
