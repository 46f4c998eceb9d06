package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// A daemon is ended after this long, which also frees a read that hangs on it.
const mountLifetime = 10 * time.Minute

// filesystem holds the commands that mount a FUSE filesystem in the foreground, and unmount it.
// The mountpoint is appended to both.
type filesystem struct {
	mount, unmount []string
}

func (e *env) icefsMount(table string, flags ...string) filesystem {
	return filesystem{append([]string{e.icefs, "mount", "-f", table}, flags...), []string{e.icefs, "unmount"}}
}

// newGocryptfs makes an empty gocryptfs volume with default settings, and returns its folder too.
func (e *env) newGocryptfs(ctx context.Context) (fs filesystem, cipherDir string, err error) {
	program, err := e.peer(ctx, "gocryptfs", "gocryptfs=2.6")
	if err != nil {
		return fs, "", err
	}
	if cipherDir, err = os.MkdirTemp(e.scratch, "gocryptfs-"); err != nil {
		return fs, "", err
	}
	password := filepath.Join(e.scratch, "password")
	if err := os.WriteFile(password, []byte("benchmark\n"), 0o600); err != nil {
		return fs, "", err
	}
	fs = filesystem{[]string{program, "-fg", "-q", "-nosyslog", "-passfile", password, cipherDir}, []string{fusermount(), "-u"}}
	// A cheap scrypt only shortens mounting, which is not timed.
	return fs, cipherDir, run(ctx, program, "-init", "-q", "-scryptn", "10", "-passfile", password, cipherDir)
}

// with mounts the filesystem afresh, calls use, and unmounts it.
func (fs filesystem) with(ctx context.Context, use func(dir string, pid int) error) error {
	dir, err := os.MkdirTemp("", "icefs-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(dir) }()
	ctx, kill := context.WithTimeout(ctx, mountLifetime)
	defer kill()

	var said bytes.Buffer
	daemon := exec.CommandContext(ctx, fs.mount[0], append(fs.mount[1:], dir)...)
	daemon.Stdout, daemon.Stderr, daemon.WaitDelay = &said, &said, 5*time.Second
	if err := daemon.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		_ = daemon.Wait() // an early exit shows as a failed mount or read
		close(exited)
	}()

	if err = awaitMount(dir, exited); err == nil {
		if err = use(dir, daemon.Process.Pid); err == nil {
			err = run(ctx, fs.unmount[0], append(fs.unmount[1:], dir)...)
		}
	}
	if err == nil {
		<-exited
		return nil
	}
	kill()
	<-exited
	_ = run(context.WithoutCancel(ctx), fusermount(), "-uz", dir) // it may never have been mounted
	return fmt.Errorf("%s: %w\n%s", fs.mount[0], err, said.Bytes())
}

func awaitMount(dir string, exited <-chan struct{}) error {
	for {
		var inside, outside syscall.Stat_t
		if syscall.Stat(dir, &inside) == nil && syscall.Stat(filepath.Dir(dir), &outside) == nil && inside.Dev != outside.Dev {
			return nil
		}
		select {
		case <-exited:
			return errors.New("exited before it mounted")
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func fusermount() string {
	if _, err := exec.LookPath("fusermount3"); err != nil {
		return "fusermount"
	}
	return "fusermount3"
}
