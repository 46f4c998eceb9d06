package kms

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"icefs/keymeta"
)

func TestNothingIsWrittenUnderAnIDThatJavaCannotUse(t *testing.T) {
	gcp, azure := newFakeGCP(t, nil), newFakeAzure(t, nil)
	for _, c := range []struct {
		service    *fakeKMS
		id, advice string
	}{
		{gcp, gcp.keyID + "/cryptoKeyVersions/2", gcp.keyID},
		{azure, azure.URL + "/keys/orders", "orders"},
		{azure, azure.URL + "/keys/orders/", "orders"},
		{azure, azure.URL + "/keys/orders/v1", "orders/v1"},
	} {
		_, err := c.service.client.WrapKey(t.Context(), c.id, testKEK)
		assert.ErrorContains(t, err, "use the id "+strconv.Quote(c.advice))

		now := time.Now()
		reusable := keymeta.Entry{KeyID: "kek", EncryptedByID: c.id, Properties: map[string]string{"KEY_TIMESTAMP": strconv.FormatInt(now.UnixMilli(), 10)}}
		_, _, err = keymeta.NewRing([]keymeta.Entry{reusable}, c.service.client).KEK(t.Context(), c.id, 16, now)
		assert.ErrorContains(t, err, "Java cannot unwrap")

		assertUnwraps(t, c.service.client, c.id, mustWrap(t, c.service.client, c.advice))
	}
}
