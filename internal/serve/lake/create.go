package lake

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/catalog"
	"icefs/internal/inspect/javaload"
	"icefs/internal/serve/restcatalog"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/internal/tree"
	"icefs/internal/tree/warehouse"
	"icefs/internal/write/adopt"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/internal/write/load"
)

// maxNameLength leaves room for databaseSuffix within a disk's limit.
const maxNameLength = 252

var (
	errCannotCreate = forbidden("namespaces and tables are created only in a mount with -r, --rw and --key-id")
	errLocation     = fault.Usagef("icefs chooses where a new namespace or table goes: leave out the location")
)

func errExists(id identifier) error { return fmt.Errorf("%s: %w", id, catalog.ErrExists) }

func isAbsent(err error) bool { return errors.Is(err, restcatalog.ErrNoTable) }

// checkNewName also applies in a catalog, which makes a folder of the name.
func checkNewName(name string) error {
	if !isElement(name) || len(name) > maxNameLength || strings.HasPrefix(name, ".") || table.IsHidden(name) {
		return fault.Usagef("%.300q cannot name a folder: choose a name of at most %d bytes that has no slash, does not begin with a dot, and is not _icefs", name, maxNameLength)
	}
	return nil
}

// placeNew makes the checks that every create begins with.
func (m *many) placeNew(ctx context.Context, id identifier) (warehouse.Entry, error) {
	if err := checkNewName(id.Name); err != nil {
		return warehouse.Entry{}, err
	}
	entry, err := m.place(ctx, id)
	if err == nil && !m.mount.Options().CreatesTables() {
		err = errCannotCreate
	}
	return entry, err
}

// define returns the transaction that creates an encrypted table with a layout and an engine's properties.
func (m *many) define(layout []update.Update, properties map[string]string) (*update.Transaction, error) {
	properties = maps.Clone(properties)
	delete(properties, "format-version")
	if err := adopt.CheckProperties(properties); err != nil {
		return nil, err
	}
	properties, err := load.NewTable{Properties: properties}.AllProperties(m.mount.Options().KeyID)
	if err != nil {
		return nil, err
	}
	return checkedCreation(append(slices.Clip(layout), update.SetProperties{Updates: properties}))
}

// checkedCreation refuses a table that Java would not load, as a later commit of the same definitions would be.
func checkedCreation(updates []update.Update) (*update.Transaction, error) {
	tx := &update.Transaction{Requirements: []update.Requirement{update.AssertCreate{}}}
	tx.Add(update.UpgradeFormatVersion{Version: 3})
	tx.Add(updates...)
	rehearsal := update.Transaction{Requirements: tx.Requirements, Updates: slices.Clone(tx.Updates)}
	rehearsal.Add(update.SetLocation{Location: "/"}) // the real one is chosen later
	data, err := rehearsal.Apply(nil, "", 1)
	if err != nil {
		return nil, err
	}
	meta, err := tablemeta.Parse(data)
	if err != nil {
		return nil, update.Invalidf("the new metadata file would not be readable: %v", err)
	}
	if refusals := javaload.Refusals(meta); len(refusals) > 0 {
		return nil, update.Invalidf("Java would refuse the table: %s", refusals[0].Reason)
	}
	return tx, nil
}

// withDraft calls use with the draft of a table, which is in its staged place if the entry has one.
func (m *many) withDraft(ctx context.Context, id identifier, entry warehouse.Entry, tx *update.Transaction, use func(*commit.Draft) error) error {
	where := m.mount.Place(entry)
	defer func() { _ = where.Dialer.Close() }()
	draft, err := commit.ResumeDraft(ctx, where, entry.Location, tx, commit.Options{MasterKeyID: where.KeyID})
	if err == nil {
		defer draft.Close(ctx)
		err = use(draft)
	}
	if !errors.Is(err, catalog.ErrConflict) && !errors.Is(err, commit.ErrNotEmpty) {
		return err
	}
	if _, absent := m.find(ctx, id, true); absent == nil {
		return errExists(id)
	}
	// Another writer may be about to finish, or a catalog has dropped a table and left its files.
	return fmt.Errorf("the folder for %s is in use, so choose another name or empty it: %w (%v)", id, catalog.ErrExists, err)
}

// stage returns the entry of a staged table, and the metadata that tx gives it.
func (m *many) stage(ctx context.Context, id identifier, entry warehouse.Entry, tx *update.Transaction) (_ warehouse.Entry, meta *tablemeta.Metadata, err error) {
	err = m.withDraft(ctx, id, entry, tx, func(draft *commit.Draft) error {
		meta = draft.Table.Meta()
		return draft.Stage(ctx)
	})
	if err != nil {
		return entry, nil, err
	}
	m.forgetUnlessStaged(ctx, entry.Path)
	entry.Location, entry.Staged = meta.Location, true
	return entry, meta, nil
}

