package storetest

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/internal/testkit/testserver"
)

// Tries is how often a store with Quick properties tries a request.
const Tries = 3

// An HTTPStore is a new, empty folder that is reached through a proxy.
type HTTPStore func(t *testing.T, timeoutMillis string) (store.Store, *testserver.Proxy)

var everything = testserver.On("", "")

// Patient is a time-out that no test meets.
const Patient = "3600000"

// Quick returns properties with few retries and short pauses added, for the store whose own begin with prefix.
func Quick(prefix, timeoutMillis string, properties map[string]string) map[string]string {
	names := store.PatienceProperties(prefix)
	quick := map[string]string{names[0]: strconv.Itoa(Tries - 1), names[1]: "1", names[4]: timeoutMillis}
	maps.Copy(quick, properties)
	return quick
}

// RunHTTP is Run for a store that speaks HTTP, which it also checks against a server and a network that fail.
func RunHTTP(t *testing.T, open HTTPStore) {
	Run(t, func(t *testing.T) store.Store {
		s, _ := open(t, Patient)
		return s
	})
	t.Run("faults", func(t *testing.T) { runFaults(t, open) })
}

// CheckPaging has the proxy lower the query parameter that limits a listing, which no signature may cover.
func CheckPaging(t *testing.T, s store.Store, proxy *testserver.Proxy, limit string) {
	f, want := Folder{s, t}, []string{"a", "b/", "c", "d", "e/"}
	for _, name := range []string{"a", "b/x", "c", "d", "e/x"} {
		f.Put(name, 1)
	}
	proxy.ClearLog()
	proxy.Inject(everything, testserver.Always, testserver.Before(func(q *http.Request) {
		q.URL.RawQuery = strings.Replace(q.URL.RawQuery, limit+"=1000", limit+"=2", 1)
	}))
	assert.Equal(t, want, f.Names(""))
	assert.Greater(t, len(proxy.Requests(everything)), 1)
}

func runFaults(t *testing.T, open HTTPStore) {
	for name, test := range map[string]func(*testing.T, Folder, *testserver.Proxy){
		"other bytes are refused":         testWrongAnswers,
		"Retry-After is honoured":         testRetryAfter,
		"a lost answer to a write":        testLostAnswers,
		"a failed write leaves nothing":   testFailedWrites,
		"a read that hangs can be ended":  testHangingReads,
		"a web page is not an empty list": testWebPage,
		"a web page is not an object":     testWebPageForAnObject,
	} {
		t.Run(name, func(t *testing.T) {
			s, proxy := open(t, Patient)
			test(t, Folder{s, t}, proxy)
		})
	}
	for name, c := range map[string]struct {
		fault         testserver.Fault
		says, timeout string
	}{
		"a gateway fails": {testserver.Answer(http.StatusBadGateway, "text/html", "<html><p>Bad<br>gateway"), "check the", Patient},
		"throttling":      {testserver.Answer(http.StatusTooManyRequests, "text/plain", ""), "throttling", Patient},
		"a cut body":      {testserver.CutBody, "broke off", Patient},
		"no answer":       {testserver.Stall, "timed out", "400"},
		"a body stalls":   {testserver.StallBody, "timed out", "400"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, proxy := open(t, c.timeout)
			testOutage(t, Folder{s, t}, proxy, c.fault, c.says)
		})
	}
}

func testOutage(t *testing.T, f Folder, proxy *testserver.Proxy, outage testserver.Fault, says string) {
	data := f.Put("f.bin", 3*start)
	object, got := f.MustOpen("f.bin"), make([]byte, len(data))
	proxy.ClearLog()
	proxy.Inject(everything, testserver.Always, outage)
	_, err := object.ReadAt(got, 0)
	assert.Len(t, proxy.Requests(everything), Tries)
	assert.ErrorContains(t, err, f.URI("f.bin"))
	assert.ErrorContains(t, err, says)
	for _, other := range []error{io.EOF, io.ErrUnexpectedEOF, fs.ErrNotExist, fs.ErrPermission} {
		assert.NotErrorIs(t, err, other)
	}
	assert.True(t, fault.Transient(err))

	proxy.Heal()
	proxy.Inject(everything, 1, outage)
	_, err = object.ReadAt(got, 0)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(data, got))
	proxy.Inject(everything, 1, outage)
	assert.Equal(t, []string{"f.bin"}, f.Names(""))
}

func testWrongAnswers(t *testing.T, f Folder, proxy *testserver.Proxy) {
	askFor := func(other string) testserver.Fault {
		return testserver.Before(func(q *http.Request) {
			q.Header.Del("X-Ms-Range")
			q.Header.Del("Range")
			if other != "" {
				q.Header.Set("Range", other)
			}
		})
	}
	f.Put("f.bin", 2*start)
	object := f.MustOpen("f.bin")
	for name, wrong := range map[string]testserver.Fault{
		"no range":      askFor(""),
		"another range": askFor("bytes=70000-70009"),
		"a short range": askFor("bytes=65536-65540"),
		"no size":       testserver.After(func(a *httptest.ResponseRecorder) { a.Header().Set("Content-Range", "bytes 65536-65545/*") }),
	} {
		proxy.Heal()
		proxy.Inject(everything, testserver.Always, wrong)
		_, err := object.ReadAt(make([]byte, 10), start)
		assert.Error(t, err, name)
	}
}

