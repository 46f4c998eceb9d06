package fusefs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"icefs/internal/base/fault"
)

func TestErrno(t *testing.T) {
	for _, c := range []struct {
		err        error
		open, read syscall.Errno
	}{
		{fault.New(fault.Corrupt, "a bad tag"), syscall.EIO, syscall.EIO},
		{fault.New(fault.Truncated, "cut short"), syscall.EIO, syscall.EIO},
		{fault.New(fault.NoKey, "a lost key"), errNoKey, errNoKey},
		{errors.New("unforeseen"), syscall.EIO, syscall.EIO},
		{fmt.Errorf("the store: %w", syscall.EACCES), syscall.EIO, syscall.EIO},
		{fmt.Errorf("the store: %w", context.DeadlineExceeded), syscall.EIO, syscall.EIO},
		{fmt.Errorf("the store: %w", fs.ErrNotExist), syscall.ENOENT, syscall.EIO},
		{fmt.Errorf("waiting: %w", context.Canceled), syscall.EINTR, syscall.EINTR},
		{syscall.ESTALE, syscall.ESTALE, syscall.ESTALE},
	} {
		t.Run(c.err.Error(), func(t *testing.T) {
			var log strings.Builder
			f := &filesystem{meter: noMeter{}, Options: Options{Log: slog.New(slog.NewTextHandler(&log, nil))}}
			assert.Equal(t, c.open, f.errno("open", "data/file", c.err))
			assert.Equal(t, c.read, f.openErrno("read", "data/file", c.err))
			if c.read == syscall.EIO || c.read == errNoKey {
				assert.Contains(t, log.String(), "data/file")
				assert.Contains(t, log.String(), c.err.Error())
			} else {
				assert.Empty(t, log.String())
			}
		})
	}
}
