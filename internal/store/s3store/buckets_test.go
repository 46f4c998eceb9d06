package s3store

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/storetest"
	"icefs/internal/testkit/testserver"
)

func TestA405RefusesTheListingOnly(t *testing.T) {
	r := newRig(t)
	data := r.put("metadata/f.json", 10)
	r.proxy.Inject(testserver.On("LIST", ""), testserver.Always, testserver.S3Error(http.StatusMethodNotAllowed, "MethodNotAllowed"))
	_, err := r.List(t.Context(), "metadata")
	assert.ErrorIs(t, err, fs.ErrPermission)
	assert.True(t, isAbsent(r.StatError("metadata/absent")))
	got, err := r.Read("metadata/f.json")
	require.NoError(t, err)
	assert.Equal(t, data, got)
}

func TestAnonymousRequestsAreNotSigned(t *testing.T) {
	for name, value := range map[string]string{propAnonymous: "true", propProvider: "software.amazon.awssdk.auth.credentials.AnonymousCredentialsProvider"} {
		r := newRig(t, with(name, value))
		r.put("f", 10)
		assert.Equal(t, []string{"f"}, r.Names(""))
		r.MustOpen("f")
		for _, request := range r.proxy.Requests(everything) {
			assert.Empty(t, request.Header.Get("Authorization"), name)
		}
	}
}

func TestRequesterPays(t *testing.T) {
	unpaid := func(r testserver.Request) bool {
		return r.Header.Get("X-Amz-Request-Payer") != "requester" || !regexp.MustCompile("SignedHeaders=.*x-amz-request-payer").MatchString(r.Header.Get("Authorization"))
	}
	r := newRig(t, with(propRequesterPays, "true"))
	r.proxy.Inject(unpaid, testserver.Always, testserver.AccessDenied)
	require.NoError(t, r.Write("f", storetest.Noise(10)))
	assert.EqualValues(t, 10, r.MustStat("f").Size)
	assert.Equal(t, []string{"f"}, r.Names(""))
	r.MustOpen("f")
	require.NoError(t, r.Remove(t.Context(), "f"))

	r = newRig(t)
	r.proxy.Inject(unpaid, testserver.Always, testserver.AccessDenied)
	_, err := r.Read("f")
	assert.ErrorContains(t, err, propRequesterPays)
}

func TestDirectoryBucket(t *testing.T) {
	const name = "lake--use1-az4--x-s3"
	r := rigOn(t, testserver.FakeS3(t, name))
	var err error
	r.Store, err = r.client.Open(t.Context(), "s3://"+name+"/t")
	require.NoError(t, err)
	r.proxy.Inject(func(r testserver.Request) bool { return r.Query.Has("session") }, testserver.Always, testserver.Answer(http.StatusOK, "application/xml",
		"<CreateSessionResult><Credentials><AccessKeyId>a</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"+
			"<SessionToken>token</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration></Credentials></CreateSessionResult>"))
	r.proxy.Inject(func(r testserver.Request) bool {
		return r.Header.Get("Content-MD5") != "" || r.Header.Get("X-Amz-S3session-Token") != "token" ||
			r.Op == "PUT" && r.Header.Get("X-Amz-Checksum-Crc32") == "" ||
			r.Op == "LIST" && !regexp.MustCompile(`(^|/)$`).MatchString(r.Query.Get("prefix"))
	}, testserver.Always, testserver.S3Error(http.StatusNotImplemented, "NotImplemented"))
	r.proxy.Inject(testserver.On("LIST", ""), testserver.Always, testserver.After(func(answer *httptest.ResponseRecorder) {
		entry := regexp.MustCompile(`(?s)<Contents>.*?</Contents>`)
		entries := entry.FindAll(slices.Clone(answer.Body.Bytes()), -1)
		copy(answer.Body.Bytes(), entry.ReplaceAllFunc(answer.Body.Bytes(), func([]byte) (last []byte) {
			last, entries = entries[len(entries)-1], entries[:len(entries)-1]
			return last
		}))
	}))

	for file, size := range map[string]int{"d/a": 10, "d/b": firstPartSize + 1} {
		data := storetest.Noise(size)
		require.NoError(t, r.Write(file, data))
		got, err := r.Read(file)
		require.NoError(t, err)
		assert.True(t, slices.Equal(data, got))
	}
	assert.True(t, r.MustStat("d").IsDir)
	assert.Equal(t, []string{"a", "b"}, r.Names("d"))
}
