package s3store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"icefs/internal/store"
)

const (
	// Parts double in size after every partsPerSize, so that S3's 10,000 reach its 5 TB.
	firstPartSize = 8 << 20
	partsPerSize  = 1000
	// uploadBudget bounds the parts under way, for all files. Each file also holds the part that it is filling.
	uploadBudget = 4 * firstPartSize
	abortTimeout = 10 * time.Second
	// tokenField is the metadata that tells our object from another's, when the answer to a commit was lost.
	tokenField = "icefs-write-id"
)

func partSize(index int) int { return firstPartSize << (index / partsPerSize) }

// A writer sends a small file in one request, and a large one in parts as it is written.
type writer struct {
	*bucket
	key         string
	ifNoneMatch *string
	token       string

	ctx  context.Context // ends at the first failure, which is its cause
	fail context.CancelCauseFunc

	buffer   []byte
	size     int64
	uploadID *string
	parts    []*types.CompletedPart
	sending  sync.WaitGroup
}

func (f *folder) Create(ctx context.Context, name string, options store.CreateOptions) (store.Writer, error) {
	key, err := f.key(name)
	if err != nil {
		return nil, writeError(err)
	}
	w := &writer{bucket: f.bucket, key: key, token: rand.Text()}
	if !options.Replace {
		w.ifNoneMatch = new("*")
	}
	w.ctx, w.fail = context.WithCancelCause(ctx)
	return w, nil
}

func writeError(err error) error {
	if err == nil {
		return nil
	}
	return &store.WriteError{Err: err}
}

func (w *writer) Write(p []byte) (n int, err error) {
	for n < len(p) && w.ctx.Err() == nil {
		room := partSize(len(w.parts)) - len(w.buffer)
		if room == 0 {
			w.sendPart()
			continue
		}
		if w.buffer == nil && w.uploadID != nil {
			w.buffer = make([]byte, 0, room)
		}
		taken := min(room, len(p)-n)
		w.buffer = append(w.buffer, p[n:n+taken]...)
		n += taken
	}
	w.size += int64(n)
	return n, writeError(context.Cause(w.ctx))
}

func (w *writer) put(request func(attempt) error) error {
	return w.do(w.ctx, w.key, mayPut, &w.client.puts, request)
}

// checksums returns the one that the bucket takes. Directory buckets refuse Content-MD5.
func (b *bucket) checksums(data []byte) (md5, crc *string) {
	if !b.isDirectoryBucket() {
		return checksum(data), nil
	}
	return nil, new(base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(data))))
}

// isDirectoryBucket goes by the endings that AWS reserves for them and their access points.
func (b *bucket) isDirectoryBucket() bool {
	return strings.HasSuffix(b.name, "--x-s3") || strings.HasSuffix(b.name, "--xa-s3")
}

// sendPart starts the upload of the buffer. A failure ends w.ctx.
func (w *writer) sendPart() {
	if w.uploadID == nil {
		if err := w.put(w.beginUpload); err != nil {
			w.fail(err)
			return
		}
	}
	data, part := w.buffer, &types.CompletedPart{PartNumber: new(int32(len(w.parts) + 1))}
	weight := int64(min(len(data), uploadBudget))
	if w.client.uploading.Acquire(w.ctx, weight) != nil {
		return
	}
	w.buffer, w.parts = nil, append(w.parts, part)
	w.sending.Go(func() {
		defer w.client.uploading.Release(weight)
		md5, crc := w.checksums(data)
		part.ChecksumCRC32 = crc
		err := w.put(func(a attempt) error {
			out, err := a.api.UploadPart(w.ctx, &s3.UploadPartInput{
				Bucket: &w.name, Key: &w.key, UploadId: w.uploadID, PartNumber: part.PartNumber, Body: bytes.NewReader(data),
				ContentMD5: md5, ChecksumCRC32: crc,
				SSECustomerAlgorithm: a.sse.algorithm, SSECustomerKey: a.sse.key, SSECustomerKeyMD5: a.sse.keyMD5,
			}, a.inRegion)
			if err == nil {
				part.ETag = out.ETag
			}
			return err
		})
		if err != nil {
			w.fail(err)
		}
	})
}

