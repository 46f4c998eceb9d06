package s3store

import (
	"io/fs"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/storetest"
	"icefs/internal/testkit/testserver"
)

func TestListingIsPaged(t *testing.T) {
	r := newRig(t)
	storetest.CheckPaging(t, r.Store, r.proxy, "max-keys")
}

func listingOf(inner string) testserver.Fault {
	return testserver.Answer(http.StatusOK, "application/xml", "<ListBucketResult><Name>lake</Name>"+inner+"</ListBucketResult>")
}

func TestListingsAsAWSSpellsThem(t *testing.T) {
	r := newRig(t)
	page := "<EncodingType>url</EncodingType>"
	for _, key := range []string{"t/", "t/a+b%2Bc%252F", "t/..", "t/nul%00", "other/x"} {
		page += "<Contents><Key>" + key + "</Key></Contents>"
	}
	for _, prefix := range []string{"t//", "t/./", "t/%C3%A9/"} {
		page += "<CommonPrefixes><Prefix>" + prefix + "</Prefix></CommonPrefixes>"
	}
	r.proxy.Inject(everything, 1, listingOf(page))
	assert.Equal(t, []string{"a b+c%2F", "é/"}, r.Names(""))

	r.proxy.Inject(everything, 1, listingOf("<Contents><Key>t/marked/</Key></Contents>"))
	assert.Empty(t, r.Names("marked"), "a marker alone is an empty folder")
}

func TestBrokenListingsAreErrors(t *testing.T) {
	for want, fault := range map[string]testserver.Fault{
		"circle":        listingOf("<IsTruncated>true</IsTruncated><NextContinuationToken>x</NextContinuationToken>"),
		"ListObjectsV2": listingOf("<IsTruncated>true</IsTruncated>"),
		"not a listing": testserver.Answer(http.StatusOK, "text/html", "<html><body>Welcome</body></html>"),
		"s3.endpoint":   testserver.Answer(http.StatusNotFound, "text/plain", ""),
	} {
		r := newRig(t)
		r.proxy.Inject(everything, testserver.Always, fault)
		_, err := r.List(t.Context(), "")
		assert.ErrorContains(t, err, want)
		assert.False(t, isAbsent(err), err)
	}
}

func TestANameThatIsBothKeyAndPrefix(t *testing.T) {
	r := newRig(t)
	for name, size := range map[string]int{"data": 5, "v=1.0": 0, "real.avro": 5} {
		r.put(name, size)
		r.put(name+"/inner", 1)
	}
	assert.True(t, r.MustStat("data").IsDir)
	assert.True(t, r.MustStat("v=1.0").IsDir)
	assert.False(t, r.MustStat("real.avro").IsDir)
	assert.Equal(t, []string{"data/", "real.avro", "v=1.0/"}, r.Names(""))
}

func TestStatAnswersFromAListing(t *testing.T) {
	r := newRig(t)
	r.put("m/v1.json", 10)
	r.put("m/sub/x", 10)
	assert.Equal(t, []string{"HEAD"}, r.ops(func() { r.MustStat("m/v1.json") }))
	r.Names("m")
	assert.Empty(t, r.ops(func() { r.MustStat("m/v1.json"); r.MustStat("m/sub") }))

	r.put("m/v2.json", 20)
	assert.EqualValues(t, 20, r.MustStat("m/v2.json").Size, "a new commit shows at once")

	r.put("m/v1.json", 30)
	assert.Equal(t, []string{"GET"}, r.ops(func() {
		data, err := r.Read("m/v1.json")
		require.NoError(t, err)
		assert.Len(t, data, 30)
		assert.EqualValues(t, 30, r.MustStat("m/v1.json").Size, "opening corrects the listing")
	}))

	r.server.Delete(t, r.URI("m/v1.json"))
	_, err := r.Read("m/v1.json")
	assert.ErrorIs(t, err, fs.ErrNotExist)
	assert.ErrorIs(t, r.StatError("m/v1.json"), fs.ErrNotExist)

	r.Names("m")
	r.client.ForgetListings()
	assert.Equal(t, []string{"HEAD"}, r.ops(func() { r.MustStat("m/v2.json") }))
	counts := r.client.Counts()
	assert.Equal(t, []int64{2, 4, 3, 30}, []int64{counts["s3_get"], counts["s3_head"], counts["s3_list"], counts["s3_bytes_read"]})
}

func TestABucketThatRefusesToList(t *testing.T) {
	r := newRig(t)
	r.put("data/plain", 7)
	r.proxy.RefuseList()
	assert.EqualValues(t, 7, r.MustStat("data/plain").Size)
	assert.ErrorIs(t, r.StatError("data"), fs.ErrPermission)
	assert.ErrorIs(t, r.StatError("absent.json"), fs.ErrPermission)
	_, err := r.List(t.Context(), "")
	assert.ErrorIs(t, err, fs.ErrPermission)
	assert.ErrorContains(t, err, "s3:ListBucket")
}

func TestNamesThatLeadOutAreNeverSent(t *testing.T) {
	r := newRig(t)
	assert.Empty(t, r.ops(func() {
		for _, name := range []string{"../other/file", "a/../../b", "\xff", strings.Repeat("x", 1024)} {
			assert.ErrorIs(t, r.StatError(name), fs.ErrNotExist)
			_, err := r.Read(name)
			assert.ErrorIs(t, err, fs.ErrNotExist)
			assert.Error(t, r.Write(name, nil))
		}
	}))
}
