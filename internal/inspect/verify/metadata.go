package verify

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/base/text"
	"icefs/internal/inspect/survey"
)

// aboutMetadata begins a verdict on a file in the store of the chosen metadata file.
func (r *verifier) aboutMetadata(name string) *verdict {
	v := &verdict{}
	if r.table.Source().Store == r.table.Files().Folder() {
		v.Path = name
	}
	return v
}

// checkChoice reports signs that the chosen metadata file is not the table's current one.
func (r *verifier) checkChoice(context.Context) error {
	t := r.table
	if t.Source().Mismatch != nil {
		r.blind = true // the catalog's metadata may name other files
		v := r.aboutMetadata(t.Source().Name)
		v.add(MetadataMismatch, "%v", t.Source().Mismatch)
		if err := r.record(v); err != nil {
			return err
		}
	}
	if slices.Contains(t.Options().Accept, fault.NewerMetadata) {
		return nil
	}
	for _, name := range t.Source().PassedOver {
		v := r.aboutMetadata(name)
		v.add(NewerMetadata, "it is, or may be, newer than %s, and its commits were not checked: name %s as the table to check them, or add --accept %s",
			t.Source().Name, t.Source().Store.URI(name), NewerMetadata)
		if err := r.record(v); err != nil {
			return err
		}
	}
	return nil
}

// checkEncryption reports a table that is plaintext throughout.
func (r *verifier) checkEncryption(context.Context) error {
	t := r.table
	r.summary.Plaintext = survey.IsPlaintext(t)
	if !r.summary.Plaintext {
		return nil
	}
	why := "`icefs encrypt` makes an encrypted copy"
	for _, name := range slices.Sorted(maps.Keys(t.Meta().Properties)) {
		if strings.Contains(strings.ToLower(name), "encrypt") {
			why = fmt.Sprintf("it has the property %q, but only encryption.key-id turns encryption on", name)
		}
	}
	if t.Meta().MasterKeyID() != "" {
		why = "its writers ignored encryption.key-id"
	}
	v := r.aboutMetadata(t.Source().Name)
	v.add(NotEncrypted, "the table is not encrypted, so its files can be read without a key, and nothing authenticates them: %s", why)
	return r.record(v)
}

// checkUnusedKeys makes one finding, however many keys there are.
func (r *verifier) checkUnusedKeys(ctx context.Context) error {
	const maxNamed = 10
	t := r.table
	if t.Options().Snapshot != "" {
		return nil
	}
	unused, err := survey.UnusedKeys(ctx, t)
	if err != nil || unused.Count == 0 {
		return err
	}
	effect := "no file that is left over was found to open with them"
	if count := len(unused.Opens); count > 0 {
		names := strings.Join(unused.Opens[:min(count, maxNamed)], ", ")
		if count > maxNamed {
			names += fmt.Sprintf(" and %d more, which --json lists", count-maxNamed)
		}
		effect = fmt.Sprintf("with --history they still open %s that no retained snapshot needs: %s", text.Count(count, "stored file"), names)
	}
	if r.blind || r.later != "" {
		effect += "; a part of the table that was not read may need them, so remove nothing"
	}
	if unused.Incomplete != nil {
		effect += fmt.Sprintf("; not all could be tried: %v", unused.Incomplete)
	}
	v := r.aboutMetadata(t.Source().Name)
	v.add(UnusedKey, "encryption-keys has %s that no snapshot uses; %s", text.Count(unused.Count, "key"), effect)
	v.findings[0].Files = unused.Opens
	return r.record(v)
}

func (r *verifier) learnBorrowed(ctx context.Context) (err error) {
	r.borrowed, err = survey.BorrowedKeys(ctx, r.table)
	return err
}

func (r *verifier) checkBorrowed(v *verdict) {
	if origin, found := r.borrowed[v.Path]; found && v.Status == fault.OK {
		v.add(BorrowedKey, "only --history makes it readable, so engines cannot read it: its key came from %s", origin)
	}
}
