package testserver

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Request is what a Proxy notes of one.
type Request struct {
	// Op is the method, or LIST for a listing of S3.
	Op     string
	Path   string
	Query  url.Values
	Header http.Header
}

// A Match picks requests.
type Match func(Request) bool

// On matches the requests of one Op whose path contains part. Either may be empty, for any.
func On(op, part string) Match {
	return func(r Request) bool { return (op == "" || r.Op == op) && strings.Contains(r.Path, part) }
}

// Always is the count of a fault that lasts until Heal.
const Always = -1

// A Proxy stands before any HTTP server, notes the requests, and spoils those that it is told to.
type Proxy struct {
	URL  string
	next http.Handler

	mu       sync.Mutex
	rules    []*rule
	requests []Request
}

type rule struct {
	match Match
	left  int
	fault Fault
}

// NewProxy serves a proxy for the server at target until the test ends. Signatures stay valid through it.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	to, err := url.Parse(target)
	require.NoError(t, err)
	transport := &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}
	forward := httputil.NewSingleHostReverseProxy(to)
	forward.Transport, forward.ErrorLog = transport, log.New(io.Discard, "", 0)
	p := &Proxy{next: forward}
	server := httptest.NewServer(p)
	p.URL = server.URL
	t.Cleanup(func() {
		_ = server.Config.Close() // ends the requests that stall
		server.Close()
		transport.CloseIdleConnections()
	})
	return p
}

// Inject spoils the next times requests that match. The oldest rule that matches wins.
func (p *Proxy) Inject(match Match, times int, fault Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = append(p.rules, &rule{match, times, fault})
}

// RefuseList acts as S3 does without s3:ListBucket: it refuses listings, and hides an absent key behind a 403.
func (p *Proxy) RefuseList() {
	p.Inject(On("LIST", ""), Always, AccessDenied)
	p.Inject(On("", ""), Always, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if answer := record(r, next); answer.Code == http.StatusNotFound {
			AccessDenied(w, r, next)
		} else {
			replay(w, answer)
		}
	})
}

// Heal removes every rule.
func (p *Proxy) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = nil
}

// Requests returns those that match, since the start or the last ClearLog.
func (p *Proxy) Requests(match Match) []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.requests), func(r Request) bool { return !match(r) })
}

// ClearLog forgets the requests so far.
func (p *Proxy) ClearLog() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = nil
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if fault := p.note(r); fault != nil {
		fault(w, r, p.next)
	} else {
		p.next.ServeHTTP(w, r)
	}
}

func (p *Proxy) note(r *http.Request) Fault {
	request := Request{r.Method, r.URL.Path, r.URL.Query(), r.Header.Clone()}
	if request.Query.Has("list-type") {
		request.Op = "LIST"
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = append(p.requests, request)
	for _, rule := range p.rules {
		if rule.left != 0 && rule.match(request) {
			rule.left--
			return rule.fault
		}
	}
	return nil
}
