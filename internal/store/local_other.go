//go:build !linux

package store

import (
	"errors"
	"os"
)

const noAtime = 0

func renameNoReplace(*os.File, string, string) error { return errors.ErrUnsupported }
