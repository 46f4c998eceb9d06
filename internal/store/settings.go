package store

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"icefs/internal/base/retry"
)

// Settings reads properties, and keeps the first fault that it finds in them.
type Settings struct {
	Properties map[string]string
	Err        error
}

func (s *Settings) number(name string, fallback, least int) int {
	if s.Properties[name] == "" {
		return fallback
	}
	n, err := strconv.ParseInt(s.Properties[name], 10, 32)
	if err != nil || int(n) < least {
		s.Err = cmp.Or(s.Err, fmt.Errorf("%s is %q: give a whole number, at least %d", name, s.Properties[name], least))
	}
	return int(n)
}

func (s *Settings) millis(name string, fallback int) time.Duration {
	return time.Duration(s.number(name, fallback, 1)) * time.Millisecond
}

// Flag reads a property that is true or false, and false by default.
func (s *Settings) Flag(name string) bool {
	value := strings.ToLower(s.Properties[name])
	if value != "" && value != "true" && value != "false" {
		s.Err = cmp.Or(s.Err, fmt.Errorf("%s is %q: give true or false", name, s.Properties[name]))
	}
	return value == "true"
}

// Endpoint reads a server's URL. An error does not show the value, which may hold a password.
func (s *Settings) Endpoint(name string) string {
	text := s.Properties[name]
	u, err := url.Parse(text)
	if text != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "") {
		s.Err = cmp.Or(s.Err, fmt.Errorf("%s is not a plain URL: write https://HOST or http://HOST:PORT", name))
	}
	return text
}

// Patience says how long to wait for a remote store, and how often to try.
type Patience struct {
	Retry retry.Policy
	// Connect bounds the wait for a connection, and Socket that for the next byte.
	Connect, Socket time.Duration
}

// PatienceProperties returns the properties that ParsePatience reads. They are named after those of Java's S3FileIO.
func PatienceProperties(prefix string) []string {
	return []string{
		prefix + ".retry.num-retries", prefix + ".retry.min-wait-ms", prefix + ".retry.max-wait-ms",
		"http-client.apache.connection-timeout-ms", "http-client.apache.socket-timeout-ms",
	}
}

// ParsePatience reads the patience of the store whose properties begin with prefix.
func ParsePatience(prefix string, properties map[string]string) (Patience, error) {
	s, names := Settings{Properties: properties}, PatienceProperties(prefix)
	p := Patience{
		Retry:   retry.Policy{Tries: 1 + s.number(names[0], 9, 0), MinWait: s.millis(names[1], 100), MaxWait: s.millis(names[2], 10_000)},
		Connect: s.millis(names[3], 5_000),
		Socket:  s.millis(names[4], 15_000),
	}
	// The minimum keeps a short time-out from cutting the retries short.
	p.Retry.Patience = max(45*time.Second, 3*p.Socket)
	return p, s.Err
}
