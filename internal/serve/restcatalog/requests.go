package restcatalog

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"icefs/internal/base/bound"
	"icefs/internal/base/fault"
)

// levelSeparator is between the levels of a namespace in a URL.
const levelSeparator = "\x1f"

// A request has been checked as far as all routes agree.
type request struct {
	// id is as much of a table's name as the path has.
	id    Identifier
	query url.Values
	body  []byte
}

func parseRequest(r *http.Request) (parsed request, err error) {
	if levels := r.PathValue("namespace"); levels != "" {
		parsed.id.Namespace, err = parseNamespace(levels)
		if err != nil {
			return request{}, err
		}
	}
	parsed.id.Name = r.PathValue("table")
	if parsed.id.Name != "" {
		if err := checkNames(parsed.id.Name); err != nil {
			return request{}, err
		}
	}
	parsed.query, err = url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return request{}, fault.Usagef("the URL's query cannot be read: %v", err)
	}
	parsed.body, err = io.ReadAll(io.LimitReader(r.Body, maxBodySize+1))
	if err != nil {
		return request{}, fault.Usagef("the request did not arrive whole: %v", err)
	}
	if len(parsed.body) > maxBodySize {
		return request{}, tooLarge.with(fmt.Sprintf("the request is over the limit of %d MiB: change less in one commit", maxBodySize>>20))
	}
	return parsed, nil
}

// undoFormEncoding is for Java's client, many of whose releases write a space in a path as a plus sign, and all of which
// escape a real one. From any other client, a plus sign is itself.
func undoFormEncoding(r *http.Request) {
	if !strings.HasPrefix(r.Header.Get("X-Client-Version"), "Apache Iceberg ") {
		return
	}
	escaped := strings.ReplaceAll(r.URL.EscapedPath(), "+", "%20")
	if path, err := url.PathUnescape(escaped); err == nil {
		r.URL.Path, r.URL.RawPath = path, escaped
	}
}

func (r request) decode(into any) error {
	if !utf8.Valid(r.body) { // or the decoder would store other text than was sent
		return fault.Usagef("the request is not UTF-8")
	}
	err := bound.JSON(r.body, "")
	if err == nil {
		err = json.Unmarshal(r.body, into)
	}
	if err != nil {
		return fault.Usagef("the request cannot be read: %v", err)
	}
	return nil
}

func parseNamespace(levels string) (Namespace, error) {
	namespace := strings.Split(levels, levelSeparator)
	return namespace, checkNames(namespace...)
}

func checkNames(names ...string) error {
	for _, name := range names {
		if name == "" || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
			return fault.Usagef("%.200q cannot name a namespace or a table: write UTF-8 text without control characters", name)
		}
	}
	return nil
}

// page returns the part of names that the query asks for, in order, and the next page's token, which is nil after the last.
// A token is the last name that was sent, so a name that comes or goes between two pages shifts no other.
func (r request) page(names []string) (_ []string, next *string, _ error) {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	size := len(names)
	if r.query.Has("pageSize") {
		asked, err := strconv.Atoi(r.query.Get("pageSize"))
		if err != nil || asked < 1 {
			return nil, nil, fault.Usagef("pageSize must be a whole number, and at least 1")
		}
		size = asked
	}
	if !r.query.Has("pageToken") { // such a client may not know of pages
		return names, nil, nil
	}
	last, err := base64.RawURLEncoding.DecodeString(r.query.Get("pageToken"))
	if err != nil {
		return nil, nil, fault.Usagef("pageToken must be empty, or the next-page-token of an answer")
	}
	start, found := slices.BinarySearch(names, string(last))
	if found {
		start++
	}
	names = names[start:]
	if len(names) <= size {
		return names, nil, nil
	}
	return names[:size], new(base64.RawURLEncoding.EncodeToString([]byte(names[size-1]))), nil
}
