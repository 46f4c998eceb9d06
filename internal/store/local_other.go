//go:build !linux

package store

import (
	"context"
	"errors"
	"os"
)

const noAtime = 0

func recordsAtimes(*os.File) bool { return true }

func renameNoReplace(*os.File, string, *os.File, string) error { return errors.ErrUnsupported }

func startWriteback(*os.File, int64, int64) {}

func deviceOf(*os.File) (device uint64, isKnown bool) { return 0, false }

func witnessFor(*os.File) *os.File { return nil }

func syncFilesystem(*os.File) error { return errors.ErrUnsupported }

func allocate(*os.File, int64, int64) error { return errors.ErrUnsupported }

// Lock does nothing, since only Linux mounts.
func Lock(context.Context, Store, string, []string) (unlock func(), err error) { return func() {}, nil }
