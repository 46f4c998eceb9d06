// Package objstore is what the object stores have in common: folders made of keys, cached listings,
// ranged reads of one version, uploads in parts, retries and renewed credentials. A Service adds one protocol.
//
// Keys are literal: %2F, + and spaces are not decoded, and a key with an empty, . or .. element is not listed.
// A table whose keys have // after its location opens without the second slash, and so does a copy whose keys
// have lost it. A name that is both a key and a prefix is a folder, unless the object has content and a dot in its name.
//
// A table's file of up to 1 MiB costs one request. Larger reads are ranged, and a sequential reader gets parallel
// prefetch that grows with the length of its run. Files over 8 MiB go up in parts, without touching the local disk.
package objstore

import (
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"time"
)

// A Service describes one kind of object store.
type Service struct {
	// Prefix begins the names of its properties and counts: s3.retry.num-retries, s3_get.
	Prefix string
	// Check refuses a malformed bucket, or malformed properties. bucket is all between "://" and the next slash.
	Check func(bucket string, properties map[string]string) error
	// Connect prepares a set of credentials. It is called again when they expire or are refused.
	Connect func(ctx context.Context, c Connection) (API, error)
	// Forbidden holds the characters that the server would not keep in a key.
	Forbidden string
	// PartsInOrder is set if an upload is one stream, which its last part completes.
	PartsInOrder bool
	// FolderObjects is set if a folder may be an object of its own name, as Header.IsDir then says.
	FolderObjects bool
	// AlwaysCounted keeps its counts in status.json while it is not in use.
	AlwaysCounted bool
}

// A Connection is what a Service connects with.
type Connection struct {
	// Own are the user's properties, which win over those that a catalog has vended.
	Own, Vended map[string]string
	// Client returns the HTTP client that all tables share. The first caller's TLS settings count, and may be nil.
	Client func(*tls.Config) *http.Client
}

// An API makes each request once, with the SDK's own retries off. Every error is a *Failure.
type API interface {
	Head(ctx context.Context, at Address) (Header, error)
	// Get asks for a range of the version that pinned describes, or of the present one.
	Get(ctx context.Context, at Address, r Range, pinned *Header) (Download, error)
	// List returns the keys and folders that follow a prefix, which is at.Key.
	List(ctx context.Context, at Address, token string, limit int32) (Page, error)
	// Delete removes an object, or only the version that pinned describes.
	Delete(ctx context.Context, at Address, pinned *Header) error

	// Put stores a whole object. Like Complete, it fails with status 412 if the upload is exclusive and its key is taken.
	Put(ctx context.Context, u *Upload, data []byte) error
	// Begin starts an upload in parts, and returns its id.
	Begin(ctx context.Context, u *Upload) (id string, err error)
	PutPart(ctx context.Context, u *Upload, part *Part, data []byte) error
	// Complete publishes the parts. last is nil unless the service takes PartsInOrder.
	Complete(ctx context.Context, u *Upload, last []byte) error
	Abort(ctx context.Context, u *Upload) error
}

// An Address names an object.
type Address struct{ Bucket, Key string }

// A Range is part of an object. The zero value is all of it.
type Range struct{ Offset, Length int64 }

// A Header is what the server says of an object.
type Header struct {
	Size     int64
	Modified time.Time
	// Tag changes with the content: an ETag, or a generation.
	Tag string
	// VersionID is set if the server keeps old versions under ids other than Tag.
	VersionID string
	// WriteID is that of the Upload that made the object, if any did.
	WriteID string
	IsDir   bool
}

// A Download is the answer to a Get. Its Size is not set: the two HTTP headers say it.
type Download struct {
	Header
	ContentRange string
	// ContentLength is -1 if the answer has none.
	ContentLength int64
	Body          io.ReadCloser
}

// A Page is a part of a listing.
type Page struct {
	Entries []Entry
	// More says that Next leads to another page.
	More bool
	Next string
}

// An Entry is an object, or a folder whose Key ends in a slash.
type Entry struct {
	Key string
	Header
}

// An Upload is an object that is being written.
type Upload struct {
	Address
	Exclusive bool
	// WriteID goes into the object's metadata. If the answer to the last request is lost, it tells our object from another's.
	WriteID string
	// ID is what Begin returned.
	ID    string
	Parts []*Part
	// Size and CRC32C cover the whole object, once it is being published. The latter is set only with PartsInOrder.
	Size   int64
	CRC32C uint32
	// Repeated is set if an earlier try to publish it may have taken effect.
	Repeated bool
}

// A Part is one piece of an Upload.
type Part struct {
	// Number counts from 1.
	Number int32
	Offset int64
	// Tag and Checksum are for PutPart to leave to Complete.
	Tag, Checksum *string
}
