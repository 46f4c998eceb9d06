package kms

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/apache/iceberg-go/encryption"

	"icefs/internal/base/retry"
	"icefs/internal/base/text"
)

const checkService = "check the KMS's address, the network and the service's health"

// A failure is why a call failed, and what to do about it.
type failure struct {
	cause, remedy string
	// verdict makes callers report the key as lost, so it is set only if the KMS has answered about the key itself.
	verdict error
	// passing means that another attempt may succeed right away.
	passing bool
	// retryAfter is the pause that the service asks for, or 0.
	retryAfter time.Duration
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

// mendable is a failure that the user can fix, and that says nothing about the key.
func mendable(cause, remedy string) *failure { return &failure{cause: cause, remedy: remedy} }

func outage(cause string) *failure {
	return &failure{cause: cause, remedy: checkService, passing: true}
}

// busy is an outage that the service has reported itself, perhaps with Retry-After.
func busy(cause string, status int, header http.Header) *failure {
	failed := outage(cause)
	failed.retryAfter = retry.After(status, header)
	return failed
}

func noSuchKey(cause, remedy string) *failure {
	return &failure{cause: cause, remedy: remedy, verdict: encryption.ErrUnknownKeyID}
}

func doesNotFit(cause, remedy string) *failure {
	return &failure{cause: "the wrapped key does not fit: " + cause, remedy: remedy, verdict: encryption.ErrAuthenticationFailed}
}

const checkWriter = "check that the table was written with this KMS and key"

// unanswered explains an error that is not the service's answer: either the
// network failed, or there were no credentials to ask with.
func unanswered(err error, checkCredentials string) *failure {
	if _, network := errors.AsType[net.Error](err); network || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return outage(err.Error())
	}
	return mendable(err.Error(), checkCredentials)
}
