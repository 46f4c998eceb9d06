package fault

import "errors"

type tagError struct{ error }

func (e *tagError) Unwrap() error { return e.error }

// FailedTag marks err as Corrupt because the stored bytes are not those that the key's holder wrote.
func FailedTag(err error) error { return Mark(Corrupt, &tagError{err}) }

// OfKeyed corrects an error from parsing a file that has a key. Unless a tag failed, the
// parser was given the very bytes that were written, so it is the parser that falls short.
func OfKeyed(err error) error {
	if _, failed := errors.AsType[*tagError](err); failed || Of(err) != Corrupt {
		return err
	}
	return New(Unsupported, "%w (what was read of it authenticates, so it is as it was written)", err)
}
