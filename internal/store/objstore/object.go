package objstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"

	"icefs/internal/store"
)

// startSize is how much of an object comes with the request that opens it. Most metadata fits.
const startSize = 64 << 10

// An object is one version of a key.
type object struct {
	bucket
	header Header
	info   store.Info
	key    string
	start  []byte

	store.Lifetime
}

func (f *folder) Open(ctx context.Context, name string) (store.Object, error) {
	return f.OpenWithStart(ctx, name, startSize)
}

// OpenWithStart fetches at least length bytes at once.
func (f *folder) OpenWithStart(ctx context.Context, name string, length int64) (store.Object, error) {
	key, err := f.key(name)
	if err != nil {
		return nil, err
	}
	o := &object{bucket: f.bucket, key: key}
	if o.header, o.start, err = f.getStart(ctx, key, max(length, startSize)); err != nil {
		if errors.Is(err, fs.ErrNotExist) {
			f.client.listings.forget(f.uri(key))
		}
		return nil, err
	}
	o.info = f.describe(key, o.header)
	f.client.listings.correct(f.uri(key), o.info)
	o.Begin(ctx)
	return o, nil
}

// getStart returns the header and the first bytes of the present version.
func (b bucket) getStart(ctx context.Context, key string, length int64) (h Header, start []byte, err error) {
	receive := func(d Download, sent Range) error {
		h, start = d.Header, make([]byte, min(length, d.Size))
		switch {
		case d.IsDir:
			return NoSuchObject()
		case sent.Offset != 0 || sent.Length < int64(len(start)):
			return errWrongRange
		}
		return b.readBody(d.Body, start)
	}
	err = b.get(ctx, key, Range{0, length}, nil, receive)
	if StatusOf(err) == http.StatusRequestedRangeNotSatisfiable { // it is empty
		err = b.get(ctx, key, Range{}, nil, receive)
	}
	return h, start, err
}

var (
	errWrongRange = &Failure{Cause: "the server sent other bytes than were asked for", Remedy: "check that it, and any proxy, honours Range headers"}
	errChanged    = &Failure{Cause: store.ErrChanged.Error(), Is: store.ErrChanged}
)

// String spells a range as HTTP's header does, or returns "" for the whole object.
func (r Range) String() string {
	if r.Length == 0 {
		return ""
	}
	return fmt.Sprintf("bytes=%d-%d", r.Offset, r.Offset+r.Length-1)
}

// get hands receive an answer, with its Size set, and the range that its body really holds.
func (b bucket) get(ctx context.Context, key string, want Range, pinned *Header, receive func(Download, Range) error) error {
	return b.do(ctx, key, &b.client.gets, func(a attempt) error {
		d, err := a.Get(ctx, b.at(key), want, pinned)
		if err != nil {
			return err
		}
		defer func() { _ = d.Body.Close() }()
		sent, size, ok := d.extent()
		if !ok {
			return errWrongRange
		}
		d.Size = size
		return receive(d, sent)
	})
}

// extent returns which part of an object of what size an answer holds.
func (d Download) extent() (sent Range, size int64, ok bool) {
	if d.ContentRange == "" || strings.HasSuffix(d.ContentRange, "/0") {
		return Range{0, d.ContentLength}, d.ContentLength, d.ContentLength >= 0
	}
	var from, last int64
	_, err := fmt.Sscanf(d.ContentRange, "bytes %d-%d/%d", &from, &last, &size)
	sent = Range{from, last - from + 1}
	return sent, size, err == nil && 0 <= from && from <= last && last < size && (d.ContentLength < 0 || d.ContentLength == sent.Length)
}

func (b bucket) readBody(body io.Reader, p []byte) error {
	n, err := io.ReadFull(body, p)
	b.client.bytesRead.Add(int64(n))
	if err != nil {
		return &Failure{Kind: Temporary, Cause: fmt.Sprintf("the answer broke off after %d of %d bytes (%v)", n, len(p), err), Remedy: "check the network, and any proxy"}
	}
	_, _ = body.Read(make([]byte, 1)) // a connection is used again only once its body has ended
	return nil
}

func (o *object) Info() store.Info { return o.info }
func (o *object) Remote() bool     { return true }

func (o *object) ReadAt(p []byte, off int64) (int, error) {
	return o.ReadWith(o.uri(o.key), o.info.Size, p, off, func(ctx context.Context, p []byte) error {
		if n := copy(p, o.start[min(off, int64(len(o.start))):]); n < len(p) {
			return o.fetch(ctx, p[n:], off+int64(n))
		}
		return nil
	})
}

// fetch fills p from the version that was opened. It checks the answer too, since some servers ignore conditions or ranges.
func (o *object) fetch(ctx context.Context, p []byte, off int64) error {
	err := o.get(ctx, o.key, Range{off, int64(len(p))}, &o.header, func(d Download, sent Range) error {
		switch {
		case d.version() != o.info.Version:
			return errChanged
		case sent.Offset != off || sent.Length < int64(len(p)):
			return errWrongRange
		}
		return o.readBody(d.Body, p)
	})
	switch status := StatusOf(err); {
	case errors.Is(err, errChanged), status == http.StatusNotFound, status == http.StatusPreconditionFailed, status == http.StatusRequestedRangeNotSatisfiable:
		o.client.listings.forget(o.uri(o.key))
		return fmt.Errorf("%s: %w", o.uri(o.key), errChanged)
	}
	return err
}
