package restcatalog

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"icefs/internal/base/fault"
)

// The limits on clients.
const (
	maxConnections = 1024
	maxHeaderSize  = 64 << 10
	maxBodySize    = 16 << 20
	// transferTimeout is for reading a request, and again for writing its answer.
	transferTimeout = time.Minute
	workTimeout     = 10 * time.Minute
	idleTimeout     = 5 * time.Minute
	// closeTimeout is how long Close lets requests go on before it cancels them.
	closeTimeout = 30 * time.Second
)

// A Server has an address and a token from the start, so that a mount can show them before it has a catalog to serve.
type Server struct {
	listener net.Listener
	token    string
	http     http.Server
	cancel   context.CancelFunc
	// serving is read-locked by each request, so that Close can wait for the last.
	serving sync.RWMutex
}

// Listen takes a loopback address. Port 0 picks a free one.
func Listen(address string) (*Server, error) {
	host, port, err := net.SplitHostPort(address)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return nil, fault.Usagef("--rest-addr %q is not HOST:PORT: write 127.0.0.1:8181, or 127.0.0.1:0 for any free port", address)
	}
	if !isLoopback(host) {
		return nil, fault.Usagef("--rest-addr %q is not a loopback address, and the catalog has no TLS: write 127.0.0.1:%s", address, port)
	}
	if strings.EqualFold(host, "localhost") { // whatever the resolver says
		host = "127.0.0.1"
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, fmt.Errorf("--rest-addr: %w: name a free port, or 127.0.0.1:0 for any", err)
	}
	return &Server{listener: netutil.LimitListener(listener, maxConnections), token: rand.Text(), cancel: func() {}}, nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// URI is what engines connect to.
func (s *Server) URI() string { return "http://" + s.listener.Addr().String() }

// Start serves a catalog until Close. Unless it is writable, every change gets 403.
func (s *Server) Start(catalog Catalog, writable bool, log *slog.Logger) {
	lifetime, cancel := context.WithCancel(context.Background())
	s.cancel = cancel
	api := newAPI(lifetime, catalog, writable, log)
	s.http = http.Server{
		Handler:        s.guard(lifetime, api),
		BaseContext:    func(net.Listener) context.Context { return lifetime },
		ReadTimeout:    transferTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderSize,
		ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	go func() { _ = s.http.Serve(s.listener) }() // it ends only when the server is closed
}

// Close lets the requests under way finish. Once it returns, the catalog is no longer called. It may be called again.
func (s *Server) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = s.http.Shutdown(ctx) // what outlasts it is cancelled
	s.cancel()
	_ = s.http.Close()
	_ = s.listener.Close() // for a server that never started
	s.serving.Lock()
	defer s.serving.Unlock()
}

// guard passes on only the requests that have the token.
func (s *Server) guard(lifetime context.Context, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.serving.RLock()
		defer s.serving.RUnlock()
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		switch {
		case lifetime.Err() != nil:
			writeFailure(w, unavailable.with("the mount is ending"))
		case !isLoopback((&url.URL{Host: r.Host}).Hostname()): // a web page can point its own name at 127.0.0.1
			writeFailure(w, forbidden.with("the catalog answers only to a loopback name: connect to "+s.URI()))
		case !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare([]byte(strings.TrimSpace(token)), []byte(s.token)) != 1:
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeFailure(w, unauthorized.with("the token is missing or wrong: each mount has a new one, in .icefs/"+SettingsFile))
		default:
			next.ServeHTTP(w, r)
		}
	})
}
