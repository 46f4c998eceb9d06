package s3store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"icefs/internal/store"
)

// startSize is how much of an object comes with the request that opens it. Most metadata fits.
const startSize = 64 << 10

// An object is one version of a key.
type object struct {
	*bucket
	header
	key   string
	start []byte

	ctx   context.Context // the caller's
	open  context.Context // ends at Close
	close context.CancelFunc
}

func (f *folder) Open(ctx context.Context, name string) (store.Object, error) {
	key, err := f.key(name)
	if err != nil {
		return nil, err
	}
	o := &object{bucket: f.bucket, key: key, ctx: ctx}
	if o.header, o.start, err = f.getStart(ctx, key, startSize); err != nil {
		if errors.Is(err, fs.ErrNotExist) {
			f.client.listings.forget(f.uri(key))
		}
		return nil, err
	}
	f.client.listings.correct(f.uri(key), o.info)
	o.open, o.close = context.WithCancel(context.Background())
	return o, nil
}

// getStart returns the header and up to size first bytes of the present version.
func (b *bucket) getStart(ctx context.Context, key string, size int64) (h header, start []byte, err error) {
	input := s3.GetObjectInput{Key: &key, Range: byteRange(0, size)}
	receive := func(got header, from, length int64, body io.Reader) error {
		h, start = got, make([]byte, min(size, got.info.Size))
		if from != 0 || length < int64(len(start)) {
			return errWrongRange
		}
		return b.readBody(body, start)
	}
	err = b.get(ctx, input, receive)
	if statusOf(err) == http.StatusRequestedRangeNotSatisfiable { // it is empty
		input.Range = nil
		err = b.get(ctx, input, receive)
	}
	return h, start, err
}

var (
	errWrongRange = &failure{text: "the server sent other bytes than were asked for: check that it, and any proxy, honours Range headers"}
	errChanged    = &failure{text: "the object was replaced or deleted while it was being read: open it again"}
)

func byteRange(off, size int64) *string { return new(fmt.Sprintf("bytes=%d-%d", off, off+size-1)) }

// get hands receive a body that holds length bytes of the object, beginning at from.
func (b *bucket) get(ctx context.Context, input s3.GetObjectInput, receive func(h header, from, length int64, body io.Reader) error) error {
	input.Bucket = &b.name
	return b.do(ctx, *input.Key, mayGet, &b.client.gets, func(a attempt) error {
		input.SSECustomerAlgorithm, input.SSECustomerKey, input.SSECustomerKeyMD5 = a.sse.algorithm, a.sse.key, a.sse.keyMD5
		out, err := a.api.GetObject(ctx, &input, a.inRegion)
		if err != nil {
			return err
		}
		defer func() { _ = out.Body.Close() }()
		from, length, size, ok := extentOf(out)
		if !ok {
			return errWrongRange
		}
		return receive(header{fileInfo(*input.Key, size, out.ETag, out.LastModified), out.ETag, out.VersionId, out.Metadata}, from, length, out.Body)
	})
}

// extentOf returns which part of an object of what size an answer holds.
func extentOf(out *s3.GetObjectOutput) (from, length, size int64, ok bool) {
	length = aws.ToInt64(out.ContentLength)
	if out.ContentRange == nil || strings.HasSuffix(*out.ContentRange, "/0") {
		return 0, length, length, out.ContentLength != nil && length >= 0
	}
	var last int64
	_, err := fmt.Sscanf(*out.ContentRange, "bytes %d-%d/%d", &from, &last, &size)
	ok = err == nil && 0 <= from && from <= last && last < size && (out.ContentLength == nil || length == last-from+1)
	return from, last - from + 1, size, ok
}

func (b *bucket) readBody(body io.Reader, p []byte) error {
	n, err := io.ReadFull(body, p)
	b.client.bytesRead.Add(int64(n))
	if err != nil {
		return &failure{kind: passing, text: fmt.Sprintf("the answer broke off after %d of %d bytes (%v): check the network, and any proxy", n, len(p), err)}
	}
	_, _ = body.Read(make([]byte, 1)) // a connection is used again only once its body has ended
	return nil
}

func (o *object) Info() store.Info { return o.info }
func (o *object) Remote() bool     { return true }
func (o *object) Detach()          { o.ctx = context.Background() }

func (o *object) Close() error {
	o.close()
	return nil
}

func (o *object) ReadAt(p []byte, off int64) (int, error) {
	if off < 0 {
		return 0, fmt.Errorf("%s: negative offset", o.uri(o.key))
	}
	want := p[:min(int64(len(p)), max(o.info.Size-off, 0))]
	var err error
	if n := copy(want, o.start[min(off, int64(len(o.start))):]); n < len(want) {
		err = o.fetch(want[n:], off+int64(n))
	}
	switch {
	case o.open.Err() != nil:
		return 0, fmt.Errorf("%s: %w", o.uri(o.key), fs.ErrClosed)
	case o.ctx.Err() != nil:
		return 0, o.ctx.Err()
	case err != nil:
		return 0, err
	case len(want) < len(p):
		return len(want), io.EOF
	}
	return len(p), nil
}

// fetch fills p from the version that was opened. It checks the answer too, since some servers ignore conditions or ranges.
func (o *object) fetch(p []byte, off int64) error {
	ctx, cancel := context.WithCancel(o.ctx)
	defer cancel()
	defer context.AfterFunc(o.open, cancel)()
	receive := func(got header, from, length int64, body io.Reader) error {
		switch {
		case got.info.Version != o.info.Version:
			return errChanged
		case from != off || length < int64(len(p)):
			return errWrongRange
		}
		return o.readBody(body, p)
	}
	byTag := s3.GetObjectInput{Key: &o.key, Range: byteRange(off, int64(len(p)))}
	if !strings.HasPrefix(aws.ToString(o.etag), "W/") { // a weak tag matches nothing
		byTag.IfMatch = o.etag
	}
	input := byTag
	if id := aws.ToString(o.versionID); id != "" && id != "null" && !o.refusesVersions.Load() {
		input.VersionId, input.IfMatch = o.versionID, nil // seaweedfs would match the tag against the newest version
	}
	err := o.get(ctx, input, receive)
	if input.VersionId != nil && (errors.Is(err, fs.ErrPermission) || statusOf(err) == http.StatusNotImplemented) {
		if err = o.get(ctx, byTag, receive); err == nil {
			o.refusesVersions.Store(true)
		}
	}
	switch status := statusOf(err); {
	case errors.Is(err, errChanged), status == http.StatusNotFound, status == http.StatusPreconditionFailed, status == http.StatusRequestedRangeNotSatisfiable:
		o.client.listings.forget(o.uri(o.key))
		return fmt.Errorf("%s: %w", o.uri(o.key), errChanged)
	}
	return err
}
