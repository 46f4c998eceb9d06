package objstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"net/http"
	"sync"
	"time"

	"icefs/internal/store"
)

const (
	// Parts double in size after every partsPerSize, so that S3's 10,000 reach its 5 TB.
	firstPartSize = 8 << 20
	partsPerSize  = 1000
	// uploadBudget bounds the parts under way, for all files. Each file also holds the part that it is filling.
	uploadBudget = 4 * firstPartSize
	abortTimeout = 10 * time.Second
)

func partSize(index int) int { return firstPartSize << (index / partsPerSize) }

// A writer sends a small file in one request, and a large one in parts as it is written.
type writer struct {
	bucket
	Upload
	once bool

	ctx  context.Context // ends at the first failure, which is its cause
	fail context.CancelCauseFunc

	buffer  []byte
	sent    int64
	sending sync.WaitGroup
}

func (f *folder) Create(ctx context.Context, name string, options store.CreateOptions) (store.Writer, error) {
	key, err := f.key(name)
	if err != nil {
		return nil, writeError(err)
	}
	w := &writer{bucket: f.bucket, once: options.Once, Upload: Upload{Address: f.at(key), Exclusive: !options.Replace, WriteID: rand.Text()}}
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
		room := partSize(len(w.Parts)) - len(w.buffer)
		if room == 0 {
			w.sendPart()
			continue
		}
		if w.buffer == nil && w.ID != "" {
			w.buffer = make([]byte, 0, room)
		}
		taken := min(room, len(p)-n)
		w.buffer = append(w.buffer, p[n:n+taken]...)
		n += taken
	}
	w.Size += int64(n)
	if w.client.PartsInOrder {
		w.CRC32C = crc32.Update(w.CRC32C, crc32.MakeTable(crc32.Castagnoli), p[:n])
	}
	return n, writeError(context.Cause(w.ctx))
}

func (w *writer) put(request func(attempt) error) error {
	return w.do(w.ctx, w.Key, &w.client.puts, request)
}

// sendPart starts the upload of the buffer. A failure ends w.ctx.
func (w *writer) sendPart() {
	if w.ID == "" {
		err := w.put(func(a attempt) (err error) {
			w.ID, err = a.Begin(w.ctx, &w.Upload)
			if err == nil && w.ID == "" {
				err = errors.New("the server gave the upload no id")
			}
			return err
		})
		if StatusOf(err) == http.StatusPreconditionFailed {
			err = w.errExists()
		}
		if err != nil {
			w.fail(err)
			return
		}
	}
	if w.client.PartsInOrder {
		w.sending.Wait()
	}
	data, part := w.buffer, &Part{Number: int32(len(w.Parts) + 1), Offset: w.sent}
	weight := int64(min(len(data), uploadBudget))
	if w.client.uploading.Acquire(w.ctx, weight) != nil {
		return
	}
	w.buffer, w.Parts, w.sent = nil, append(w.Parts, part), w.sent+int64(len(data))
	w.sending.Go(func() {
		defer w.client.uploading.Release(weight)
		if err := w.put(func(a attempt) error { return a.PutPart(w.ctx, &w.Upload, part, data) }); err != nil {
			w.fail(err)
		}
	})
}

func (w *writer) Commit() error {
	defer w.Abort()
	publish := API.Put
	if w.ID != "" {
		if !w.client.PartsInOrder {
			w.sendPart()
		}
		w.sending.Wait()
		publish = API.Complete
	}
	if err := context.Cause(w.ctx); err != nil {
		return writeError(err)
	}
	defer w.client.listings.forget(w.uri(w.Key))
	var last error
	err := w.put(func(a attempt) error {
		if a.repeated && w.once {
			return fmt.Errorf("%w: %v", store.ErrOutcomeUnknown, last)
		}
		w.Repeated = a.repeated
		last = publish(a.API, w.ctx, &w.Upload, w.buffer)
		return last
	})
	switch status := StatusOf(err); {
	case status == http.StatusPreconditionFailed && !w.Repeated:
		err = w.errExists()
	case status == http.StatusPreconditionFailed, status == http.StatusNotFound && w.Repeated: // a finished upload's id is forgotten
		err = w.findOutcome()
	}
	if err == nil {
		w.ID = ""
		w.client.bytesWritten.Add(w.Size)
	}
	return writeError(err)
}

func (w *writer) errExists() error { return fmt.Errorf("%s: %w", w.uri(w.Key), fs.ErrExist) }

// findOutcome learns whether the try whose answer was lost took effect.
func (w *writer) findOutcome() error {
	h, err := w.head(w.ctx, w.Key)
	switch token := h.WriteID; {
	case err != nil:
	case token == w.WriteID:
		return nil
	case w.Exclusive && (token != "" || h.Size != w.Size): // a server may drop metadata, so its absence proves nothing
		return w.errExists()
	}
	return fmt.Errorf("%s: the server's answer was lost, and it is not known whether the write took effect (%v): look at the object",
		w.uri(w.Key), cmp.Or(err, errors.New("the object there does not say who wrote it")))
}

func (w *writer) Abort() {
	w.fail(fmt.Errorf("%s: %w", w.uri(w.Key), fs.ErrClosed))
	w.sending.Wait()
	w.buffer = nil
	if w.ID == "" {
		return
	}
	// Parts that are left behind cost money and may be plaintext, so this outlives an interrupt.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(w.ctx), abortTimeout)
	defer cancel()
	_ = w.do(ctx, w.Key, &w.client.deletes, func(a attempt) error { return a.Abort(ctx, &w.Upload) })
	w.ID = ""
}
