package kms

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	execCommandProperty = "kms.exec.command"

	maxExecOutput = 64 << 10
	maxExecStderr = 800

	// What a command's exit status means, after sysexits.h.
	exitDoesNotFit = 65
	exitNoSuchKey  = 66
	exitTryAgain   = 75
)

// execProvider runs "command wrap|unwrap KEY_ID", with raw bytes on stdin and stdout.
type execProvider struct{ command string }

func openExec(properties map[string]string) (provider, error) {
	command := properties[execCommandProperty]
	if command == "" {
		return nil, fmt.Errorf("set %s to the program that wraps and unwraps keys", execCommandProperty)
	}
	command, err := exec.LookPath(command)
	if err != nil {
		for errors.Unwrap(err) != nil { // drop the value: it may be a command line with a secret
			err = errors.Unwrap(err)
		}
		return nil, fmt.Errorf("%s: %w: name one executable file, without arguments", execCommandProperty, err)
	}
	// A mount leaves the working directory.
	if command, err = filepath.Abs(command); err != nil {
		return nil, fmt.Errorf("%s: %w", execCommandProperty, err)
	}
	return &execProvider{command}, nil
}

func (p *execProvider) wrap(ctx context.Context, keyID string, key []byte) ([]byte, error) {
	return p.run(ctx, "wrap", keyID, key)
}

func (p *execProvider) unwrap(ctx context.Context, keyID string, wrapped []byte) ([]byte, error) {
	key, err := p.run(ctx, "unwrap", keyID, wrapped)
	if err == nil && !isAESKeyLength(len(key)) {
		return nil, mendable(fmt.Sprintf("%s printed %d bytes, not 16, 24 or 32", p.command, len(key)), "print the raw key, with no base64 and no newline")
	}
	return key, err
}

func (p *execProvider) run(ctx context.Context, verb, keyID string, input []byte) ([]byte, error) {
	if keyID == "" || keyID[0] == '-' || strings.ContainsRune(keyID, 0) {
		return nil, noSuchKey("the id is empty, holds a NUL or looks like an option", checkWriter)
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	stdout, stderr := &headWriter{limit: maxExecOutput, onOverflow: stop}, &headWriter{limit: maxExecStderr, onOverflow: func() {}}
	command := exec.CommandContext(running, p.command, verb, keyID)
	command.Dir = "/" // the same for every caller, and never inside a mount
	command.Stdin, command.Stdout, command.Stderr = bytes.NewReader(input), stdout, stderr
	command.SysProcAttr = ownSession()
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = time.Second // something that it left running may hold the pipes

	runtime.LockOSThread() // Linux ties the command's life to this thread's
	err := command.Run()
	runtime.UnlockOSThread()

	cause := fmt.Sprintf("%s: %v: %s", p.command, err, stderr.head)
	switch status := command.ProcessState.ExitCode(); {
	case stdout.overflowed:
		return nil, mendable(fmt.Sprintf("%s printed more than %d bytes", p.command, maxExecOutput), "print only the key")
	case status == 0 && len(stdout.head) == 0:
		return nil, mendable(fmt.Sprintf("%s printed nothing: %s", p.command, stderr.head), "print the key on stdout")
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return stdout.head, nil
	case ctx.Err() != nil:
		return nil, mendable(fmt.Sprintf("%s did not finish in time: %s", p.command, stderr.head), "check what it waits for")
	case status == exitDoesNotFit:
		return nil, doesNotFit(cause, checkWriter)
	case status == exitNoSuchKey:
		return nil, noSuchKey(cause, checkWriter)
	case status == exitTryAgain:
		return nil, outage(cause)
	}
	return nil, errors.New(cause)
}

func (p *execProvider) diagnose(err error) *failure {
	return mendable(err.Error(), "check "+execCommandProperty+" by running it yourself")
}

// headWriter keeps the start of what it is given.
type headWriter struct {
	head       []byte
	limit      int
	overflowed bool
	onOverflow func()
}

func (w *headWriter) Write(data []byte) (int, error) {
	room := w.limit - len(w.head)
	w.head = append(w.head, data[:min(room, len(data))]...)
	if len(data) > room {
		w.overflowed = true
		w.onOverflow()
	}
	return len(data), nil
}
