package catalog

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
)

// maxBody is generous because an answer holds the table's whole metadata, keys and all.
const maxBody = 512 << 20

// standIn is what iceberg-go is shown in place of a table's metadata.
const standIn = `{"metadata-location":"stand-in","metadata":{"format-version":2,"table-uuid":"00000000-0000-4000-8000-000000000000",
"location":"stand-in","last-sequence-number":0,"last-updated-ms":1,"last-column-id":0,"current-schema-id":0,
"schemas":[{"type":"struct","schema-id":0,"fields":[]}],"default-spec-id":0,"partition-specs":[{"spec-id":0,"fields":[]}],
"last-partition-id":999,"default-sort-order-id":0,"sort-orders":[{"order-id":0,"fields":[]}]}}`

// A wire carries iceberg-go's REST requests, one call at a time. It keeps the
// parts of the answers that icefs needs, and notes how far a request got.
type wire struct {
	transport *http.Transport
	secrets   *secrets
	config    configAnswer
	call      *call
}

type configAnswer struct {
	Defaults  map[string]string `json:"defaults"`
	Overrides map[string]string `json:"overrides"`
}

type tableAnswer struct {
	MetadataLocation   string            `json:"metadata-location"`
	Metadata           json.RawMessage   `json:"metadata"`
	Config             map[string]string `json:"config"`
	StorageCredentials []struct {
		Prefix string            `json:"prefix"`
		Config map[string]string `json:"config"`
	} `json:"storage-credentials"`
}

type step int

const (
	askToken step = iota + 1
	askConfig
	askTable
)

// A call is a load or a commit, with the requests for a token and for settings that it needs.
type call struct {
	// ctx also governs token requests, which iceberg-go sends with none.
	ctx context.Context
	// step, status and broken describe the last request. broken says why it has no whole answer.
	step   step
	status int
	broken error
	// commitSent is set if any byte of a commit may have left.
	commitSent bool
	answer     tableAnswer
}

func newWire(secrets *secrets) *wire {
	return &wire{transport: http.DefaultTransport.(*http.Transport).Clone(), secrets: secrets}
}

func (w *wire) begin(ctx context.Context) *call {
	w.call = &call{ctx: ctx}
	return w.call
}

type aboutTableKey struct{}

// aboutTable marks the request whose answer holds the table.
func aboutTable(ctx context.Context) context.Context {
	return context.WithValue(ctx, aboutTableKey{}, true)
}

func (w *wire) RoundTrip(request *http.Request) (*http.Response, error) {
	c := w.call
	if redirect := request.Response; redirect != nil {
		// iceberg-go would send the token, or the commit again, wherever it is told to.
		if from := redirect.Request.URL; c.commitSent || from.Host != request.URL.Host || from.Scheme != request.URL.Scheme {
			return nil, fmt.Errorf("redirected to %s://%s", request.URL.Scheme, request.URL.Host)
		}
	}
	switch c.status, c.broken = 0, nil; {
	case request.Context().Value(aboutTableKey{}) != nil:
		c.step = askTable
	case strings.HasSuffix(request.URL.Path, "/v1/config"):
		c.step = askConfig
	case request.Response == nil:
		c.step = askToken
	}
	w.secrets.sent(request.Header.Get("Authorization"))
	response, body, err := w.send(request)
	if err != nil {
		c.broken = err
		w.transport.CloseIdleConnections() // they may be as dead as this one
		return nil, err
	}
	if len(body) > maxBody {
		return nil, fmt.Errorf("the answer is longer than %d MiB", maxBody>>20)
	}
	if c.status == http.StatusOK && c.step == askConfig {
		w.config = configAnswer{}
		err = json.Unmarshal(body, &w.config)
	} else if c.status == http.StatusOK && c.step == askTable {
		err, body = json.Unmarshal(body, &c.answer), []byte(standIn)
	}
	if err != nil {
		return nil, fmt.Errorf("the answer is not an Iceberg catalog's: %w", err)
	}
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return response, nil
}

func (w *wire) send(request *http.Request) (*http.Response, []byte, error) {
	c := w.call
	var connected atomic.Bool
	request = request.WithContext(httptrace.WithClientTrace(c.ctx, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	}))
	isCommit := c.step == askTable && request.Method == http.MethodPost
	if isCommit {
		request.GetBody = nil // or net/http may send it again
	}
	response, err := w.transport.RoundTrip(request)
	c.commitSent = isCommit && connected.Load()
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	c.status = response.StatusCode
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody+1))
	return response, body, err
}

// cause says what went wrong with the last request. err is what iceberg-go made of it.
func (c *call) cause(err error) error {
	if c.broken != nil {
		return c.broken
	}
	if c.status == 0 || c.status == http.StatusOK {
		return err
	}
	return fmt.Errorf("HTTP %d: %w", c.status, err)
}

// explain adds what to check.
func (c *call) explain(err error) error {
	err = c.cause(err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	check := "check uri, and that it is an Iceberg REST catalog"
	switch {
	case c.step == 0:
		return err
	case untrusted:
		check = "check the address, or name the certificate of its authority in SSL_CERT_FILE"
	case c.step == askToken:
		return fmt.Errorf("getting an OAuth token: %w: check credential, scope and oauth2-server-uri", err)
	case c.broken != nil:
		check = "check uri, and that the catalog is running"
	case c.status == http.StatusUnauthorized, c.status == statusTokenExpired:
		check = "check credential or token"
	case c.status == http.StatusForbidden:
		check = "check the credentials, and what they may do with this table"
	case c.status >= 500, c.status == http.StatusTooManyRequests:
		check = "check the catalog's health, or try later"
	case c.step == askConfig:
		check = "check warehouse, and that uri is an Iceberg REST catalog's, without /v1"
	case c.status == http.StatusNotFound:
		return fmt.Errorf("%w (%w): check the names of the namespace and the table, and warehouse", errNoTable, err)
	case c.status >= 400:
		check = "check the catalog's log"
	}
	return fmt.Errorf("%w: %s", err, check)
}
