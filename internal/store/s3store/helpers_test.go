package s3store

import (
	"crypto/rand"
	"maps"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/store"
	"icefs/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	testserver.IsolateAWS()
	os.Exit(m.Run())
}

// A rig is the store at s3://lake/t, reached through a proxy.
type Options struct {
	Properties map[string]string
	Vended     store.Vended
}

type rig struct {
	store.Store
	t      *testing.T
	server *testserver.S3
	proxy  *testserver.Proxy
	client *Client
}

var everything = testserver.On("", "")

func newRig(t *testing.T, adjust ...func(*Options)) *rig {
	t.Helper()
	return rigOn(t, testserver.FakeS3(t, "lake"), adjust...)
}

func rigOn(t *testing.T, server *testserver.S3, adjust ...func(*Options)) *rig {
	t.Helper()
	r := &rig{t: t, server: server, proxy: testserver.NewProxy(t, server.URL)}
	options := Options{Properties: testserver.S3Properties(r.proxy.URL)}
	maps.Copy(options.Properties, map[string]string{propRetries: "4", propMinWait: "1"})
	for _, f := range adjust {
		f(&options)
	}
	driver := New(options.Properties)
	if options.Vended != nil {
		driver = driver.ForTable(options.Vended)
	}
	r.client = driver.(*Client)
	var err error
	r.Store, err = r.client.Open(t.Context(), "s3://lake/t")
	require.NoError(t, err)
	return r
}

func with(name, value string) func(*Options) {
	return func(o *Options) { o.Properties[name] = value }
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return data
}

// put stores random bytes behind the store's back.
func (r *rig) put(name string, size int) []byte {
	r.t.Helper()
	data := noise(size)
	r.server.Put(r.t, r.URI(name), data)
	return data
}

func (r *rig) open(name string) store.Object {
	r.t.Helper()
	object, err := r.Open(r.t.Context(), name)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = object.Close() })
	return object
}

func (r *rig) stat(name string) store.Info {
	r.t.Helper()
	info, err := r.Stat(r.t.Context(), name)
	require.NoError(r.t, err)
	return info
}

func (r *rig) statError(name string) error {
	_, err := r.Stat(r.t.Context(), name)
	return err
}

// names lists a folder, with a slash after each folder in it.
func (r *rig) names(dir string) (names []string) {
	r.t.Helper()
	infos, err := r.List(r.t.Context(), dir)
	require.NoError(r.t, err)
	for _, info := range infos {
		if info.IsDir {
			info.Name += "/"
		}
		names = append(names, info.Name)
	}
	return names
}

func (r *rig) read(name string) ([]byte, error) {
	data, _, err := store.ReadFile(r.t.Context(), r, name, 1<<30)
	return data, err
}

func (r *rig) write(name string, data []byte) error {
	return store.WriteFile(r.t.Context(), r, name, store.CreateOptions{}, data)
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
