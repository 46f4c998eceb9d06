package tablemeta

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"icefs/internal/store"
)

// A Head is what tells metadata files apart. What a malformed file does not give is zero.
type Head struct {
	UUID      string // in lower case
	UpdatedMS int64
}

// ReadHead reads no further than it must: writers put these fields near the start.
func ReadHead(ctx context.Context, s store.Store, name string) (Head, error) {
	object, err := s.Open(ctx, name)
	if err != nil {
		return Head{}, err
	}
	defer func() { _ = object.Close() }()
	source := &watchedReader{Reader: io.NewSectionReader(object, 0, object.Info().Size)}
	h := scanHead(source)
	if source.failure != nil {
		return Head{}, fmt.Errorf("read %s: %w", s.URI(name), source.failure)
	}
	h.UUID = strings.ToLower(h.UUID)
	return h, nil
}

// watchedReader tells a failing store from a malformed file.
type watchedReader struct {
	io.Reader
	failure error
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if err != nil && err != io.EOF {
		w.failure = err
	}
	return n, err
}

func scanHead(stored io.Reader) (h Head) {
	plain, err := decompressing(stored)
	if err != nil {
		return h
	}
	defer func() { _ = plain.Close() }()
	r := bufio.NewReader(plain)
	if start, _ := r.Peek(len(byteOrderMark)); string(start) == byteOrderMark {
		_, _ = r.Discard(len(byteOrderMark))
	}
	decoder := json.NewDecoder(io.LimitReader(r, maxSize))
	if token, _ := decoder.Token(); token != json.Delim('{') {
		return h
	}
	for (h.UUID == "" || h.UpdatedMS == 0) && decoder.More() {
		key, err := decoder.Token()
		var value any = new(json.RawMessage)
		switch key {
		case "table-uuid":
			value = &h.UUID
		case "last-updated-ms":
			value = &h.UpdatedMS
		}
		if err != nil || decoder.Decode(value) != nil {
			break
		}
	}
	return h
}
