package s3store

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/middleware"

	"icefs/internal/store/objstore"
)

func (a *api) Head(ctx context.Context, at objstore.Address) (objstore.Header, error) {
	out, err := call(ctx, a, at.Bucket, mayGet, a.sdk.HeadObject, func() *s3.HeadObjectInput {
		return &s3.HeadObjectInput{
			Bucket: &at.Bucket, Key: &at.Key,
			SSECustomerAlgorithm: a.sse.algorithm, SSECustomerKey: a.sse.key, SSECustomerKeyMD5: a.sse.keyMD5,
		}
	})
	// The answer to a HEAD has no body, and only a body tells a refusal from expired credentials, or S3's 404 from a proxy's.
	status := objstore.StatusOf(err)
	if status == http.StatusBadRequest || status == http.StatusForbidden || status == http.StatusNotFound && !errors.Is(err, fs.ErrNotExist) {
		d, err := a.get(ctx, at, objstore.Range{}, nil, nil)
		if err == nil {
			d.Size = d.ContentLength
			_ = d.Body.Close()
		}
		return d.Header, err
	} else if err != nil {
		return objstore.Header{}, err
	}
	header := objstore.Header{
		Size: aws.ToInt64(out.ContentLength), Modified: aws.ToTime(out.LastModified), Tag: aws.ToString(out.ETag), WriteID: out.Metadata[writeIDField],
	}
	return header, a.server.CheckObject(header, originOf(out.ResultMetadata, out.ContentType))
}

func originOf(answer middleware.Metadata, contentType *string) objstore.Origin {
	id, _ := awsmiddleware.GetRequestIDMetadata(answer)
	return objstore.Origin{Stamped: id != "", ContentType: aws.ToString(contentType)}
}

// Get prefers a version id to a tag, since that version can still be read after it was replaced.
func (a *api) Get(ctx context.Context, at objstore.Address, r objstore.Range, pinned *objstore.Header) (objstore.Download, error) {
	if pinned == nil {
		return a.get(ctx, at, r, nil, nil)
	}
	tag := optional(pinned.Tag)
	if strings.HasPrefix(pinned.Tag, "W/") { // a weak tag matches nothing
		tag = nil
	}
	if _, refused := a.refusesVersions.Load(at.Bucket); refused || pinned.VersionID == "" || pinned.VersionID == "null" {
		return a.get(ctx, at, r, tag, nil)
	}
	d, err := a.get(ctx, at, r, nil, &pinned.VersionID) // without the tag, which seaweedfs would match against the newest version
	if errors.Is(err, fs.ErrPermission) || objstore.StatusOf(err) == http.StatusNotImplemented {
		if d, err = a.get(ctx, at, r, tag, nil); err == nil {
			a.refusesVersions.Store(at.Bucket, true)
		}
	}
	return d, err
}

func (a *api) get(ctx context.Context, at objstore.Address, r objstore.Range, tag, versionID *string) (objstore.Download, error) {
	out, err := call(ctx, a, at.Bucket, mayGet, a.sdk.GetObject, func() *s3.GetObjectInput {
		return &s3.GetObjectInput{
			Bucket: &at.Bucket, Key: &at.Key, Range: optional(r.String()), IfMatch: tag, VersionId: versionID,
			SSECustomerAlgorithm: a.sse.algorithm, SSECustomerKey: a.sse.key, SSECustomerKeyMD5: a.sse.keyMD5,
		}
	})
	if err != nil {
		return objstore.Download{}, err
	}
	d := objstore.Download{ContentRange: aws.ToString(out.ContentRange), ContentLength: -1, Body: out.Body, Header: objstore.Header{
		Modified: aws.ToTime(out.LastModified), Tag: aws.ToString(out.ETag), VersionID: aws.ToString(out.VersionId), WriteID: out.Metadata[writeIDField],
	}}
	if out.ContentLength != nil {
		d.ContentLength = *out.ContentLength
	}
	if err := a.server.CheckObject(d.Header, originOf(out.ResultMetadata, out.ContentType)); err != nil {
		_ = d.Body.Close()
		return objstore.Download{}, err
	}
	return d, nil
}

func (a *api) List(ctx context.Context, at objstore.Address, token string, limit int32) (page objstore.Page, err error) {
	out, err := call(ctx, a, at.Bucket, mayList, a.sdk.ListObjectsV2, func() *s3.ListObjectsV2Input {
		return &s3.ListObjectsV2Input{
			Bucket: &at.Bucket, Prefix: &at.Key, Delimiter: new("/"),
			ContinuationToken: optional(token), MaxKeys: &limit, EncodingType: types.EncodingTypeUrl,
		}
	})
	if err != nil {
		return page, err
	}
	if out.Name == nil && out.IsTruncated == nil {
		return page, a.server.NotAListing()
	}
	add := func(listed *string, header objstore.Header) {
		key := aws.ToString(listed)
		if decoded, err := url.QueryUnescape(key); out.EncodingType == types.EncodingTypeUrl && err == nil {
			key = decoded
		}
		page.Entries = append(page.Entries, objstore.Entry{Key: key, Header: header})
	}
	for _, object := range out.Contents {
		add(object.Key, objstore.Header{Size: aws.ToInt64(object.Size), Modified: aws.ToTime(object.LastModified), Tag: aws.ToString(object.ETag)})
	}
	for _, common := range out.CommonPrefixes {
		add(common.Prefix, objstore.Header{IsDir: true})
	}
	page.More, page.Next = aws.ToBool(out.IsTruncated), aws.ToString(out.NextContinuationToken)
	return page, nil
}
