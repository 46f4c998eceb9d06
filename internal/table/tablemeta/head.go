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

// A head is what tells metadata files apart. What a malformed file does not give is zero.
type head struct {
	uuid      string // in lower case
	updatedMS int64
}

// readHead reads no further than it must: writers put these fields near the start.
func readHead(ctx context.Context, s store.Store, name string) (head, error) {
	object, err := s.Open(ctx, name)
	if err != nil {
		return head{}, err
	}
	defer func() { _ = object.Close() }()
	source := &watchedReader{Reader: io.NewSectionReader(object, 0, object.Info().Size)}
	h := scanHead(source)
	if source.failure != nil {
		return head{}, fmt.Errorf("read %s: %w", s.URI(name), source.failure)
	}
	h.uuid = strings.ToLower(h.uuid)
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

func scanHead(stored io.Reader) (h head) {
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
	for (h.uuid == "" || h.updatedMS == 0) && decoder.More() {
		key, err := decoder.Token()
		var value any = new(json.RawMessage)
		switch key {
		case "table-uuid":
			value = &h.uuid
		case "last-updated-ms":
			value = &h.updatedMS
		}
		if err != nil || decoder.Decode(value) != nil {
			break
		}
	}
	return h
}
