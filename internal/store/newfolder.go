package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// MakeFolder durably makes a local folder and those above it, and returns those that were not there, innermost first.
func MakeFolder(folder string, mode fs.FileMode) (made []string, _ error) {
	for dir := folder; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		made = append(made, dir)
	}
	if err := os.MkdirAll(folder, mode); err != nil {
		return made, err
	}
	for _, dir := range made {
		parent, err := os.Open(filepath.Dir(dir))
		if errors.Is(err, fs.ErrPermission) { // a drop box can be written and not opened
			continue
		}
		if err != nil {
			return made, err
		}
		if err := syncAndClose(parent); err != nil {
			return made, err
		}
	}
	return made, nil
}
