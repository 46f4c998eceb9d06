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
	exitFound  = 5
)

const exitCodeHelp = `Exit codes:
  0  done
  1  a file is damaged, missing or has no key, the answer is in doubt, or the operation failed
  2  wrong usage
  3  the table cannot be opened
  4  no key source, the KMS refused or cannot be reached, or the master key does not fit
  5  find --fail-if-found searched everything, and found something`

// exitStatus ends a command that has already said what is wrong.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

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
	case isA[fault.UsageError](err):
		for line := range strings.Lines(strings.TrimSpace(err.Error())) { // cobra lists its suggestions on lines of their own
			line = strings.TrimSpace(line)
			if line != "" {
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
	for _, part := range partsOf(err) {
		tell("%v", part)
	}
	switch {
	case isA[fault.KeySourceError](err), isA[*keymeta.MasterKeyError](err):
		return exitKey
	case isA[table.OpenError](err):
		return exitTable
	}
	return exitFailed
}

// partsOf undoes errors.Join. Any other line break in a message came from a file, and is escaped.
func partsOf(err error) (parts []error) {
	joined, isMany := err.(interface{ Unwrap() []error }) //nolint:errorlint // only the outermost counts
	if !isMany || errors.Join(joined.Unwrap()...).Error() != err.Error() {
		return []error{err}
	}
	for _, inner := range joined.Unwrap() {
		parts = append(parts, partsOf(inner)...)
	}
	return parts
}

// tell prints one line for the user on stderr. Names from a table cannot reach the terminal raw.
func tell(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "icefs:", text.Escape(fmt.Sprintf(format, args...)))
}
