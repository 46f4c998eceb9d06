//go:build !linux

package store

import (
	"errors"
	"os"
)

const noAtime = 0

func renameNoReplace(*os.File, string, *os.File, string) error { return errors.ErrUnsupported }

func startWriteback(*os.File, int64, int64) {}
