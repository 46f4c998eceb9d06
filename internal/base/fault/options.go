package fault

import "fmt"

// A UsageError says that the options or the arguments are wrong, whatever the table holds.
type UsageError struct{ Err error }

func (e UsageError) Error() string { return e.Err.Error() }

// Usagef formats a UsageError.
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// A KeySourceError says that the key file or the KMS could not be set up.
type KeySourceError struct{ Err error }

func (e KeySourceError) Error() string { return e.Err.Error() }
