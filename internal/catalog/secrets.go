package catalog

import (
	"net/url"
	"slices"
	"strings"

	"icefs/internal/base/text"
)

// secrets keeps passwords and tokens out of errors, since a server may echo what it was sent.
type secrets []string

func newSecrets(properties map[string]string) (s secrets) {
	const shortestHeader = 8 // shorter values are words such as "true"
	for name, value := range properties {
		switch {
		case name == "credential":
			if _, secret, found := strings.Cut(value, ":"); found {
				value = secret
			}
		case name == "token", name == "rest.secret-access-key", name == "rest.session-token":
		case strings.HasPrefix(name, "header.") && len(value) >= shortestHeader:
			value = strings.TrimPrefix(value, "Bearer ")
		default:
			continue
		}
		s = append(s, value, url.QueryEscape(value))
	}
	slices.SortFunc(s, func(a, b string) int { return len(b) - len(a) }) // one may contain another
	return s
}

// hide returns err with a message that is short, free of secrets and safe for a terminal.
func (s secrets) hide(err error) error {
	const head, tail = 700, 300 // the remedy comes last
	message := err.Error()
	for _, secret := range s {
		if secret != "" {
			message = strings.ReplaceAll(message, secret, "[hidden]")
		}
	}
	if len(message) > head+tail {
		message = strings.ToValidUTF8(message[:head]+" ... "+message[len(message)-tail:], "")
	}
	return shownError{text.Escape(message), err}
}

type shownError struct {
	message string
	cause   error
}

func (e shownError) Error() string { return e.message }
func (e shownError) Unwrap() error { return e.cause }
