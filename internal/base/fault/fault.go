// Package fault classifies why a file cannot be read, so that every command
// and the mount give one failure the same name.
package fault

import (
	"errors"
	"fmt"
	"io/fs"
)

// Status is a file's state, spelt as in the JSON output.
type Status string

// The statuses.
const (
	OK         Status = "ok"
	NoKey      Status = "no-key"
	Missing    Status = "missing"
	Unmapped   Status = "unmapped"
	Unreadable Status = "unreadable"
	Corrupt    Status = "corrupt"
	Truncated  Status = "truncated"
	// Unsupported is for a file that may be sound, but that icefs cannot parse or that is past a limit.
	Unsupported Status = "unsupported"
)

// IsDamage reports whether the status says that stored bytes are damaged or gone.
// The others may pass with time, a key, a mapping or a later icefs.
func (s Status) IsDamage() bool { return s == Corrupt || s == Truncated || s == Missing }

// IsInBytes reports whether the file was reached, and its bytes are at fault.
func (s Status) IsInBytes() bool { return s == Corrupt || s == Truncated }

// IsBroken reports whether the table itself may be at fault, so that a repair or a rollback may help: damage, or a key that is not found.
func (s Status) IsBroken() bool { return s.IsDamage() || s == NoKey }

// IsFailure reports whether s is one of the statuses of a file that cannot be read. It is false for any other text.
func (s Status) IsFailure() bool {
	return s.IsBroken() || s == Unmapped || s == Unreadable || s == Unsupported
}

// ErrWrite marks a failure of the store that is written to, not of what was being copied there.
var ErrWrite = errors.New("cannot write")

type statusError struct {
	status Status
	error
}

func (e *statusError) Unwrap() error { return e.error }

// New formats an error, as fmt.Errorf does, that has the given status.
func New(status Status, format string, args ...any) error {
	return &statusError{status, fmt.Errorf(format, args...)}
}

// Mark gives err a status and keeps its text.
func Mark(status Status, err error) error {
	if err == nil {
		return nil
	}
	return &statusError{status, err}
}

// Of returns the outermost status in err. An error that has none is
// Unreadable, so that a failing disk or store is never called damage.
func Of(err error) Status {
	if err == nil {
		return OK
	}
	if marked, ok := errors.AsType[*statusError](err); ok {
		return marked.status
	}
	if errors.Is(err, fs.ErrNotExist) {
		return Missing
	}
	return Unreadable
}

// Transient reports whether trying again could succeed. Such an error must not be cached.
func Transient(err error) bool { return Of(err) == Unreadable }
