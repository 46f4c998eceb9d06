package icefs

import (
	"errors"
	"slices"

	"icefs/internal/base/fault"
)

// A Status says what kind of failure an error is. Those of files are spelt as in the command's JSON.
type Status string

// The statuses.
const (
	StatusOK Status = "ok"

	// StatusCorrupt, StatusTruncated and StatusMissing are damage: stored bytes are wrong or gone.
	StatusCorrupt   Status = "corrupt"
	StatusTruncated Status = "truncated"
	StatusMissing   Status = "missing"

	// StatusUnreadable is an outage of a disk, a store, a catalog or the KMS, or any failure
	// that has no other status. The table may be sound, and a later try may succeed.
	StatusUnreadable Status = "unreadable"
	// StatusNoKey says that the master key is absent or does not fit, or that a file's key is lost.
	StatusNoKey Status = "no-key"
	// StatusUnmapped says that a file lies outside the table's folder, and needs Options.Mappings.
	StatusUnmapped Status = "unmapped"
	// StatusUnsupported says that a file may be sound, but that icefs cannot parse it, or it is past a limit.
	StatusUnsupported Status = "unsupported"
	// StatusInDoubt says that the answer could be stale or forged. Doubts says why.
	StatusInDoubt Status = "in-doubt"
	// StatusUsage says that the options or the arguments are wrong.
	StatusUsage Status = "usage"
)

// IsDamage reports whether the status is corrupt, truncated or missing.
func (s Status) IsDamage() bool { return fault.Status(s).IsDamage() }

// StatusOf returns the status of an error from this package or from one of its files, also a wrapped one.
func StatusOf(err error) Status {
	if _, found := errors.AsType[fault.UsageError](err); found {
		return StatusUsage
	}
	if _, found := errors.AsType[fault.KeySourceError](err); found {
		return StatusNoKey
	}
	doubts := Doubts(err)
	if fault.Transient(err) && len(doubts) > 0 && !slices.Contains(doubts, string(fault.Incomplete)) {
		return StatusInDoubt
	}
	return Status(fault.Of(err))
}

// Doubts returns the reasons in err why an answer may be wrong: "newer-metadata"
// and "plaintext-snapshot", which Options.Accept can waive, and "incomplete".
func Doubts(err error) (kinds []string) {
	for _, doubt := range fault.DoubtsIn(err) {
		kinds = append(kinds, string(doubt.Kind))
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}
