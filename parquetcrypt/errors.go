package parquetcrypt

import (
	"errors"
	"fmt"
)

// Errors are wrapped with the place and the cause; test for them with
// errors.Is. An I/O error of the source is wrapped too, and is none of these.
var (
	// ErrCorrupt means that the file fails authentication or cannot be parsed.
	ErrCorrupt = errors.New("corrupt Parquet file")
	// ErrTruncated means that the source ends before its trusted size.
	ErrTruncated = errors.New("truncated Parquet file")
	// ErrUnsupported means that the file needs something that this package
	// lacks, such as a second key.
	ErrUnsupported = errors.New("unsupported Parquet file")
)

func corruptf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}

func unsupportedf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnsupported, fmt.Sprintf(format, args...))
}

// damaged reports what is wrong with the module id, which is stored at off.
func (r *Reader) damaged(g *region, id moduleID, off int64, cause any) error {
	return corruptf("%s, %s at offset %d: %v", r.describe(g), id, off, cause)
}

func (r *Reader) describe(g *region) string {
	return fmt.Sprintf("row group %d, column %q", g.group, r.columns[g.column])
}
