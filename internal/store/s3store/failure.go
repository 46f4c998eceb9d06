package s3store

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	awsretry "github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"icefs/internal/base/retry"
)

// A kind says whether a failure is worth another try.
type kind int

const (
	final          kind = iota
	passing             // the server or the network may recover
	unreachable         // nothing listens there
	badCredentials      // fresh ones may do
)

// A failure is why a request failed. It wraps nothing of the SDK's, because
// callers would take an io.EOF in there for the end of a file.
type failure struct {
	kind   kind
	text   string
	is     error // one of io/fs's errors, or nil
	status int   // HTTP's, or 0 without an answer
	code   string
	region string // the bucket's, if the answer names it
	// retryAfter is the pause that the server asks for, or 0.
	retryAfter time.Duration
}

func (f *failure) Error() string { return f.text }
func (f *failure) Unwrap() error { return f.is }

func statusOf(err error) int {
	if f, ok := errors.AsType[*failure](err); ok {
		return f.status
	}
	return 0
}

func codeOf(err error) string {
	if f, ok := errors.AsType[*failure](err); ok {
		return f.code
	}
	return ""
}

// classify explains an error of the SDK. permission is the IAM action that the request needs.
func (s *session) classify(err error, permission string) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	f := &failure{}
	if answer, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && answer.Response != nil && answer.Response.Response != nil {
		f.status, f.region = answer.Response.StatusCode, answer.Response.Header.Get("X-Amz-Bucket-Region")
		f.retryAfter = retry.After(f.status, answer.Response.Header)
	}
	refusal, refused := errors.AsType[smithy.APIError](err)
	if !refused {
		return s.classifyNetwork(f, err)
	}
	f.code = refusal.ErrorCode()
	f.text = fmt.Sprintf("S3 answered %d %.60s", f.status, f.code)
	if message := refusal.ErrorMessage(); message != "" && message != http.StatusText(f.status) {
		f.text += fmt.Sprintf(" (%.400q)", message)
	}
	var remedy string
	_, throttled := awsretry.DefaultThrottleErrorCodes[strings.TrimPrefix(f.code, "KMS.")] // under SSE-KMS also with status 400
	switch code := f.code; {
	case code == "ExpiredToken", code == "TokenRefreshRequired", code == "AccessDenied" && strings.Contains(refusal.ErrorMessage(), "expired"):
		f.kind, remedy = badCredentials, "the credentials have expired: renew them"
	case code == "InvalidAccessKeyId", code == "SignatureDoesNotMatch", code == "InvalidToken", code == "InvalidTokenId", f.status == http.StatusUnauthorized:
		f.kind, remedy = badCredentials, "the credentials are not valid there: check them, and "+propEndpoint
	case code == "AccessDenied" && s.anonymous:
		f.is, remedy = fs.ErrPermission, "check that everyone has "+permission+", or turn off anonymous access"
	case code == "AccessDenied":
		f.is, remedy = fs.ErrPermission, "check that the credentials have "+permission
		if !s.requesterPays {
			remedy += ", and whether the bucket needs " + propRequesterPays + "=true"
		}
	case f.status == http.StatusMethodNotAllowed && permission == mayList:
		f.is, remedy = fs.ErrPermission, "the bucket cannot be listed, like those of S3 Tables"
	case code == "NoSuchBucket":
		remedy = "check the bucket's name, and " + propEndpoint
	case code == "NoSuchKey", code == "NotFound" && permission != mayList:
		f.is, f.text = fs.ErrNotExist, "no such object"
		return f
	case code == "RequestTimeTooSkewed":
		remedy = "set this machine's clock"
	case code == "InvalidObjectState":
		remedy = "the object is archived: restore it first"
	case throttled, f.status == http.StatusTooManyRequests:
		f.kind, remedy = passing, "the server is throttling requests: read with fewer threads, or try later"
	case retry.TemporaryStatus(f.status),
		code == "InternalError", code == "RequestTimeout", code == "BadDigest", code == "IncompleteBody",
		code == "ConditionalRequestConflict", code == "OperationAborted":
		f.kind, remedy = passing, "check the health of "+s.server()
	case f.status == http.StatusNotImplemented && permission == mayPut:
		remedy = "the server may lack conditional writes (If-None-Match), which keep icefs from replacing an object: write to a local folder, and upload that"
	case strings.HasPrefix(code, "KMS."):
		remedy = "check that the key of S3's own encryption (the bucket's, or " + propSSEKey + ") exists and is enabled"
	default:
		remedy = fmt.Sprintf("check %s, %s and %s", propEndpoint, propPathStyle, propRegion)
	}
	f.text += ": " + remedy
	return f
}

func (s *session) classifyNetwork(f *failure, err error) *failure {
	if operation, ok := errors.AsType[*smithy.OperationError](err); ok {
		err = operation.Err
	}
	send, unsent := errors.AsType[*smithyhttp.RequestSendError](err)
	if unsent {
		err = send.Err
	}
	lookup, _ := errors.AsType[*net.DNSError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	remedy := "check the network, and " + propEndpoint
	switch {
	case untrusted:
		remedy = "if the server has a private certificate, set AWS_CA_BUNDLE"
	case notTLS:
		remedy = "check whether " + propEndpoint + " should begin with http://"
	case lookup != nil && lookup.IsNotFound:
		f.kind, remedy = unreachable, fmt.Sprintf("check %s and %s; most servers but AWS need %s=true", propEndpoint, propRegion, propPathStyle)
	case errors.Is(err, syscall.ECONNREFUSED):
		f.kind, remedy = unreachable, "check that the server runs, and "+propEndpoint
	case f.status >= 300 && f.status < 500:
		remedy = "check that " + propEndpoint + " names an S3 server"
	case unsent, f.status != 0:
		f.kind = passing
	default: // the SDK would not build the request
		remedy = fmt.Sprintf("check %s and %s", propEndpoint, propRegion)
	}
	f.text = fmt.Sprintf("no proper answer from %s (%.400v): %s", s.server(), err, remedy)
	return f
}

func (s *session) server() string { return cmp.Or(s.endpoint, "AWS S3") }
