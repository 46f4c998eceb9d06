package azurestore

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"icefs/internal/store/objstore"
)

const (
	writeIDField = "icefs_write_id"
	// folderField marks the empty blob that stands for a folder, in ADLS and for Hadoop's wasb driver.
	folderField = "hdi_isfolder"
)

func valueOf[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// withMetadata ignores the case of names, which headers and listings spell differently.
func withMetadata(h objstore.Header, metadata map[string]*string) objstore.Header {
	for name, value := range metadata {
		switch strings.ToLower(name) {
		case writeIDField:
			h.WriteID = valueOf(value)
		case folderField:
			h.IsDir = strings.EqualFold(valueOf(value), "true")
		}
	}
	return h
}

// ifSame makes a request conditional on a version.
func ifSame(pinned *objstore.Header) *blob.AccessConditions {
	if pinned == nil {
		return nil
	}
	return &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfMatch: new(azcore.ETag(pinned.Tag))}}
}

func ifAbsent(exclusive bool) *blob.AccessConditions {
	if !exclusive {
		return nil
	}
	return &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)}}
}

func (a *api) Head(ctx context.Context, at objstore.Address) (h objstore.Header, err error) {
	err = a.withBlob(at, reader, func(b *blockblob.Client) error {
		out, err := b.GetProperties(ctx, nil)
		if err != nil {
			return err
		}
		h = withMetadata(objstore.Header{Size: valueOf(out.ContentLength), Modified: valueOf(out.LastModified), Tag: string(valueOf(out.ETag))}, out.Metadata)
		return a.checkBlob(at, h, out.RequestID, out.ContentType)
	})
	return h, err
}

func (a *api) checkBlob(at objstore.Address, h objstore.Header, requestID, contentType *string) error {
	c, err := a.container(at.Bucket)
	if err != nil {
		return err
	}
	return c.server.CheckObject(h, objstore.Origin{Stamped: requestID != nil, ContentType: valueOf(contentType)})
}

func (a *api) Get(ctx context.Context, at objstore.Address, r objstore.Range, pinned *objstore.Header) (d objstore.Download, err error) {
	err = a.withBlob(at, reader, func(b *blockblob.Client) error {
		out, err := b.DownloadStream(ctx, &blob.DownloadStreamOptions{Range: blob.HTTPRange{Offset: r.Offset, Count: r.Length}, AccessConditions: ifSame(pinned)})
		if err != nil {
			return err
		}
		d = objstore.Download{ContentRange: valueOf(out.ContentRange), ContentLength: -1, Body: out.Body}
		d.Header = withMetadata(objstore.Header{Modified: valueOf(out.LastModified), Tag: string(valueOf(out.ETag))}, out.Metadata)
		if out.ContentLength != nil {
			d.ContentLength = *out.ContentLength
		}
		err = a.checkBlob(at, d.Header, out.RequestID, out.ContentType)
		if err != nil {
			_ = d.Body.Close()
		}
		return err
	})
	return d, err
}

func (a *api) List(ctx context.Context, at objstore.Address, token string, limit int32) (page objstore.Page, err error) {
	c, err := a.container(at.Bucket)
	if err != nil {
		return page, err
	}
	options := &container.ListBlobsHierarchyOptions{Prefix: &at.Key, MaxResults: &limit, Include: container.ListBlobsInclude{Metadata: true}}
	if token != "" {
		options.Marker = &token
	}
	out, err := c.NewListBlobsHierarchyPager("/", options).NextPage(ctx)
	if err != nil {
		return page, c.explain(err, reader)
	}
	if out.ContainerName == nil {
		return page, c.server.NotAListing()
	}
	segment := valueOf(out.Segment)
	for _, item := range segment.BlobItems {
		p := valueOf(item.Properties)
		header := objstore.Header{Size: valueOf(p.ContentLength), Modified: valueOf(p.LastModified), Tag: string(valueOf(p.ETag))}
		page.Entries = append(page.Entries, objstore.Entry{Key: valueOf(item.Name), Header: withMetadata(header, item.Metadata)})
	}
	for _, prefix := range segment.BlobPrefixes {
		page.Entries = append(page.Entries, objstore.Entry{Key: valueOf(prefix.Name)})
	}
	page.Next = valueOf(out.NextMarker)
	page.More = page.Next != ""
	return page, nil
}

func checksum(data []byte) blob.TransferValidationType {
	sum := md5.Sum(data)
	return blob.TransferValidationTypeMD5(sum[:])
}

// Put stores a folder's marker as Azure's own tools do, which ADLS turns into a real folder.
func (a *api) Put(ctx context.Context, u *objstore.Upload, data []byte) error {
	at, metadata := u.Address, map[string]*string{writeIDField: &u.WriteID}
	var isFolder bool
	if at.Key, isFolder = strings.CutSuffix(at.Key, "/"); isFolder {
		metadata = map[string]*string{folderField: new("true")}
	}
	err := a.withBlob(at, writer, func(b *blockblob.Client) error {
		_, err := b.Upload(ctx, streaming.NopCloser(bytes.NewReader(data)), &blockblob.UploadOptions{
			Metadata: metadata, AccessConditions: ifAbsent(u.Exclusive || isFolder), TransactionalValidation: checksum(data),
		})
		return err
	})
	if isFolder && objstore.StatusOf(err) == http.StatusPreconditionFailed {
		if existing, headErr := a.Head(ctx, at); headErr != nil || existing.IsDir {
			return headErr
		}
	}
	return err
}

// Begin needs no request: blocks are staged under ids that the writer chooses.
func (a *api) Begin(_ context.Context, u *objstore.Upload) (string, error) { return u.WriteID, nil }

// blockID gives all ids one length, as the server demands.
func blockID(u *objstore.Upload, part *objstore.Part) string {
	return base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%s%06d", u.ID, part.Number))
}

func (a *api) PutPart(ctx context.Context, u *objstore.Upload, part *objstore.Part, data []byte) error {
	return a.withBlob(u.Address, writer, func(b *blockblob.Client) error {
		_, err := b.StageBlock(ctx, blockID(u, part), streaming.NopCloser(bytes.NewReader(data)), &blockblob.StageBlockOptions{TransactionalValidation: checksum(data)})
		return err
	})
}

func (a *api) Complete(ctx context.Context, u *objstore.Upload, _ []byte) error {
	ids := make([]string, len(u.Parts))
	for i, part := range u.Parts {
		ids[i] = blockID(u, part)
	}
	return a.withBlob(u.Address, writer, func(b *blockblob.Client) error {
		_, err := b.CommitBlockList(ctx, ids, &blockblob.CommitBlockListOptions{Metadata: map[string]*string{writeIDField: &u.WriteID}, AccessConditions: ifAbsent(u.Exclusive)})
		return err
	})
}

// Abort can do nothing: the server drops staged blocks after a week.
func (a *api) Abort(context.Context, *objstore.Upload) error { return nil }

func (a *api) Delete(ctx context.Context, at objstore.Address, pinned *objstore.Header) error {
	var isFolder bool
	if at.Key, isFolder = strings.CutSuffix(at.Key, "/"); isFolder {
		marker, err := a.Head(ctx, at)
		if err != nil || !marker.IsDir { // a file of that name stays
			return err
		}
		pinned = &marker
	}
	return a.withBlob(at, writer, func(b *blockblob.Client) error {
		_, err := b.Delete(ctx, &blob.DeleteOptions{AccessConditions: ifSame(pinned)})
		return err
	})
}
