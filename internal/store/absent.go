package store

import (
	"errors"
	"io/fs"
)

// IgnoreGone turns fs.ErrNotExist into nil.
func IgnoreGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
