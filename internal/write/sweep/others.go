package sweep

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/catalog"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/inventory"
	"icefs/internal/table/model"
	"icefs/internal/table/tablemeta"
	"icefs/metaindex"
)

// This file asks the other tables that can be seen what they need of this one's folder.

// claimsLifetime is how long the tables of one run share what a search has found.
const claimsLifetime = 10 * time.Minute

// enoughOwnData is how many data files of its own show that a copy of a table is a whole one.
const enoughOwnData = 1000

// A TableSearch calls visit for each of some tables, or with why one cannot be opened.
type TableSearch func(ctx context.Context, visit func(name string, t *table.Table, err error) error) error

// Others are the tables that a sweep asks besides the folder's neighbours. They are not for concurrent use.
type Others struct {
	Searches []TableSearch
	// Registered, if set, lists a catalog that is configured but not in use: how to name each table, by its metadata file.
	Registered func(context.Context) (map[string]string, error)

	registered map[string]string
	// claims are by a search's position, or by the folder whose neighbours they are.
	claims map[any]*claims
}

// claims are what the tables of one search need outside their own folders.
type claims struct {
	found  time.Time
	tables []*claimant
	// blind is a failure that may have hidden a table.
	blind error
}

type claimant struct {
	source, home, uuid string
	meta               *tablemeta.Metadata
	// folders are where it writes, and files has the locations that it needs, by their last names.
	folders []string
	files   map[string][]string
	// isUnread is set if it may have adopted plain files that are not among those.
	isUnread bool
	// borrowed are the lists and manifests among files.
	borrowed []string
}

// checkNotRegistered refuses a folder that a configured catalog has. Spark's register_table leaves no trace in the folder itself.
func (o *Others) checkNotRegistered(ctx context.Context, t *table.Table) error {
	if o == nil || o.Registered == nil {
		return nil
	}
	if o.registered == nil {
		registered, err := o.Registered(ctx)
		if err != nil {
			return fmt.Errorf("the configured catalog may have this table, and cannot be asked: try again, or leave out its properties if it has not: %w", err)
		}
		o.registered = registered
	}
	for _, location := range slices.Sorted(maps.Keys(o.registered)) {
		actual := store.Recorded(location)
		if root, name, isMapped := store.Apply(t.Options().Mappings, actual); isMapped {
			actual = store.Join(root, name)
		}
		if name, isInside := within(t.Source().Store, actual); isInside && (t.Files().IsMetadata(name) || path.Dir(name) == tablemeta.DetachedDir) {
			return fmt.Errorf("the configured catalog has %s, and would not see a commit to the folder: name the table as %s", location, o.registered[location])
		}
	}
	return nil
}

// within returns the name of a location in a store.
func within(s store.Store, location string) (string, bool) {
	if location == "" || store.IsRelative(store.Canonical(location)) {
		return "", false
	}
	return store.Within(store.Squeeze(store.Absolute(s.URI(""))), store.Squeeze(store.Absolute(location)))
}

// claimsAround returns those of every search, with t's own among them.
func (o *Others) claimsAround(ctx context.Context, t *table.Table) (all []*claims, _ error) {
	if o == nil {
		return nil, nil
	}
	if o.claims == nil {
		o.claims = map[any]*claims{}
	}
	add := func(key any, search TableSearch) {
		if known := o.claims[key]; known == nil || time.Since(known.found) > claimsLifetime {
			o.claims[key] = claimsOf(ctx, search)
		}
		all = append(all, o.claims[key])
	}
	for i, search := range o.Searches {
		add(i, search)
	}
	if above := folderAbove(t.Files().Folder().URI("")); above != "" {
		add(above, neighboursIn(above, t.Options()))
	}
	return all, ctx.Err()
}

func claimsOf(ctx context.Context, search TableSearch) *claims {
	c := &claims{found: time.Now()}
	note := func(err error) {
		if err != nil && fault.Transient(err) && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, tablemeta.ErrView) && !catalog.IsHidden(err) {
			c.blind = err
		}
	}
	note(search(ctx, func(_ string, t *table.Table, err error) error {
		if err == nil {
			c.tables = append(c.tables, claimantOf(ctx, t))
		}
		note(err)
		return ctx.Err()
	}))
	return c
}

