// Package daemon continues a command in a background process.
//
// The child shares the parent's stderr until it is ready, so that its errors
// and exit code reach the user. It gets its arguments through a pipe, since
// they can hold secrets and anyone can read a process's command line.
package daemon

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// marker is the child's first argument.
const marker = "(daemon)"

// Start runs this program with args in a new session, and returns once it is
// ready or has failed. label shows in the process list.
func Start(ctx context.Context, label string, args []string) (exitCode int, err error) {
	program, err := os.Executable()
	if err != nil {
		return 0, err
	}
	// The channel is the child's stdout. A new descriptor could displace one
	// that the user passed, as in --key-file /dev/fd/3.
	syscall.ForkLock.RLock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(pair[0])
		syscall.CloseOnExec(pair[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return 0, err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "daemon"), os.NewFile(uintptr(pair[1]), "parent")
	defer func() { _ = ours.Close() }()
	child := exec.Command(program, marker, label)
	child.Stdin, child.Stdout, child.Stderr = os.Stdin, theirs, os.Stderr
	child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = child.Start()
	if _ = theirs.Close(); err != nil {
		return 0, fmt.Errorf("cannot start the daemon: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = child.Process.Signal(syscall.SIGTERM) })()
	if gob.NewEncoder(ours).Encode(args) == nil {
		if n, _ := ours.Read(make([]byte, 1)); n == 1 {
			return 0, nil
		}
	}
	if err := child.Wait(); child.ProcessState == nil || child.ProcessState.ExitCode() <= 0 {
		return 0, fmt.Errorf("the daemon ended before the mount was ready (%v): add -f to watch it", cmp.Or[any](err, child.ProcessState))
	}
	return child.ProcessState.ExitCode(), nil
}

// IsChild reports whether Start began this process.
func IsChild() bool { return len(os.Args) == 3 && os.Args[1] == marker }

// Args returns the arguments that the parent gave to Start.
func Args() (args []string, err error) {
	err = gob.NewDecoder(os.Stdout).Decode(&args)
	return args, err
}

// Ready lets the parent return, and lets go of its terminal, pipes and locks.
// inUse has the paths that the daemon still needs, which may be /dev/fd/N.
func Ready(inUse ...string) error {
	closeInherited(inUse)
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer func() { _ = null.Close() }()
	redirect := func(fd int) error { return unix.Dup2(int(null.Fd()), fd) }
	err = errors.Join(redirect(0), redirect(2))
	_, _ = syscall.Write(1, []byte{1}) // the mount stays, even if the parent has gone
	return errors.Join(err, redirect(1))
}
