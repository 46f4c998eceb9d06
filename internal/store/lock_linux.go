package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Lock keeps other processes from changing some names, and all beneath them, until unlock. It
// locks byte ranges of the file lockName, which the kernel frees if the process dies. In a store
// that has no such locks, or no room or folder for that file, it does nothing.
func Lock(ctx context.Context, s Store, lockName string, names []string) (unlock func(), err error) {
	d := s.Capabilities().Disk
	if d == nil {
		return func() {}, nil
	}
	file, err := d.root.OpenFile(lockName, os.O_RDWR|os.O_CREATE|unix.O_NONBLOCK, 0o666)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return func() {}, nil // then nobody holds one
	} else if err != nil {
		return nil, d.writeError(lockName, err)
	}
	unlock = func() {
		_ = setLock(file, unix.F_UNLCK, 0, 0) // a child that is being started may still share the descriptor
		_ = file.Close()
	}
	kinds := lockKinds(names)
	for _, at := range slices.Sorted(maps.Keys(kinds)) { // all lock in one order, to avoid deadlock
		// A waiter first takes the byte before the lock, so that later readers queue behind it and it cannot starve.
		if err = awaitLock(ctx, file, kinds[at], at); err == nil {
			err = awaitLock(ctx, file, kinds[at], at+1)
		}
		if err == nil {
			err = setLock(file, unix.F_UNLCK, at, 1)
		}
		if err != nil && !errors.Is(err, unix.ENOLCK) && !isUnsupported(err) {
			unlock()
			return nil, err
		}
	}
	return unlock, nil
}

// lockKinds returns the locks to take, by offset: exclusive for each name, and shared for the folders above.
func lockKinds(names []string) map[int64]int16 {
	offset := func(name string) int64 {
		sum := sha256.Sum256([]byte(name))
		return int64(binary.BigEndian.Uint64(sum[:])>>3) * 2
	}
	kinds := map[int64]int16{}
	for _, name := range names {
		for dir, _ := Split(name); dir != ""; dir, _ = Split(dir) {
			kinds[offset(dir)] = unix.F_RDLCK
		}
	}
	for _, name := range names {
		kinds[offset(name)] = unix.F_WRLCK
	}
	return kinds
}

func setLock(file *os.File, kind int16, at, length int64) error {
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: at, Len: length})
}

// awaitLock polls, because a blocking call could not be given up.
func awaitLock(ctx context.Context, file *os.File, kind int16, at int64) error {
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 10*time.Millisecond) {
		if err := setLock(file, kind, at, 1); err != unix.EAGAIN && err != unix.EACCES {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
