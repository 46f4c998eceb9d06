package mend

import (
	"cmp"
	"maps"
	"slices"

	"icefs/internal/inspect/verify"
)

const makeCopy = "`icefs encrypt` writes a copy of the table without that fault"

// reasonsToLeave say why repair does not mend what verify finds in a snapshot that icefs can read.
var reasonsToLeave = map[verify.Code]string{
	verify.Corrupt:       "Restore the metadata file, or remove the ref or the snapshot with an engine; `icefs rollback` sets main",
	verify.ExposedKeys:   "The keys have been exposed, and no commit takes that back: `icefs encrypt` writes a copy in which every key is new",
	verify.Plaintext:     "Engines read such files, and repair changes no stored file: " + makeCopy,
	verify.SizeMismatch:  "Repair changes no entry of a file that is there: " + makeCopy,
	verify.NoLength:      "Recording a length now would vouch for a file that may have been cut: " + makeCopy,
	verify.Nonstandard:   "Other readers may refuse this, and repair changes no stored file: " + makeCopy,
	verify.TrailingBytes: "Repair changes no stored file: restore it, or cut off the extra bytes",
}

const otherReason = "Readers refuse this, and repair changes no stored file: restore it, or roll back to a snapshot from before it"

// sayFlaws reports verify's findings on what the repaired snapshot would still have. Any that is not known to be harmless stops the repair.
func (r *repair) sayFlaws(d *damage) {
	byCode := map[verify.Code][]verify.Finding{}
	for _, flaw := range d.flaws {
		goesWithItsFile := flaw.Path != nil && d.lost[*flaw.Path]
		if flaw.Severity != verify.Note && !goesWithItsFile {
			byCode[flaw.Code] = append(byCode[flaw.Code], flaw)
		}
	}
	for _, code := range slices.Sorted(maps.Keys(byCode)) {
		found := byCode[code]
		r.Say("Not mended: %s. %s.", code, cmp.Or(reasonsToLeave[code], otherReason))
		r.List(len(found), func(i int) string {
			if found[i].Path == nil {
				return found[i].Message
			}
			return *found[i].Path + ": " + found[i].Message
		})
		r.exposed = r.exposed || code == verify.ExposedKeys
		r.refused = r.refused || code != verify.ExposedKeys && code != verify.Plaintext
	}
}
