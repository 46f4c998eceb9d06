package restcatalog

import (
	"bytes"
	"errors"
	"net/http"
	"strconv"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/catalog"
	"icefs/internal/write/commit/update"
)

// A failure is the protocol's ErrorModel.
type failure struct {
	Code    int    `json:"code"`
	Type    string `json:"type"`
	Message string `json:"message"`
}

func (f failure) Error() string { return f.Message }

func (f failure) with(message string) failure {
	f.Message = text.Escape(message) // engines print it
	return f
}

var (
	badRequest     = failure{Code: http.StatusBadRequest, Type: "BadRequestException"}
	unauthorized   = failure{Code: http.StatusUnauthorized, Type: "NotAuthorizedException"}
	forbidden      = failure{Code: http.StatusForbidden, Type: "ForbiddenException"}
	noNamespace    = failure{Code: http.StatusNotFound, Type: "NoSuchNamespaceException"}
	noTable        = failure{Code: http.StatusNotFound, Type: "NoSuchTableException"}
	unsupported    = failure{Code: http.StatusNotAcceptable, Type: "UnsupportedOperationException"}
	alreadyExists  = failure{Code: http.StatusConflict, Type: "AlreadyExistsException"}
	conflict       = failure{Code: http.StatusConflict, Type: "CommitFailedException"}
	tooLarge       = failure{Code: http.StatusRequestEntityTooLarge, Type: "BadRequestException"}
	unprocessable  = failure{Code: http.StatusUnprocessableEntity, Type: "UnprocessableEntityException"}
	unknownOutcome = failure{Code: http.StatusInternalServerError, Type: "CommitStateUnknownException"}
	unavailable    = failure{Code: http.StatusServiceUnavailable, Type: "ServiceUnavailableException"}
)

func failureOf(err error) failure {
	if f, isFailure := errors.AsType[failure](err); isFailure {
		return f
	}
	return kindOf(err).with(err.Error())
}

func kindOf(err error) failure {
	_, isUsage := errors.AsType[fault.UsageError](err)
	switch {
	case errors.Is(err, catalog.ErrUnknownOutcome): // first, since after any 4xx an engine deletes its files
		return unknownOutcome
	case errors.Is(err, ErrNoNamespace):
		return noNamespace
	case errors.Is(err, ErrNoTable):
		return noTable
	case errors.Is(err, ErrForbidden):
		return forbidden
	case errors.Is(err, catalog.ErrExists):
		return alreadyExists
	case errors.Is(err, catalog.ErrConflict):
		return conflict
	case errors.Is(err, update.ErrInvalid), isUsage:
		return badRequest
	}
	// An outage is no 5xx either: DuckDB would hide its message, and Java would doubt that nothing has changed.
	return unprocessable
}

func writeFailure(w http.ResponseWriter, f failure) {
	body, _ := encode(map[string]failure{"error": f}) // it is only text
	write(w, f.Code, body)
}

func encode(answer any) ([]byte, error) {
	var body bytes.Buffer
	err := text.NewJSONEncoder(&body).Encode(answer)
	return body.Bytes(), err
}

// write ignores failures: they are the client's, which has hung up.
func write(w http.ResponseWriter, status int, body []byte) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(transferTimeout))
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = w.Write(body)
}
