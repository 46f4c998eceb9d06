package gcsstore

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"

	"google.golang.org/api/googleapi"
	"google.golang.org/api/storage/v1"

	"icefs/internal/store/objstore"
)

const (
	writeIDField = "icefs-write-id"
	contentType  = "application/octet-stream"
	// statusCancelled is how the server confirms that it has dropped an upload.
	statusCancelled = 499
)

func describe(u *objstore.Upload) *storage.Object {
	return &storage.Object{Name: u.Key, ContentType: contentType, Metadata: map[string]string{writeIDField: u.WriteID}}
}

func checksum(u *objstore.Upload) string {
	return base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, u.CRC32C))
}

func (a *api) Put(ctx context.Context, u *objstore.Upload, data []byte) error {
	object := describe(u)
	object.Crc32c = checksum(u)
	call := a.objects.Insert(u.Bucket, object).Context(ctx).Media(bytes.NewReader(data), googleapi.ChunkSize(0), googleapi.ContentType(contentType))
	if u.Exclusive {
		call.IfGenerationMatch(0)
	}
	if a.kmsKey != "" {
		call.KmsKeyName(a.kmsKey)
	}
	maps.Copy(call.Header(), a.writeKey)
	_, err := call.Do()
	return a.explain(err, mayCreate)
}

// upload makes one request of a resumable upload. The SDK offers those only inside a retry loop of its own.
func (a *api) upload(ctx context.Context, method string, u *objstore.Upload, query string, header http.Header, body []byte) (reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, a.server.Address+"/upload/storage/v1/b/"+u.Bucket+"/o?"+query, bytes.NewReader(body))
	if err != nil {
		return reply{}, &objstore.Failure{Cause: "the server gave the upload a malformed address", Remedy: "check " + propHost}
	}
	maps.Copy(request.Header, header)
	maps.Copy(request.Header, a.writeKey)
	answer, err := a.http.Do(request)
	if err != nil {
		return reply{}, a.explain(err, mayCreate)
	}
	defer func() { _ = answer.Body.Close() }()
	if answer.StatusCode != http.StatusPermanentRedirect && answer.StatusCode != statusCancelled { // 308 means "go on"
		err = googleapi.CheckResponse(answer)
	}
	_, _ = io.CopyN(io.Discard, answer.Body, 64<<10) // so that the connection is used again
	return reply{answer.StatusCode, answer.Header}, a.explain(err, mayCreate)
}

// Begin returns only the query of the upload's address, so that no answer can lead to another host.
func (a *api) Begin(ctx context.Context, u *objstore.Upload) (string, error) {
	query := url.Values{"uploadType": {"resumable"}}
	if u.Exclusive {
		query.Set("ifGenerationMatch", "0")
	}
	if a.kmsKey != "" {
		query.Set("kmsKeyName", a.kmsKey)
	}
	body, _ := json.Marshal(describe(u)) // strings always encode
	answer, err := a.upload(ctx, http.MethodPost, u, query.Encode(), http.Header{"Content-Type": {"application/json"}}, body)
	if err != nil {
		return "", err
	}
	location, err := url.Parse(answer.Header.Get("Location"))
	if err != nil || location.RawQuery == "" {
		return "", a.server.Unanswered(errors.New("the answer names no upload"))
	}
	return location.RawQuery, nil
}

// PutPart sends all of a part on every try. The server skips the bytes that it already has.
func (a *api) PutPart(ctx context.Context, u *objstore.Upload, part *objstore.Part, data []byte) error {
	last := part.Offset + int64(len(data)) - 1
	answer, err := a.upload(ctx, http.MethodPut, u, u.ID, http.Header{"Content-Range": {fmt.Sprintf("bytes %d-%d/*", part.Offset, last)}}, data)
	if err == nil && (answer.StatusCode != http.StatusPermanentRedirect || answer.Header.Get("Range") != fmt.Sprintf("bytes=0-%d", last)) {
		return a.incomplete()
	}
	return err
}

func (a *api) Complete(ctx context.Context, u *objstore.Upload, last []byte) error {
	answer, err := a.upload(ctx, http.MethodPut, u, u.ID, http.Header{
		"Content-Range": {fmt.Sprintf("bytes %d-%d/%d", u.Size-int64(len(last)), u.Size-1, u.Size)},
		"X-Goog-Hash":   {"crc32c=" + checksum(u)},
	}, last)
	if err == nil && answer.StatusCode >= 300 {
		return a.incomplete()
	}
	return err
}

func (a *api) incomplete() error {
	return &objstore.Failure{Kind: objstore.Temporary, Cause: "the server has kept only some of the bytes sent", Remedy: "check the health of " + a.server.Address}
}

func (a *api) Abort(ctx context.Context, u *objstore.Upload) error {
	_, err := a.upload(ctx, http.MethodDelete, u, u.ID, nil, nil)
	return err
}

// Delete does not name the generation as Get does: in a bucket with versions, that would erase it for good.
func (a *api) Delete(ctx context.Context, at objstore.Address, pinned *objstore.Header) error {
	call := a.objects.Delete(at.Bucket, at.Key).Context(ctx)
	if pinned != nil {
		call.IfGenerationMatch(generationOf(pinned))
	}
	return a.explainAt(ctx, at, call.Do(), mayDelete)
}

// A reply is an answer whose body has been read.
type reply struct {
	StatusCode int
	Header     http.Header
}
