package s3store

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"icefs/internal/store/objstore"
)

const writeIDField = "icefs-write-id"

// isDirectoryBucket goes by the endings that AWS reserves for them and their access points.
func isDirectoryBucket(name string) bool {
	return strings.HasSuffix(name, "--x-s3") || strings.HasSuffix(name, "--xa-s3")
}

// checksums returns the one that the bucket takes. Directory buckets refuse Content-MD5.
func checksums(bucket string, data []byte) (md5, crc *string) {
	if !isDirectoryBucket(bucket) {
		return checksum(data), nil
	}
	return nil, new(base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(data))))
}

func ifNoneMatch(u *objstore.Upload) *string {
	if u.Exclusive {
		return new("*")
	}
	return nil
}

func (a *api) Put(ctx context.Context, u *objstore.Upload, data []byte) error {
	md5, crc := checksums(u.Bucket, data)
	_, err := call(ctx, a, u.Bucket, mayPut, a.sdk.PutObject, func() *s3.PutObjectInput {
		return &s3.PutObjectInput{
			Bucket: &u.Bucket, Key: &u.Key, Metadata: map[string]string{writeIDField: u.WriteID}, IfNoneMatch: ifNoneMatch(u),
			Body: bytes.NewReader(data), ContentMD5: md5, ChecksumCRC32: crc,
			ServerSideEncryption: a.sse.kind, SSEKMSKeyId: a.sse.kmsKey,
			SSECustomerAlgorithm: a.sse.algorithm, SSECustomerKey: a.sse.key, SSECustomerKeyMD5: a.sse.keyMD5,
		}
	})
	return err
}

func (a *api) Begin(ctx context.Context, u *objstore.Upload) (string, error) {
	var algorithm types.ChecksumAlgorithm
	if isDirectoryBucket(u.Bucket) {
		algorithm = types.ChecksumAlgorithmCrc32
	}
	out, err := call(ctx, a, u.Bucket, mayPut, a.sdk.CreateMultipartUpload, func() *s3.CreateMultipartUploadInput {
		return &s3.CreateMultipartUploadInput{
			Bucket: &u.Bucket, Key: &u.Key, Metadata: map[string]string{writeIDField: u.WriteID}, ChecksumAlgorithm: algorithm,
			ServerSideEncryption: a.sse.kind, SSEKMSKeyId: a.sse.kmsKey,
			SSECustomerAlgorithm: a.sse.algorithm, SSECustomerKey: a.sse.key, SSECustomerKeyMD5: a.sse.keyMD5,
		}
	})
	if err != nil {
		return "", err
	}
	return aws.ToString(out.UploadId), nil
}

func (a *api) PutPart(ctx context.Context, u *objstore.Upload, part *objstore.Part, data []byte) error {
	md5, crc := checksums(u.Bucket, data)
	out, err := call(ctx, a, u.Bucket, mayPut, a.sdk.UploadPart, func() *s3.UploadPartInput {
		return &s3.UploadPartInput{
			Bucket: &u.Bucket, Key: &u.Key, UploadId: &u.ID, PartNumber: &part.Number, Body: bytes.NewReader(data),
			ContentMD5: md5, ChecksumCRC32: crc,
			SSECustomerAlgorithm: a.sse.algorithm, SSECustomerKey: a.sse.key, SSECustomerKeyMD5: a.sse.keyMD5,
		}
	})
	if err == nil {
		part.Tag, part.Checksum = out.ETag, crc
	}
	return err
}

func (a *api) Complete(ctx context.Context, u *objstore.Upload, _ []byte) error {
	parts := make([]types.CompletedPart, len(u.Parts))
	for i, part := range u.Parts {
		parts[i] = types.CompletedPart{PartNumber: &part.Number, ETag: part.Tag, ChecksumCRC32: part.Checksum}
	}
	_, err := call(ctx, a, u.Bucket, mayPut, a.sdk.CompleteMultipartUpload, func() *s3.CompleteMultipartUploadInput {
		return &s3.CompleteMultipartUploadInput{
			Bucket: &u.Bucket, Key: &u.Key, UploadId: &u.ID, IfNoneMatch: ifNoneMatch(u),
			MultipartUpload:      &types.CompletedMultipartUpload{Parts: parts},
			SSECustomerAlgorithm: a.sse.algorithm, SSECustomerKey: a.sse.key, SSECustomerKeyMD5: a.sse.keyMD5,
		}
	})
	// Unlike a single PUT, an upload in parts cannot be tried again after this.
	if errors.Is(err, errConflict) && !u.Repeated {
		return &objstore.Failure{Cause: "another client changed the object during the upload, which S3 has therefore refused", Remedy: "write it again"}
	}
	return err
}

func (a *api) Abort(ctx context.Context, u *objstore.Upload) error {
	_, err := call(ctx, a, u.Bucket, mayPut, a.sdk.AbortMultipartUpload, func() *s3.AbortMultipartUploadInput {
		return &s3.AbortMultipartUploadInput{Bucket: &u.Bucket, Key: &u.Key, UploadId: &u.ID}
	})
	return err
}

func (a *api) Delete(ctx context.Context, at objstore.Address, pinned *objstore.Header) error {
	input := &s3.DeleteObjectInput{Bucket: &at.Bucket, Key: &at.Key}
	if pinned != nil {
		input.IfMatch = optional(pinned.Tag)
	}
	_, err := call(ctx, a, at.Bucket, mayDelete, a.sdk.DeleteObject, func() *s3.DeleteObjectInput { return input })
	if pinned != nil && objstore.StatusOf(err) == http.StatusNotImplemented {
		return a.Delete(ctx, at, nil)
	}
	return err
}