func (w *writer) beginUpload(a attempt) error {
	var algorithm types.ChecksumAlgorithm
	if w.isDirectoryBucket() {
		algorithm = types.ChecksumAlgorithmCrc32
	}
	out, err := a.api.CreateMultipartUpload(w.ctx, &s3.CreateMultipartUploadInput{
		Bucket: &w.name, Key: &w.key, Metadata: map[string]string{tokenField: w.token}, ChecksumAlgorithm: algorithm,
		ServerSideEncryption: a.sse.kind, SSEKMSKeyId: a.sse.kmsKey,
		SSECustomerAlgorithm: a.sse.algorithm, SSECustomerKey: a.sse.key, SSECustomerKeyMD5: a.sse.keyMD5,
	}, a.inRegion)
	if err == nil {
		w.uploadID = out.UploadId
	}
	return err
}

func (w *writer) putWhole(a attempt) error {
	md5, crc := w.checksums(w.buffer)
	_, err := a.api.PutObject(w.ctx, &s3.PutObjectInput{
		Bucket: &w.name, Key: &w.key, Metadata: map[string]string{tokenField: w.token}, IfNoneMatch: w.ifNoneMatch,
		Body: bytes.NewReader(w.buffer), ContentMD5: md5, ChecksumCRC32: crc,
		ServerSideEncryption: a.sse.kind, SSEKMSKeyId: a.sse.kmsKey,
		SSECustomerAlgorithm: a.sse.algorithm, SSECustomerKey: a.sse.key, SSECustomerKeyMD5: a.sse.keyMD5,
	}, a.inRegion)
	return err
}

func (w *writer) completeUpload(a attempt) error {
	parts := make([]types.CompletedPart, len(w.parts))
	for i, part := range w.parts {
		parts[i] = *part
	}
	_, err := a.api.CompleteMultipartUpload(w.ctx, &s3.CompleteMultipartUploadInput{
		Bucket: &w.name, Key: &w.key, UploadId: w.uploadID, IfNoneMatch: w.ifNoneMatch,
		MultipartUpload:      &types.CompletedMultipartUpload{Parts: parts},
		SSECustomerAlgorithm: a.sse.algorithm, SSECustomerKey: a.sse.key, SSECustomerKeyMD5: a.sse.keyMD5,
	}, a.inRegion)
	// Unlike a single PUT, an upload in parts cannot be tried again after this.
	if refusal, ok := errors.AsType[smithy.APIError](err); ok && refusal.ErrorCode() == "ConditionalRequestConflict" && !a.repeated {
		return &failure{text: "another client changed the object during the upload, which S3 has therefore refused: write it again"}
	}
	return err
}

func (w *writer) Commit() error {
	defer w.Abort()
	publish := w.putWhole
	if w.uploadID != nil {
		w.sendPart()
		w.sending.Wait()
		publish = w.completeUpload
	}
	if err := context.Cause(w.ctx); err != nil {
		return writeError(err)
	}
	defer w.client.listings.forget(w.uri(w.key))
	var repeated bool
	err := w.put(func(a attempt) error {
		repeated = a.repeated
		return publish(a)
	})
	switch taken := statusOf(err) == http.StatusPreconditionFailed; {
	case taken && !repeated:
		err = w.errExists()
	case taken, codeOf(err) == "NoSuchUpload" && repeated:
		err = w.findOutcome()
	}
	if err == nil {
		w.uploadID = nil
		w.client.bytesWritten.Add(w.size)
	}
	return writeError(err)
}

func (w *writer) errExists() error { return fmt.Errorf("%s: %w", w.uri(w.key), fs.ErrExist) }

// findOutcome learns whether the try whose answer was lost took effect.
func (w *writer) findOutcome() error {
	h, err := w.head(w.ctx, w.key)
	switch token := h.metadata[tokenField]; {
	case err != nil:
	case token == w.token:
		return nil
	case w.ifNoneMatch != nil && (token != "" || h.info.Size != w.size): // a server may drop metadata, so its absence proves nothing
		return w.errExists()
	}
	return fmt.Errorf("%s: the server's answer was lost, and it is not known whether the write took effect (%v): look at the object",
		w.uri(w.key), cmp.Or(err, errors.New("the object there does not say who wrote it")))
}

func (w *writer) Abort() {
	w.fail(fmt.Errorf("%s: %w", w.uri(w.key), fs.ErrClosed))
	w.sending.Wait()
	w.buffer = nil
	if w.uploadID == nil {
		return
	}
	// Parts that are left behind cost money and may be plaintext, so this outlives an interrupt.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(w.ctx), abortTimeout)
	defer cancel()
	_ = w.do(ctx, w.key, mayPut, &w.client.deletes, func(a attempt) error {
		_, err := a.api.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: &w.name, Key: &w.key, UploadId: w.uploadID}, a.inRegion)
		return err
	})
	w.uploadID = nil
}
