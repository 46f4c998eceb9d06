package fault

import (
	"context"
	"fmt"
	"io"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOf(t *testing.T) {
	for _, c := range []struct {
		err  error
		want Status
	}{
		{nil, OK},
		{Mark(Corrupt, nil), OK},
		{syscall.EIO, Unreadable},
		{io.ErrUnexpectedEOF, Unreadable},
		{context.Canceled, Unreadable},
		{fmt.Errorf("f: %w", syscall.ENOENT), Missing},
		{fmt.Errorf("f: %w", New(Truncated, "cut")), Truncated},
		{Mark(NoKey, New(Corrupt, "bad tag")), NoKey},
		{New(Unmapped, "f: %w", syscall.ENOENT), Unmapped},
	} {
		assert.Equal(t, c.want, Of(c.err), c.err)
		assert.Equal(t, c.want == Unreadable, Transient(c.err), c.err)
	}
}

func TestMarkKeepsTheCause(t *testing.T) {
	err := Mark(Corrupt, io.ErrUnexpectedEOF)
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	assert.EqualError(t, err, io.ErrUnexpectedEOF.Error())
}
