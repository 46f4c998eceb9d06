package catalog

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"icefs/internal/base/retry"
)

// statusTokenExpired is the REST specification's AuthenticationTimeoutResponse.
const statusTokenExpired = 419

type step int

const (
	askToken step = iota
	askConfig
	askTable
	askList
	sendCommit
)

// A restFailure says how far a request to a REST catalog got.
type restFailure struct {
	error
	step step
	// connected is set if any byte may have left.
	connected atomic.Bool
	// broken is set if no whole answer came.
	broken     bool
	status     int
	retryAfter time.Duration
}

func (f *restFailure) Unwrap() error { return f.error }

// refusal quotes an error in the form of the REST specification, of OAuth or of AWS, without the token that was sent.
func refusal(response *http.Response, body []byte, token string) error {
	if to, err := response.Location(); err == nil && response.StatusCode/100 == 3 {
		return fmt.Errorf("HTTP %d: redirected to %s://%s", response.StatusCode, to.Scheme, to.Host)
	}
	var outer struct {
		Error         json.RawMessage
		Description   string `json:"error_description"`
		Type, Message string
	}
	var inner struct{ Type, Message string }
	_ = json.Unmarshal(body, &outer) // a proxy's page says no more than its status
	if json.Unmarshal(outer.Error, &inner) != nil {
		_ = json.Unmarshal(outer.Error, &inner.Type)
	}
	said := strings.Trim(cmp.Or(inner.Type, outer.Type)+": "+cmp.Or(inner.Message, outer.Description, outer.Message), ": ")
	if token != "" {
		said = strings.ReplaceAll(said, token, "[hidden]")
	}
	return fmt.Errorf("HTTP %d: %s", response.StatusCode, cmp.Or(said, http.StatusText(response.StatusCode)))
}

func (f *restFailure) unauthorized() bool {
	return f.status == http.StatusUnauthorized || f.status == statusTokenExpired
}

func (f *restFailure) untrusted() bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](f.error)
	return untrusted
}

func (f *restFailure) mayPass() bool {
	return f.broken && !f.untrusted() || retry.TemporaryStatus(f.status)
}

// explain adds what to check.
func (f *restFailure) explain() error {
	check := "check uri, and that it is an Iceberg REST catalog"
	switch {
	case f.untrusted():
		check = "check the address, or name the certificate of its authority in SSL_CERT_FILE"
	case f.step == askToken:
		return fmt.Errorf("getting an OAuth token: %w: check credential, scope and oauth2-server-uri", f)
	case f.broken:
		check = "check uri, and that the catalog is running"
	case f.unauthorized():
		check = "check credential or token"
	case f.status == http.StatusForbidden:
		check = "check the credentials, and what they may do with this table"
	case f.status >= 500, f.status == http.StatusTooManyRequests:
		check = "check the catalog's health, or try later"
	case f.step == askConfig:
		check = "check warehouse, and that uri is an Iceberg REST catalog's, without /v1"
	case f.status == http.StatusNotFound && f.step == askList:
		return fmt.Errorf("%w (%w): check its name, and warehouse", errNoNamespace, f)
	case f.status == http.StatusNotFound:
		return fmt.Errorf("%w (%w): check the names of the namespace and the table, and warehouse", errNoTable, f)
	case f.status >= 400:
		check = "check the catalog's log"
	}
	return fmt.Errorf("%w: %s", f, check)
}
