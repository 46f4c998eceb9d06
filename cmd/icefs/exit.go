package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/table"
	"icefs/keymeta"
)

const (
	exitFailed = 1
	exitUsage  = 2
	exitTable  = 3
	exitKey    = 4
)

const exitCodeHelp = `Exit codes:
  0  done
  1  a file is damaged, missing or has no key, or the operation failed
  2  wrong usage
  3  the table cannot be opened
  4  no key source, the KMS refused or cannot be reached, or the master key does not fit`

type (
	usageError struct{ error }
	// exitStatus ends a command that has already said what is wrong.
	exitStatus int
)

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func isA[E error](err error) bool {
	_, found := errors.AsType[E](err)
	return found
}

// report prints an error, and returns its exit code.
func report(err error, command *cobra.Command) int {
	if err == nil {
		return 0
	}
	if status, said := errors.AsType[exitStatus](err); said {
		return int(status)
	}
	switch {
	case isA[usageError](err), isA[fault.UsageError](err):
		for line := range strings.Lines(strings.TrimSpace(err.Error())) { // cobra lists its suggestions on lines of their own
			if line = strings.TrimSpace(line); line != "" {
				tell("%s", line)
			}
		}
		if command != nil {
			fmt.Fprintf(os.Stderr, "Usage: %s\nRun `%s --help` for more.\n", command.UseLine(), command.CommandPath())
		}
		return exitUsage
	case errors.Is(err, context.Canceled):
		tell("interrupted")
		return exitFailed
	case errors.Is(err, keymeta.ErrNoKeySource):
		tell("%v: add --key-file FILE, or --conf encryption.kms-type=aws|gcp|azure|vault|exec", err)
		return exitKey
	}
	tell("%v", err)
	switch {
	case isA[fault.KeySourceError](err), isA[*keymeta.MasterKeyError](err):
		return exitKey
	case isA[table.OpenError](err):
		return exitTable
	}
	return exitFailed
}

// tell prints one line for the user on stderr. Names from a table cannot reach the terminal raw.
func tell(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "icefs:", text.Escape(fmt.Sprintf(format, args...)))
}