func testRetryAfter(t *testing.T, f Folder, proxy *testserver.Proxy) {
	data := f.Put("f.bin", 10)
	pause := func(value string) {
		proxy.Inject(everything, 1, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Retry-After", value)
			w.WriteHeader(http.StatusServiceUnavailable)
		})
	}
	pause("soon")
	f.AssertHolds("f.bin", data)
	pause("Fri, 01 Jan 2100 00:00:00 GMT")
	_, err := f.Read("f.bin")
	assert.ErrorContains(t, err, "asks for a pause")
}

func isWrite(q testserver.Request) bool { return q.Op == http.MethodPut || q.Op == http.MethodPost }

func testLostAnswers(t *testing.T, f Folder, proxy *testserver.Proxy) {
	for _, size := range []int{100, large} {
		proxy.ClearLog()
		data := Noise(size)
		require.NoError(t, f.Write("f.bin", data))
		requests := len(proxy.Requests(isWrite))
		require.NoError(t, f.Remove(t.Context(), "f.bin"))

		// The last request publishes the file, so its repeat meets our own object.
		proxy.Inject(isWrite, requests-1, testserver.Before(func(*http.Request) {}))
		proxy.Inject(isWrite, 1, testserver.LoseAnswer)
		require.NoError(t, f.Write("f.bin", data), size)
		proxy.Inject(isWrite, 1, testserver.LoseAnswer)
		assert.ErrorIs(t, f.Write("f.bin", Noise(size)), fs.ErrExist)
		f.AssertHolds("f.bin", data)
		require.NoError(t, f.Remove(t.Context(), "f.bin"))
	}
}

func testFailedWrites(t *testing.T, f Folder, proxy *testserver.Proxy) {
	proxy.Inject(isWrite, 1, testserver.Before(func(*http.Request) {}))
	proxy.Inject(isWrite, testserver.Always, testserver.Answer(http.StatusInternalServerError, "text/plain", ""))
	assert.ErrorAs(t, f.Write("f.bin", make([]byte, large)), new(*store.WriteError))
	assert.Empty(t, f.Names(""))
}

func testHangingReads(t *testing.T, f Folder, proxy *testserver.Proxy) {
	f.Put("f.bin", 2*start)
	for _, want := range []error{context.Canceled, fs.ErrClosed} {
		ctx, cancel := context.WithCancel(t.Context())
		object, err := f.Open(ctx, "f.bin")
		require.NoError(t, err)
		proxy.Inject(everything, 1, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if want == fs.ErrClosed {
				_ = object.Close()
			} else {
				cancel()
			}
			testserver.Stall(w, r, next)
		})
		_, err = object.ReadAt(make([]byte, 10), start)
		assert.ErrorIs(t, err, want)
		cancel()
	}
}

func testWebPage(t *testing.T, f Folder, proxy *testserver.Proxy) {
	for _, status := range []int{http.StatusOK, http.StatusNotFound} {
		proxy.Heal()
		proxy.Inject(everything, testserver.Always, testserver.Answer(status, "text/html", "<html><body>Welcome</body></html>"))
		_, err := f.List(t.Context(), "")
		assert.Error(t, err)
		assert.NotErrorIs(t, err, fs.ErrNotExist)
	}
}

// testWebPageForAnObject has a proxy answer for one object, and pass listings on.
func testWebPageForAnObject(t *testing.T, f Folder, proxy *testserver.Proxy) {
	f.Put("f.bin", 100)
	forObject := func(q testserver.Request) bool { return strings.HasSuffix(q.Path, "f.bin") }
	page := func(status int) testserver.Fault {
		return testserver.Answer(status, "text/html", "<html><body>No backend is available</body></html>")
	}
	for name, wrong := range map[string]testserver.Fault{
		"404":         page(http.StatusNotFound),
		"a bare 404":  testserver.Answer(http.StatusNotFound, "text/plain", ""),
		"a plain 404": testserver.Answer(http.StatusNotFound, "text/plain", "Not Found"),
		"403":         page(http.StatusForbidden),
		"410":         page(http.StatusGone),
		"200":         page(http.StatusOK),
		"206":         page(http.StatusPartialContent),
		"200 in JSON": testserver.Answer(http.StatusOK, "application/json", "{}"),
		"a static page": func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			w.Header().Set("ETag", `"5f3e-31"`)
			page(http.StatusOK)(w, r, next)
		},
	} {
		proxy.Heal()
		proxy.Inject(forObject, testserver.Always, wrong)
		_, openErr := f.Open(t.Context(), "f.bin")
		_, statErr := f.Stat(t.Context(), "f.bin")
		assert.Equal(t, fault.Unreadable, fault.Of(openErr), "%s: %v", name, openErr)
		assert.Equal(t, fault.Unreadable, fault.Of(statErr), "%s: %v", name, statErr)
	}
}
