package objstore

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"icefs/internal/store"
)

// idleConnections lets every read that the cache can have under way keep its connection.
const idleConnections = 160

// A watchfulTransport ends a request that makes no progress, at whatever stage.
type watchfulTransport struct {
	transport *http.Transport
	timeout   time.Duration
}

func newHTTPClient(config *tls.Config, patience store.Patience) *http.Client {
	t := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: patience.Connect}).DialContext,
		MaxIdleConns: idleConnections, MaxIdleConnsPerHost: idleConnections, IdleConnTimeout: 90 * time.Second,
		DisableCompression: true, TLSClientConfig: config.Clone(), Protocols: new(http.Protocols),
	}
	t.Protocols.SetHTTP1(true) // HTTP/2 would squeeze parallel reads through one connection
	if config != nil {
		t.TLSClientConfig.NextProtos = nil
	}
	// No redirect is followed: a signature holds for one host, and a token must not reach another.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Transport: &watchfulTransport{t, patience.Socket}, CheckRedirect: stay}
}

func (c *watchfulTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	w := &watchdog{timeout: c.timeout}
	if request.Method == http.MethodPut || request.Method == http.MethodPost {
		w.timeout *= 2 // the socket's buffer drains unseen, and then the server has to store it
	}
	w.ctx, w.cancel = context.WithCancelCause(request.Context())
	w.timer = time.AfterFunc(w.timeout, func() { w.cancel(stallError(w.timeout)) })
	request = request.WithContext(w.ctx)
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = &watchedBody{request.Body, w, func() {}}
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		defer w.stop()
		return nil, w.explain(err)
	}
	w.timer.Reset(w.timeout)
	response.Body = &watchedBody{response.Body, w, w.stop}
	return response, nil
}

type stallError time.Duration

func (e stallError) Error() string {
	return fmt.Sprintf("timed out: nothing came for %v", time.Duration(e))
}

type watchdog struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	timeout time.Duration
}

func (w *watchdog) stop() {
	w.timer.Stop()
	w.cancel(nil)
}

func (w *watchdog) explain(err error) error {
	if stall, stalled := context.Cause(w.ctx).(stallError); stalled {
		return stall
	}
	return err
}

type watchedBody struct {
	io.ReadCloser
	watchdog *watchdog
	closed   func()
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		b.watchdog.timer.Reset(b.watchdog.timeout)
	}
	if err != nil && err != io.EOF {
		err = b.watchdog.explain(err)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.closed()
	return b.ReadCloser.Close()
}
