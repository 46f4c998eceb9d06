package s3store

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/store"
	"icefs/internal/testkit/storetest"
	"icefs/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	testserver.IsolateAWS()
	os.Exit(m.Run())
}

type Options struct {
	Properties map[string]string
	Vended     store.Vended
}

// A rig is the store at s3://lake/t, reached through a proxy.
type rig struct {
	storetest.Folder
	server *testserver.S3
	proxy  *testserver.Proxy
	client store.Driver
}

const (
	propRetries       = "s3.retry.num-retries"
	propMinWait       = "s3.retry.min-wait-ms"
	propSocketTimeout = "http-client.apache.socket-timeout-ms"
	// startSize is what opening fetches, and firstPartSize what one request uploads.
	startSize, firstPartSize = 64 << 10, 8 << 20
)

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)
}

var everything = testserver.On("", "")

func newRig(t *testing.T, adjust ...func(*Options)) *rig {
	t.Helper()
	return rigOn(t, testserver.FakeS3(t, "lake"), adjust...)
}

func rigOn(t *testing.T, server *testserver.S3, adjust ...func(*Options)) *rig {
	t.Helper()
	r := &rig{Folder: storetest.Folder{T: t}, server: server, proxy: testserver.NewProxy(t, server.URL)}
	options := Options{Properties: testserver.S3Properties(r.proxy.URL)}
	maps.Copy(options.Properties, map[string]string{propRetries: "4", propMinWait: "1"})
	for _, f := range adjust {
		f(&options)
	}
	driver := New(options.Properties)
	if options.Vended != nil {
		driver = driver.ForTable(options.Vended)
	}
	r.client = driver
	var err error
	r.Store, err = r.client.Open(t.Context(), "s3://lake/t")
	require.NoError(t, err)
	return r
}

func with(name, value string) func(*Options) {
	return func(o *Options) { o.Properties[name] = value }
}

// put stores random bytes behind the store's back.
func (r *rig) put(name string, size int) []byte {
	r.T.Helper()
	data := storetest.Noise(size)
	r.server.Put(r.T, r.URI(name), data)
	return data
}

// ops returns the requests that do makes.
func (r *rig) ops(do func()) (ops []string) {
	r.proxy.ClearLog()
	do()
	for _, request := range r.proxy.Requests(everything) {
		ops = append(ops, request.Op)
	}
	return ops
}
