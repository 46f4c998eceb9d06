package objstore

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"syscall"
	"time"

	"icefs/internal/base/retry"
)

// A Kind says whether a failure is worth another try.
type Kind int

// The kinds of failure.
const (
	Final          Kind = iota
	Temporary           // the server or the network may recover
	Unreachable         // nothing listens there
	BadCredentials      // fresh ones may work
)

// A Failure is why a request failed. It wraps nothing of an SDK's, because
// callers would take an io.EOF in there for the end of a file.
type Failure struct {
	Kind          Kind
	Cause, Remedy string
	// Is is one of io/fs's errors, or nil.
	Is error
	// Status is HTTP's, or 0 without an answer.
	Status     int
	retryAfter time.Duration
}

func (f *Failure) Unwrap() error { return f.Is }

func (f *Failure) Error() string {
	if f.Remedy == "" {
		return f.Cause
	}
	return f.Cause + ": " + f.Remedy
}

// NoSuchObject is the failure for a key that does not exist.
func NoSuchObject() *Failure {
	return &Failure{Cause: "no such object", Is: fs.ErrNotExist, Status: http.StatusNotFound}
}

// StatusOf returns the HTTP status behind an error, or 0.
func StatusOf(err error) int {
	if f, ok := errors.AsType[*Failure](err); ok {
		return f.Status
	}
	return 0
}

// Throttling is the remedy for a server that asks for fewer requests.
const Throttling = "the server is throttling requests: read with fewer threads, or try later"

// A Server explains failures in its service's words.
type Server struct {
	// Service is a name such as S3. Address is the endpoint, or another way to name it.
	Service, Address string
	// Property is the one that sets the endpoint, and CABundle the variable that names private certificates.
	Property, CABundle string
}

// Refusal explains an answer by its status alone. The caller knows its service's codes, and improves on it.
func (s Server) Refusal(status int, header http.Header, code, message string) *Failure {
	f := &Failure{Status: status, retryAfter: retry.After(status, header), Remedy: "check " + s.Property}
	f.Cause = fmt.Sprintf("%s answered %d", s.Service, status)
	if code != "" {
		f.Cause += fmt.Sprintf(" %.60s", code)
	}
	if message != "" && message != http.StatusText(status) {
		f.Cause += fmt.Sprintf(" (%.400q)", message)
	}
	switch {
	case status == http.StatusTooManyRequests:
		f.Kind, f.Remedy = Temporary, Throttling
	case retry.TemporaryStatus(status):
		f.Kind, f.Remedy = Temporary, "check the health of "+s.Address
	case status == http.StatusUnauthorized:
		f.Kind, f.Remedy = BadCredentials, "the credentials are not valid there, or have expired: check them, and "+s.Property
	}
	return f
}

// Unanswered explains a request that got no answer, or one that cannot be read.
func (s Server) Unanswered(err error) *Failure {
	if request, ok := errors.AsType[*url.Error](err); ok { // its URL can hold a secret
		err = request.Err
	}
	f := &Failure{Cause: fmt.Sprintf("no proper answer from %s (%.400v)", s.Address, err)}
	lookup, _ := errors.AsType[*net.DNSError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case untrusted:
		f.Remedy = "if the server has a private certificate, set " + s.CABundle
	case notTLS, errors.Is(err, http.ErrSchemeMismatch):
		f.Remedy = "check whether " + s.Property + " should begin with http://"
	case lookup != nil && lookup.IsNotFound:
		f.Kind, f.Remedy = Unreachable, "check the location, and "+s.Property
	case errors.Is(err, syscall.ECONNREFUSED):
		f.Kind, f.Remedy = Unreachable, "check that the server runs, and "+s.Property
	default:
		f.Kind, f.Remedy = Temporary, "check the network, and "+s.Property
	}
	return f
}

// NotAListing is the failure for an answer that an SDK would take for an empty folder.
func (s Server) NotAListing() *Failure {
	return &Failure{Cause: s.Address + " answered with something that is not a listing", Remedy: "check " + s.Property}
}
