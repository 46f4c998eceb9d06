package s3store

import (
	"bytes"
	"context"
	"io/fs"
	"net/http"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/store"
	"icefs/internal/testkit/storetest"
	"icefs/internal/testkit/testserver"
)

func TestSmallFilesTakeOneRequestAndLargeOnesParts(t *testing.T) {
	r := newRig(t)
	assert.Equal(t, []string{"PUT"}, r.ops(func() { require.NoError(t, r.Write("small", storetest.Noise(firstPartSize))) }))
	data := storetest.Noise(2 * firstPartSize)
	r.proxy.Inject(testserver.On("PUT", ""), 1, testserver.SlowDown)
	assert.Equal(t, []string{"POST", "PUT", "PUT", "PUT", "POST"}, r.ops(func() { require.NoError(t, r.Write("large", data)) }))
	assert.True(t, bytes.Equal(data, r.server.Get(t, r.URI("large"))))
}

func (r *rig) assertNothingLeft() {
	r.T.Helper()
	assert.Empty(r.T, r.server.Keys(r.T, "s3://lake/"))
	uploads, err := r.server.API.ListMultipartUploads(r.T.Context(), &s3.ListMultipartUploadsInput{Bucket: new("lake")})
	require.NoError(r.T, err)
	assert.Empty(r.T, uploads.Uploads)
}

func TestAFailedUploadLeavesNothing(t *testing.T) {
	r := newRig(t)
	r.proxy.Inject(testserver.On("PUT", ""), testserver.Always, testserver.AccessDenied)
	err := r.Write("large", make([]byte, firstPartSize+1))
	assert.ErrorAs(t, err, new(*store.WriteError))
	assert.ErrorContains(t, err, "s3:PutObject")
	r.assertNothingLeft()
}

func TestAnInterruptedUploadLeavesNothing(t *testing.T) {
	r := newRig(t)
	ctx, cancel := context.WithCancel(t.Context())
	w, err := r.Create(ctx, "large", store.CreateOptions{})
	require.NoError(t, err)
	_, err = w.Write(make([]byte, firstPartSize+1))
	require.NoError(t, err)
	cancel()
	assert.ErrorIs(t, w.Commit(), context.Canceled)
	r.assertNothingLeft()
}

func TestAServerWithoutConditionalWrites(t *testing.T) {
	r := newRig(t)
	r.proxy.Inject(everything, testserver.Always, testserver.S3Error(http.StatusNotImplemented, "NotImplemented"))
	assert.ErrorContains(t, r.Write("f", []byte("ours")), "If-None-Match")
	assert.Len(t, r.proxy.Requests(everything), 1)
}

func TestAConflictIsRetried(t *testing.T) {
	r := newRig(t)
	r.proxy.Inject(everything, 2, testserver.S3Error(http.StatusConflict, "ConditionalRequestConflict"))
	require.NoError(t, r.Write("f", []byte("ours")))
	assert.Equal(t, "ours", string(r.server.Get(t, r.URI("f"))))
}

func TestAConflictEndsAnUploadInParts(t *testing.T) {
	r := newRig(t)
	completing := func(q testserver.Request) bool { return q.Op == "POST" && q.Query.Has("uploadId") }
	r.proxy.Inject(completing, testserver.Always, testserver.S3Error(http.StatusConflict, "ConditionalRequestConflict"))
	assert.ErrorContains(t, r.Write("large", make([]byte, firstPartSize+1)), "write it again")
	assert.Len(t, r.proxy.Requests(completing), 1)
	r.assertNothingLeft()
}

func TestALostAnswerIsNotTakenForSuccess(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.Write("by-icefs", []byte("some")))
	r.put("same-size", 4)
	r.put("other-size", 5)
	for name, known := range map[string]bool{"by-icefs": true, "other-size": true, "same-size": false} {
		r.proxy.Inject(everything, 1, testserver.LoseAnswer)
		if err := r.Write(name, []byte("ours")); known {
			assert.ErrorIs(t, err, fs.ErrExist, name)
		} else {
			assert.ErrorContains(t, err, "not known whether")
			assert.NotErrorIs(t, err, fs.ErrExist)
		}
	}

	r.proxy.Inject(testserver.On("PUT", ""), 1, testserver.LoseAnswer)
	r.proxy.Inject(testserver.On("HEAD", ""), testserver.Always, testserver.InternalError)
	err := r.Write("unknown", []byte("ours"))
	assert.ErrorContains(t, err, "not known whether")
	assert.NotErrorIs(t, err, fs.ErrExist)
}
