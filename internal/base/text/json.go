package text

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unicode/utf8"
)

// NewJSONEncoder returns an encoder of JSON lines that are safe in a terminal, and leave <, > and & readable.
func NewJSONEncoder(dst io.Writer) *json.Encoder {
	encoder := json.NewEncoder(controlEscaper{dst})
	encoder.SetEscapeHTML(false)
	return encoder
}

// controlEscaper escapes DEL and the C1 controls, which JSON allows and terminals obey.
// A json.RawMessage can bring one as a byte that is not UTF-8, and that becomes U+FFFD.
type controlEscaper struct{ dst io.Writer }

func (e controlEscaper) Write(line []byte) (int, error) {
	const del, c1Lead, lastC1 = 0x7f, 0xc2, 0x9f
	if bytes.IndexByte(line, del) < 0 && bytes.IndexByte(line, c1Lead) < 0 && utf8.Valid(line) {
		return e.dst.Write(line)
	}
	var escaped []byte
	for _, r := range string(line) {
		if r >= del && r <= lastC1 {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = append(escaped, string(r)...)
		}
	}
	_, err := e.dst.Write(escaped)
	return len(line), err
}
