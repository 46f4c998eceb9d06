package verify

import (
	"fmt"

	"icefs/internal/base/fault"
	"icefs/internal/format/parquet"
	"icefs/internal/table/inventory"
)

// A Code says what was found, spelt as in the JSON output.
type Code string

// The codes.
const (
	Corrupt           = Code(fault.Corrupt)
	Truncated         = Code(fault.Truncated)
	Missing           = Code(fault.Missing)
	Unmapped          = Code(fault.Unmapped)
	Unreadable        = Code(fault.Unreadable)
	NoKey             = Code(fault.NoKey)
	Unsupported       = Code(fault.Unsupported)
	Incomplete        = Code(fault.Incomplete)
	Invalid           = Code("invalid")
	WrongStatistics   = Code("wrong-statistics")
	TrailingBytes     = Code("trailing-bytes")
	Plaintext         = Code("plaintext")
	PlaintextSnapshot = Code(fault.PlaintextSnapshot)
	ExposedKeys       = Code("exposed-keys")
	NoLength          = Code("no-length")
	SizeMismatch      = Code("size-mismatch")
	CleanupRisk       = Code("cleanup-risk")
	Orphan            = Code("orphan")
	Unauthenticated   = Code("unauthenticated")
	MetadataMismatch  = Code("metadata-mismatch")
	NewerMetadata     = Code(fault.NewerMetadata)
	BorrowedKey       = Code("borrowed-key")
	Nonstandard       = Code("nonstandard")
	UnusedKey         = Code("unused-key")
	NotEncrypted      = Code("not-encrypted")
)

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Note    Severity = "note"
)

func (c Code) severity() Severity {
	switch c {
	case Plaintext, NoLength, SizeMismatch, Orphan, CleanupRisk, BorrowedKey, Nonstandard:
		return Warning
	case Unauthenticated, UnusedKey, NotEncrypted:
		return Note
	}
	return Error
}

// A Finding is a line of `verify --json`.
type Finding struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	// Path is nil if the finding is not about one file, and Location also if nothing refers to the file.
	Path     *string `json:"path"`
	Location *string `json:"location"`
	Message  string  `json:"message"`
	// Files has, for UnusedKey, the paths of all the files that the keys still open.
	Files []string `json:"files,omitempty"`
}

// IsFailure reports whether the finding is that a file which the table names cannot be read.
func (f Finding) IsFailure() bool { return f.Location != nil && fault.Status(f.Code).IsFailure() }

// A verdict is what was learnt about one file.
type verdict struct {
	inventory.Record
	findings []Finding
	// checked says that the file was there and could be examined.
	checked bool
	// failed says that it could not be read.
	failed bool
	// skipped, unattributed and newer say why the file has no finding. A Summary counts each.
	skipped, unattributed, newer bool
	// form is set if a Parquet footer was read.
	form *parquet.Form
	// advanced is how much of the file the progress bar has been told of.
	advanced int64
}

func (v *verdict) add(code Code, format string, args ...any) {
	finding := Finding{Code: code, Severity: code.severity(), Location: v.Location, Message: fmt.Sprintf(format, args...)}
	if v.Path != "" {
		finding.Path = new(v.Path)
	}
	v.findings = append(v.findings, finding)
}
