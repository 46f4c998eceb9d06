package mend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/apache/iceberg-go/encryption"

	"icefs/internal/base/fault"
	"icefs/internal/format/avrofile"
	"icefs/internal/inspect/verify"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/envelope"
	"icefs/internal/table/inventory"
	"icefs/keymeta"
	"icefs/metaindex"
)

// A prover alone decides that a file is lost, and so may be dropped. It takes no failure's word
// for that: it looks again, and needs the store's answers to agree. It is safe for concurrent use.
//
// A file is missing if the store says so of that very name, and its folder's listing lacks it. A proxy's 404,
// a missing bucket, a dangling symlink and a map that leads elsewhere than engines look prove nothing.
// It is damaged if the store serves the version that it lists, and a second reading finds that short or
// fails a tag; a file without a key must fail to parse. An encrypted file whose manifest has no key is lost too.
type prover struct {
	table   *table.Table
	witness store.Witness
}

var errNotRepeated = errors.New("a second reading did not fail in that way")

// objection returns nil if a file that failed with problem is surely lost, and otherwise why it may be sound.
func (p *prover) objection(ctx context.Context, file metaindex.File, problem error) error {
	status := fault.Of(problem)
	if !status.IsBroken() {
		return problem
	}
	s, name, err := p.locate(ctx, file)
	if err != nil {
		return unproven(problem, err)
	}
	object, err := p.witness.Open(ctx, s, name)
	switch {
	case errors.Is(err, fs.ErrNotExist) && status == fault.Missing:
		return nil
	case err != nil:
		return unproven(problem, err)
	}
	defer func() { _ = object.Close() }()
	switch {
	case status == fault.Missing:
		return unproven(problem, errNotRepeated)
	case status == fault.NoKey:
		return p.objectionToLostKey(ctx, file, object, problem)
	case file.HasKey():
		err = p.authenticate(ctx, file, object)
	default:
		err = p.parse(ctx, file)
	}
	switch {
	case err == nil:
		return unproven(problem, errors.New("its stored bytes show no damage when they are read again"))
	case fault.Of(err).IsInBytes():
		return nil
	}
	return unproven(problem, err)
}

func unproven(problem, why error) error {
	return fault.New(fault.Unreadable, "it seemed %s (%v), but that is not sure: %v", fault.Of(problem), problem, why)
}

// locate refuses a place that says nothing about the file which the table's readers open.
func (p *prover) locate(ctx context.Context, file metaindex.File) (store.Store, string, error) {
	t := p.table
	s, name, err := t.Files().Locate(ctx, file)
	if err != nil || !table.IsExternal(file.Path) {
		return s, name, err
	}
	recorded := store.Recorded(file.Location)
	if _, _, mapped := store.Apply(t.Options().Mappings, recorded); !mapped || store.Absolute(recorded) == store.Absolute(s.URI(name)) {
		return s, name, nil
	}
	if store.Absolute(t.Meta().Location) == store.Absolute(t.Files().Folder().URI("")) {
		return nil, "", fmt.Errorf("--map led to %s, and this table's readers open %s: leave out that --map", s.URI(name), recorded)
	}
	if empty, err := p.witness.IsEmpty(ctx, s); empty || err != nil {
		return nil, "", fmt.Errorf("--map led to %s, in which no file can be seen: check that --map", s.URI(""))
	}
	return s, name, nil
}

// objectionToLostKey tells a key that the table has lost from one that icefs, or its user, cannot use.
func (p *prover) objectionToLostKey(ctx context.Context, file metaindex.File, object store.Object, problem error) error {
	if !file.HasKey() {
		if kind, err := envelope.Sniff(object); err != nil || kind == envelope.None {
			return unproven(problem, cmp.Or(err, errNotRepeated))
		}
		return nil
	}
	_, err := p.table.Keys().Spec(ctx, file)
	isInAnotherForm := file.KeyMetadata != ""
	needsAMasterKey := errors.Is(err, keymeta.ErrNoKeySource) || errors.Is(err, encryption.ErrUnknownKeyID)
	if fault.Of(err) != fault.NoKey || isInAnotherForm || needsAMasterKey {
		return problem
	}
	return nil
}

// authenticate parses nothing that is inside the envelope, so what icefs cannot parse is never taken for damage.
func (p *prover) authenticate(ctx context.Context, file metaindex.File, object store.Object) error {
	spec, err := p.table.Keys().Spec(ctx, file)
	if err != nil {
		return err
	}
	plain, err := envelope.Open(object, spec)
	if err != nil {
		return err
	}
	if stored := object.Info().Size; stored < plain.Length {
		return envelope.Truncation(stored, plain.Length)
	}
	_, err = io.Copy(io.Discard, plain.Stream())
	return err
}

// parse is for a file that has no tags. Of a list or a manifest it checks only the container, since writers differ in the fields.
func (p *prover) parse(ctx context.Context, file metaindex.File) error {
	if file.Kind != metaindex.ManifestList && file.Kind != metaindex.Manifest {
		record, err := inventory.Describe(ctx, p.table, file.Path)
		if err == nil {
			record, _, err = verify.File(ctx, p.table, record, nil)
		}
		if err != nil {
			return err
		}
		return record.Err()
	}
	src, err := p.table.Files().OpenAvro(ctx, file)
	if err != nil {
		return err
	}
	defer func() { _ = src.Close() }()
	_, err = avrofile.Count(src, nil)
	return err
}
