package plaintable

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/cache"
	"icefs/internal/store/stores"
	"icefs/internal/table"
	"icefs/internal/testkit/testlake"
	"icefs/internal/testkit/testserver"
)

func TestASampleThatFailsIsNoVerdict(t *testing.T) {
	testserver.IsolateAWS()
	tb, server := testlake.Load(t, "plain"), testserver.FakeS3(t, "lake")
	server.Upload(t, tb.Folder, "s3://lake/t")
	proxy := testserver.NewProxy(t, server.URL)
	source, err := table.Open(t.Context(), table.Options{Name: "s3://lake/t", Dialer: stores.NewDialer(testserver.S3Properties(proxy.URL))})
	require.NoError(t, err)
	defer source.Close()
	_, files, _, err := source.Files().Index().Entries(t.Context(), tb.Path(tb.Live("manifest")[0].Location))
	require.NoError(t, err)
	plain := New(source, "/mnt", cache.New(1<<20))
	forData := func(r testserver.Request) bool { return strings.Contains(r.Path, "/data/") }

	proxy.Inject(forData, testserver.Always, testserver.S3Error(403, "AccessDenied"))
	assert.True(t, plain.mustAskSizes(t.Context(), files))
	proxy.Heal()
	assert.False(t, plain.mustAskSizes(t.Context(), files))
	proxy.ClearLog()
	assert.False(t, plain.mustAskSizes(t.Context(), files))
	assert.Empty(t, proxy.Requests(forData), "an answer is kept")
}
