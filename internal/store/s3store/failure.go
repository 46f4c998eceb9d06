package s3store

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"icefs/internal/store/objstore"
)

var errConflict = errors.New("another conditional write to the key is under way")

// answerOf returns 0 if there was no answer.
func answerOf(err error) (status int, header http.Header) {
	if answer, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && answer.Response != nil && answer.Response.Response != nil {
		return answer.Response.StatusCode, answer.Response.Header
	}
	return 0, nil
}

// requestIDHeader is on S3's own answers, and not on those that a proxy makes up.
const requestIDHeader = "X-Amz-Request-Id"

func isHead(err error) bool {
	operation, ok := errors.AsType[*smithy.OperationError](err)
	return ok && operation.OperationName == "HeadObject"
}

// explain turns an error of the SDK into a failure. permission is the IAM action that the request needs.
func (a *api) explain(err error, permission string) *objstore.Failure {
	status, header := answerOf(err)
	refusal, refused := errors.AsType[smithy.APIError](err)
	if !refused {
		return a.explainUnanswered(err, status, header)
	}
	code := refusal.ErrorCode()
	f := a.server.Refusal(status, header, code, refusal.ErrorMessage())
	_, throttled := retry.DefaultThrottleErrorCodes[strings.TrimPrefix(code, "KMS.")] // under SSE-KMS also with status 400
	switch {
	case code == "ExpiredToken", code == "TokenRefreshRequired", code == "AccessDenied" && strings.Contains(refusal.ErrorMessage(), "expired"):
		f.Kind, f.Remedy = objstore.BadCredentials, "the credentials have expired: renew them"
	case code == "InvalidAccessKeyId", code == "SignatureDoesNotMatch", code == "InvalidToken", code == "InvalidTokenId":
		f.Kind, f.Remedy = objstore.BadCredentials, "the credentials are not valid there: check them, and "+propEndpoint
	case code == "AccessDenied" && a.anonymous:
		f.Is, f.Remedy = fs.ErrPermission, "check that everyone has "+permission+", or turn off anonymous access"
	case code == "AccessDenied":
		f.Is, f.Remedy = fs.ErrPermission, "check that the credentials have "+permission
		if !a.requesterPays {
			f.Remedy += ", and whether the bucket needs " + propRequesterPays + "=true"
		}
	case status == http.StatusMethodNotAllowed && permission == mayList:
		f.Is, f.Remedy = fs.ErrPermission, "the bucket cannot be listed, like those of S3 Tables"
	case code == "NoSuchBucket":
		f.Remedy = "check the bucket's name, and " + propEndpoint
	case code == "NoSuchKey", status == http.StatusNotFound && isHead(err) && header.Get(requestIDHeader) != "":
		return objstore.NoSuchObject()
	case code == "NotFound": // the SDK's word for a 404 that has no code
		f.Remedy = "that is not how S3 says that an object is missing: check " + propEndpoint + ", and any proxy"
	case code == "RequestTimeTooSkewed":
		f.Remedy = "set this machine's clock"
	case code == "InvalidObjectState":
		f.Remedy = "the object is archived: restore it first"
	case throttled:
		f.Kind, f.Remedy = objstore.Temporary, objstore.Throttling
	case code == "ConditionalRequestConflict":
		f.Kind, f.Is, f.Remedy = objstore.Temporary, errConflict, errConflict.Error()
	case code == "InternalError", code == "RequestTimeout", code == "BadDigest", code == "IncompleteBody", code == "OperationAborted":
		f.Kind, f.Remedy = objstore.Temporary, "check the health of "+a.server.Address
	case status == http.StatusNotImplemented && permission == mayPut:
		f.Remedy = "the server may lack conditional writes (If-None-Match), which keep icefs from replacing an object: write to a local folder, and upload that"
	case f.Kind != objstore.Final:
	case strings.HasPrefix(code, "KMS."):
		f.Remedy = "check that the key of S3's own encryption (the bucket's, or " + propSSEKey + ") exists and is enabled"
	default:
		f.Remedy = fmt.Sprintf("check %s, %s and %s", propEndpoint, propPathStyle, propRegion)
	}
	return f
}

func (a *api) explainUnanswered(err error, status int, header http.Header) *objstore.Failure {
	if operation, ok := errors.AsType[*smithy.OperationError](err); ok {
		err = operation.Err
	}
	send, unsent := errors.AsType[*smithyhttp.RequestSendError](err)
	if unsent {
		err = send.Err
	}
	if status >= 300 { // with a body that is not S3's
		return a.server.Refusal(status, header, "", "")
	}
	f := a.server.Unanswered(err)
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsNotFound {
		f.Remedy = fmt.Sprintf("check %s and %s; most servers but AWS need %s=true", propEndpoint, propRegion, propPathStyle)
	} else if !unsent && status == 0 { // the SDK would not build the request
		f.Kind, f.Remedy = objstore.Final, fmt.Sprintf("check %s and %s", propEndpoint, propRegion)
	}
	return f
}
