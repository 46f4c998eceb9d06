package kms

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/apache/iceberg-go/encryption"

	"icefs/internal/base/text"
)

const checkService = "check the KMS's address, the network and the service's health"

// A failure is why a call failed, and what to do about it.
type failure struct {
	cause, remedy string
	// verdict is set only if the KMS has answered about the key itself, since callers then call the key lost.
	verdict error
	// passing means that another attempt may succeed right away.
	passing bool
}

// Error makes one short, harmless line of a cause that a server or a command wrote.
func (f *failure) Error() string {
	cause := fmt.Sprintf("%.1000s", strings.Join(strings.Fields(f.cause), " "))
	return text.Escape(strings.TrimRight(cause, ".: ")) + ": " + f.remedy
}

func (f *failure) Unwrap() error { return f.verdict }

// hiding removes a secret that a server has quoted.
func (f *failure) hiding(secret string) *failure {
	if secret != "" {
		f.cause = strings.ReplaceAll(f.cause, secret, "(hidden)")
	}
	return f
}

func mendable(cause, remedy string) *failure { return &failure{cause: cause, remedy: remedy} }

func outage(cause string) *failure {
	return &failure{cause: cause, remedy: checkService, passing: true}
}

func noSuchKey(cause, remedy string) *failure {
	return &failure{cause: cause, remedy: remedy, verdict: encryption.ErrUnknownKeyID}
}

func doesNotFit(cause, remedy string) *failure {
	return &failure{cause: "the wrapped key does not fit: " + cause, remedy: remedy, verdict: encryption.ErrAuthenticationFailed}
}

const checkWriter = "check that the table was written with this KMS and key"

func isPassingStatus(status int) bool {
	return status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

// unanswered explains an error that is not the service's answer: either the
// network failed, or there were no credentials to ask with.
func unanswered(err error, checkCredentials string) *failure {
	if _, network := errors.AsType[net.Error](err); network || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return outage(err.Error())
	}
	return mendable(err.Error(), checkCredentials)
}