func claimantOf(ctx context.Context, t *table.Table) *claimant {
	meta, files := t.Meta(), t.Files()
	c := &claimant{
		source: t.Source().URI(), uuid: meta.UUID, home: files.Folder().URI(""), files: map[string][]string{},
		folders: []string{files.DataPath(), meta.Properties["write.metadata.path"]},
	}
	isUnread := files.Index().Wait(ctx) != nil
	for range files.Index().Failures() {
		isUnread = true
	}
	// add_files and snapshot set these.
	c.isUnread = isUnread && (meta.Properties[model.MappingProperty] != "" || Allowed(meta) != nil)
	isCopy := !store.SamePlace(meta.Location, c.home)
	ownData := 0
	for file := range files.Index().Files("") {
		if !file.Needed {
			continue
		}
		if !table.IsExternal(file.Path) {
			if !isCopy || ownData >= enoughOwnData && len(c.files) == 0 {
				continue
			}
			if _, err := inventory.Stat(ctx, t, file); err == nil {
				if file.Kind == metaindex.Data {
					ownData++
				}
				continue
			}
		}
		c.add(file)
		if folder, name, err := files.Locate(ctx, file); err == nil && folder.URI(name) != file.Location { // by a --map
			c.add(metaindex.File{Location: folder.URI(name)})
		}
	}
	if len(c.borrowed) > 0 {
		c.meta = meta
	}
	return c
}

func (c *claimant) add(file metaindex.File) {
	base := path.Base(file.Location)
	c.files[base] = append(c.files[base], file.Location)
	if file.Kind == metaindex.ManifestList || file.Kind == metaindex.Manifest {
		c.borrowed = append(c.borrowed, file.Location)
	}
}

// A neighbourhood is what other tables may need of one table's folder.
type neighbourhood struct {
	tables []*claimant
	// shared has a table that writes to each folder.
	shared map[string]string
	unread string
	blind  error
}

// askBeforeOrphans comes before the dead files are looked for, since a copy of the metadata may lead to some.
func (s *search) askBeforeOrphans(ctx context.Context) error {
	if !s.Orphans {
		return nil
	}
	return s.askOthers(ctx)
}

// askBeforePlainFiles asks only about files without keys, since no other table can have adopted the rest.
func (s *search) askBeforePlainFiles(ctx context.Context) error {
	mayBeAdopted := slices.ContainsFunc(s.Leftovers, isAdoptable)
	for file := range s.dead.Files("") {
		mayBeAdopted = mayBeAdopted || isAdoptable(file) && !s.needs.has(file.Path)
	}
	if s.Orphans || !mayBeAdopted {
		return nil
	}
	return s.askOthers(ctx)
}

func isAdoptable(file metaindex.File) bool {
	return !file.HasKey() && (file.Kind == metaindex.Data || file.Kind == metaindex.Other) && !strings.HasSuffix(file.Path, "/")
}

func (s *search) askOthers(ctx context.Context) error {
	all, err := s.Others.claimsAround(ctx, s.table)
	folder := s.table.Files().Folder()
	isInside := func(location string) bool {
		_, isInside := within(folder, location)
		return isInside
	}
	s.around.shared = map[string]string{}
	for _, found := range all {
		s.around.blind = errors.Join(s.around.blind, found.blind)
		for _, other := range found.tables {
			if dir, _ := store.Split(other.source); s.isOwnMetadataFolder(dir) {
				continue // readPast knows the metadata files there
			}
			if !s.Orphans && strings.EqualFold(other.uuid, s.table.Meta().UUID) {
				continue // a saved metadata file has the very snapshots that are to go
			}
			if len(other.files) > 0 {
				s.around.tables = append(s.around.tables, other)
			}
			if other.isUnread {
				s.around.unread = other.source
			}
			if s.Orphans && slices.ContainsFunc(other.borrowed, isInside) {
				s.past.hold(place{name: other.source}, other.meta)
			}
			s.noteFolders(other)
		}
	}
	return err
}

func (s *search) isOwnMetadataFolder(dir string) bool {
	name, isInside := within(s.table.Source().Store, dir)
	own, _ := store.Split(s.table.Source().Name)
	return isInside && name == own
}

func (s *search) noteFolders(other *claimant) {
	for _, location := range append(slices.Clip(other.folders), other.home) {
		if name, isInside := within(s.table.Files().Folder(), location); isInside {
			s.around.shared[name] = other.source
		}
	}
}

// needing says which other table needs a file, if one does.
func (n *neighbourhood) needing(at place) (why string) {
	for _, other := range n.tables {
		for _, location := range other.files[path.Base(at.name)] {
			if store.SamePlace(location, at.store.URI(at.name)) {
				return "another table needs it, " + other.source
			}
		}
	}
	return ""
}

// sharing says which other table writes to a file's folder, if one does.
func (n *neighbourhood) sharing(at place) (why string) {
	for at.name != "" {
		at = at.parent()
		if other := n.shared[at.name]; other != "" {
			return "another table writes to that folder, " + other
		}
	}
	return ""
}
