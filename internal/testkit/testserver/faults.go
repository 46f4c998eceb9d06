package testserver

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
)

// A Fault answers a request in the server's place. next is the server.
type Fault func(w http.ResponseWriter, r *http.Request, next http.Handler)

// S3's own errors.
var (
	InternalError = S3Error(http.StatusInternalServerError, "InternalError")
	SlowDown      = S3Error(http.StatusServiceUnavailable, "SlowDown")
	ExpiredToken  = S3Error(http.StatusBadRequest, "ExpiredToken")
	AccessDenied  = S3Error(http.StatusForbidden, "AccessDenied")
)

// S3Error answers with an error as S3 spells it. The answer to a HEAD has only the status.
func S3Error(status int, code string) Fault {
	return Answer(status, "application/xml", fmt.Sprintf("<Error><Code>%s</Code><Message>Injected.</Message></Error>", code))
}

// Answer gives a fixed answer.
func Answer(status int, contentType, body string) Fault {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// Before calls hook, which may change the request, and then passes that on.
func Before(hook func(*http.Request)) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		hook(r)
		next.ServeHTTP(w, r)
	}
}

// After lets hook change the server's answer.
func After(hook func(*httptest.ResponseRecorder)) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		answer := record(r, next)
		hook(answer)
		replay(w, answer)
	}
}

// Hold keeps requests back until release is closed.
func Hold(release <-chan struct{}) Fault {
	return Before(func(r *http.Request) {
		select {
		case <-release:
		case <-r.Context().Done():
		}
	})
}

// Stall never answers.
func Stall(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body) // only then does the server notice that the client has gone
	<-r.Context().Done()
}

// StallBody sends half of the body, and then nothing.
func StallBody(w http.ResponseWriter, r *http.Request, next http.Handler) {
	sendHalf(w, r, next)
	<-r.Context().Done()
}

// CutBody sends half of the body, and hangs up.
func CutBody(w http.ResponseWriter, r *http.Request, next http.Handler) {
	sendHalf(w, r, next)
	panic(http.ErrAbortHandler)
}

// LoseAnswer lets the request take effect, and hangs up.
func LoseAnswer(_ http.ResponseWriter, r *http.Request, next http.Handler) {
	record(r, next)
	panic(http.ErrAbortHandler)
}

func sendHalf(w http.ResponseWriter, r *http.Request, next http.Handler) {
	answer := record(r, next)
	answer.Body.Truncate(answer.Body.Len() / 2)
	replay(w, answer)
	_ = http.NewResponseController(w).Flush()
}

func record(r *http.Request, next http.Handler) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	next.ServeHTTP(answer, r)
	return answer
}

func replay(w http.ResponseWriter, answer *httptest.ResponseRecorder) {
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}
