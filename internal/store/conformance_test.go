package store_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/store"
	"icefs/internal/testkit/storetest"
)

func TestADiskConforms(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store {
		s, err := store.OpenLocal(t.TempDir())
		require.NoError(t, err)
		t.Cleanup(func() { _ = s.Close() })
		return s
	})
}
