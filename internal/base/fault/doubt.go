package fault

import (
	"errors"
	"fmt"
)

// A DoubtKind names a reason why an answer may be wrong or incomplete.
type DoubtKind string

// The kinds of doubt. A user can accept the first two.
const (
	// NewerMetadata says that a metadata file that was passed over is, or may be, newer.
	NewerMetadata DoubtKind = "newer-metadata"
	// PlaintextSnapshot says that anyone could have forged a snapshot of an encrypted table.
	PlaintextSnapshot DoubtKind = "plaintext-snapshot"
	// Incomplete says that something which the answer needs could not be read, or was cut short.
	Incomplete DoubtKind = "incomplete"
)

// A Doubt is an error that says why an answer may be wrong or incomplete.
type Doubt struct {
	Kind DoubtKind
	Err  error
}

// Doubtf formats a Doubt.
func Doubtf(kind DoubtKind, format string, args ...any) error {
	return Doubt{kind, fmt.Errorf(format, args...)}
}

func (d Doubt) Error() string { return string(d.Kind) + ": " + d.Err.Error() }

func (d Doubt) Unwrap() error { return d.Err }

// DoubtsIn returns every Doubt in err, also those that were joined.
func DoubtsIn(err error) (doubts []Doubt) {
	switch err := err.(type) {
	case nil:
		return nil
	case Doubt:
		return []Doubt{err}
	case interface{ Unwrap() []error }:
		for _, part := range err.Unwrap() {
			doubts = append(doubts, DoubtsIn(part)...)
		}
		return doubts
	}
	return DoubtsIn(errors.Unwrap(err))
}
