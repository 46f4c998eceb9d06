package entries

import (
	"fmt"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/metaindex"
)

// A Loss is a file, or a part of one, that could not be read.
type Loss struct {
	Path string
	// First and Rows are the position and the number of the rows that are lost with it, deleted ones
	// included. First is -1 if they are not one stretch of a file, and Rows if that is not known.
	First, Rows int64
	Err         error
}

func (l *Loss) Error() string {
	switch {
	case l.Rows <= 0:
		return fmt.Sprintf("%s: %v", l.Path, l.Err)
	case l.First < 0:
		return fmt.Sprintf("%s (%s): %v", l.Path, text.Count(l.Rows, "row"), l.Err)
	}
	return fmt.Sprintf("%s (%s from position %d): %v", l.Path, text.Count(l.Rows, "row"), l.First, l.Err)
}

func (l *Loss) Unwrap() error { return l.Err }

// LossOf returns nil for a nil error.
func LossOf(path string, rows int64, err error) error {
	if err == nil {
		return nil
	}
	return &Loss{path, -1, max(rows, -1), err}
}

// ParseError corrects the status of an error from parsing a file: one whose tags verify is not corrupt.
func ParseError(file metaindex.File, err error) error {
	if file.HasKey() {
		return fault.OfKeyed(err)
	}
	return err
}
