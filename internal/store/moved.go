package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// ErrMoved says that a store's folder no longer has the name under which it was opened.
var ErrMoved = errors.New("the folder was moved, deleted or replaced")

// CheckInPlace returns ErrMoved if a store's name now leads elsewhere or nowhere. That happens
// only on a disk, where a store holds its folder open.
func CheckInPlace(s Store) error {
	d := s.Capabilities().Disk
	if d == nil {
		return nil
	}
	held, err := d.root.Stat(".")
	if err == nil {
		var named fs.FileInfo
		named, err = os.Stat(d.dir)
		if err == nil && os.SameFile(held, named) {
			return nil
		}
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: %w: mount it again", d.dir, ErrMoved)
	}
	return err
}