// asStaged gives an entry the place where this mount has staged it. A catalog that was asked again might make up another.
func (m *many) asStaged(ctx context.Context, entry warehouse.Entry) warehouse.Entry {
	if known, _ := m.mount.Known(ctx, entry.Path); known.Kind == warehouse.Staged && entry.Catalog != nil {
		return known.Entry
	}
	return entry
}

func (m *many) CreateTable(ctx context.Context, id identifier, wanted restcatalog.NewTable) (shown restcatalog.Table, _ error) {
	entry, err := m.placeNew(ctx, id)
	if err != nil {
		return shown, err
	}
	if wanted.Location != "" {
		return shown, errLocation
	}
	layout, err := freshLayout(wanted)
	if err != nil {
		return shown, err
	}
	tx, err := m.define(layout, wanted.Properties)
	if err != nil {
		return shown, err
	}
	entry = m.asStaged(ctx, entry)
	if !wanted.Staged {
		return m.createNow(ctx, id, entry, tx)
	}
	entry, meta, err := m.stage(ctx, id, entry, tx)
	if err != nil {
		return shown, err
	}
	err = m.withStaged(ctx, id, entry, func(t *tree.Tree) (err error) {
		shown.Metadata, err = stagedView(meta, t.Engine())
		return err
	})
	return shown, err
}

func (m *many) createNow(ctx context.Context, id identifier, entry warehouse.Entry, tx *update.Transaction) (restcatalog.Table, error) {
	ctx = context.WithoutCancel(ctx)
	err := m.withDraft(ctx, id, entry, tx, func(draft *commit.Draft) error {
		_, err := draft.Create(ctx, nil)
		return err
	})
	if err != nil {
		return restcatalog.Table{}, err
	}
	m.forgetUnlessStaged(ctx, entry.Path)
	return committed(m.LoadTable(ctx, id))
}

// withStaged calls use with the tree of a table that is still staged.
func (m *many) withStaged(ctx context.Context, id identifier, entry warehouse.Entry, use func(*tree.Tree) error) error {
	return m.mount.WithLatest(ctx, entry, func(t *tree.Tree, latest tree.Load) error {
		switch {
		case !latest.Table.IsStaged():
			return errExists(id)
		case t.Writer() == nil:
			return fmt.Errorf("files cannot be written for %s: see the mount's log", id)
		}
		return use(t)
	})
}

// stagedView is what an engine is told of a staged table. It keeps the engine's properties, which come back with the commit.
func stagedView(meta *tablemeta.Metadata, engine adopt.Engine) ([]byte, error) {
	view, err := tablemeta.ParseObject(meta.Raw)
	if err != nil {
		return nil, err
	}
	view.Set("table-uuid", engine.UUID)
	view.Set("location", engine.Location)
	view.Edit("properties", func(properties *tablemeta.Object) { properties.Delete(tablemeta.MasterKeyProperty) })
	return view.MarshalJSON()
}

// commitCreate makes a staged table and its first snapshots at once.
func (m *many) commitCreate(ctx context.Context, id identifier, engineTx *update.Transaction) (shown restcatalog.Table, _ error) {
	entry, err := m.placeNew(ctx, id)
	if err != nil {
		return shown, err
	}
	parts := splitCreate(engineTx)
	tx, err := m.define(parts.layout, parts.properties)
	if err != nil {
		return shown, err
	}
	entry = m.asStaged(ctx, entry)
	if !entry.Staged { // the protocol lets a client do without
		entry, _, err = m.stage(ctx, id, entry, tx)
	}
	if err != nil {
		return shown, err
	}
	err = m.withStaged(ctx, id, entry, func(t *tree.Tree) error {
		engine := t.Engine()
		for _, chosen := range update.All[update.SetLocation](engineTx) {
			if strings.TrimRight(chosen.Location, "/") != engine.Location {
				return errLocation
			}
		}
		return m.withDraft(ctx, id, entry, tx, func(draft *commit.Draft) error { return adopt.Create(ctx, draft, engine, &parts.rest) })
	})
	if err != nil {
		return shown, err
	}
	return committed(m.LoadTable(ctx, id))
}

// A creation is an engine's first commit, in the parts that define the table and the rest.
type creation struct {
	layout     []update.Update
	properties map[string]string
	rest       update.Transaction
}

func splitCreate(tx *update.Transaction) creation {
	parts := creation{properties: map[string]string{}}
	for _, u := range tx.Updates {
		switch u := u.(type) {
		case update.AssignUUID, update.UpgradeFormatVersion, update.SetLocation: // these are not the engine's to choose
		case update.AddSchema, update.SetCurrentSchema, update.AddSpec, update.SetDefaultSpec, update.AddSortOrder, update.SetDefaultSortOrder:
			parts.layout = append(parts.layout, u)
		case update.SetProperties:
			maps.Copy(parts.properties, u.Updates)
		case update.RemoveProperties:
			for _, name := range u.Removals {
				delete(parts.properties, name)
			}
		default:
			parts.rest.Add(u)
		}
	}
	return parts
}
