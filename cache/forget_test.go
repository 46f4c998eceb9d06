package cache

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type oneBlock struct{ *strings.Reader }

func (b oneBlock) Block(int64) (int64, int64, error) { return 0, b.Size(), nil }
func (oneBlock) Remote() bool                        { return false }

func TestForgottenBlocksAreOverwrittenOnceUnused(t *testing.T) {
	c := New(1 << 20)
	borrow := func(id string) ([]byte, func()) {
		parts, release, err := c.NewReader(id, oneBlock{strings.NewReader("secret")}).Borrow(t.Context(), 0, 6)
		require.NoError(t, err)
		return parts[0], release
	}
	forgotten, release := borrow("a/1")
	kept, releaseKept := borrow("b/1")
	releaseKept()
	c.Forget("a/")
	assert.Equal(t, "secret", string(forgotten))
	release()
	assert.Equal(t, "secret", string(kept))

	c.Close()
	late, release := borrow("c/1")
	release()
	assert.Equal(t, make([]byte, 18), bytes.Join([][]byte{forgotten, kept, late}, nil))
	assert.Zero(t, c.Stats().Bytes)
}
