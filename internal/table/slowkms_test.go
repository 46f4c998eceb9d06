package table

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/iceberg-go/encryption"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/logging"
)

type sleepyKMS struct {
	encryption.KeyManagementClient
	delay time.Duration
}

func (k sleepyKMS) UnwrapKey(_ context.Context, _ string, wrapped []byte) ([]byte, error) {
	time.Sleep(k.delay)
	return wrapped, nil
}

func TestOnlyASlowKMSCallIsAnnounced(t *testing.T) {
	for delay, want := range map[time.Duration]int{time.Second: 0, 3 * time.Second: 1, 25 * time.Second: 3} {
		synctest.Test(t, func(t *testing.T) {
			lines := make(chan string, 100)
			log := logging.New(slog.LevelInfo, func(e logging.Entry) { lines <- e.Message })
			key, err := announceSlowCalls(sleepyKMS{delay: delay}, log.Logger()).UnwrapKey(t.Context(), "orders", []byte("key"))
			require.NoError(t, err)
			assert.Equal(t, "key", string(key))
			time.Sleep(time.Hour)
			require.Len(t, lines, want)
			if want > 0 {
				assert.Equal(t, `waiting for the KMS to answer for the master key "orders" (2s so far)`, <-lines)
			}
		})
	}
}
