package sweep

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"icefs/internal/base/fault"
	"icefs/internal/base/task"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/inventory"
	"icefs/internal/table/tablemeta"
	"icefs/metaindex"
)

const (
	whyOutside = "it lies outside the table's folders"
	whyNested  = "it belongs to another table, which lies within this one's folder"
	whyLinked  = "a symlink leads to it, or it is one"
	whyWritten = "it was written through a mount"
)

// MayBeStaged reports whether a snapshot that no ref has had may be the first step of a commit under way.
func MayBeStaged(t *table.Table, s tablemeta.Snapshot, now time.Time) bool {
	return IsREST(t) && s.Summary["wap.id"] == "" && now.Sub(table.TimeOf(s.TimestampMS)) < RetryTime
}

// checkNotACopy refuses a catalog's table that was registered from a copy of a metadata file, and so has the original's files.
func checkNotACopy(t *table.Table) error {
	dir, _ := store.Split(t.Source().URI())
	if t.Options().Catalog == nil || metadataIsInFolder(t) || store.SamePlace(t.Meta().Properties["write.metadata.path"], dir) {
		return nil
	}
	return fmt.Errorf("no file is deleted, because %s lies outside the table's folder %s, whose files another table may need: if it is a copy, register one that has files of its own",
		t.Source().URI(), t.Files().Folder().URI(""))
}

// A verdict says where a file is, or why it must stay.
type verdict struct {
	place
	info     store.Info
	isStored bool
	why      string
}

// judge applies the guards to a file that no retained snapshot needs. It may be called concurrently.
func (s *search) judge(ctx context.Context, file metaindex.File, isOrphan bool) (v verdict, err error) {
	files := s.table.Files()
	if files.IsMetadata(file.Path) { // whatever a manifest says
		return v, nil
	}
	v.place, v.why = s.locate(ctx, file)
	if v.why != "" {
		return v, nil
	}
	stored := metaindex.File{Path: file.Path, Location: v.store.URI(v.name)} // with a location, it is not taken for a mount's
	if table.IsExternal(file.Path) {
		stored.Location = file.Location
	}
	v.info, err = inventory.Stat(ctx, s.table, stored)
	isLinked, linkErr := s.isBehindLink(ctx, v.parent())
	switch dead, _ := s.lookupDead(file.Path); {
	case isLinked || v.info.IsLink || s.linked[v.info.Version]:
		return verdict{why: whyLinked}, nil
	case fault.Of(err) == fault.Missing:
		return v, linkErr
	case err != nil || linkErr != nil:
		return v, errors.Join(err, linkErr)
	case dead.Needed && s.past.holder != "":
		return verdict{why: "a metadata file that is not among the table's commits needs it, such as " + s.past.holder + " (delete that if no catalog has it)"}, nil
	case dead.Needed:
		return verdict{why: "a commit under way may need it"}, nil
	}
	v.isStored = true
	if why := s.around.needing(v.place); why != "" {
		return verdict{why: why}, nil
	}
	if file.HasKey() && file.Location != "" { // only this table's writers knew the key
		return v, nil
	}
	v.why, err = s.ownerOf(ctx, file.Path, v.place)
	if v.why == "" && err == nil && file.Location == "" && file.Kind == metaindex.Other {
		v.why, err = s.doubtAbout(ctx, v.place, !isOrphan)
	}
	return v, err
}

// Guarded returns those of some named files that are stored, and that a sweep would leave for good. Each Path is where the file is, and each has its SHA256.
func Guarded(ctx context.Context, t *table.Table, others *Others, files []metaindex.File) (guarded []File, _ error) {
	s := &search{table: t, Options: Options{Others: others}}
	if slices.ContainsFunc(files, isAdoptable) {
		if err := s.askOthers(ctx); err != nil {
			return nil, err
		}
	}
	look := func(file metaindex.File) (File, error) {
		v, err := s.judge(ctx, file, false)
		if err != nil || v.why == "" {
			return File{}, err
		}
		folder, name, err := t.Files().Locate(ctx, file)
		if err != nil {
			return File{}, err
		}
		info, err := folder.Stat(ctx, name)
		if err != nil {
			return File{}, err
		}
		hash, err := Hash(ctx, folder, name)
		return File{Path: folder.URI(name), Size: info.Size, SHA256: hash}, err
	}
	err := task.Ordered(slices.Values(files), t.Workers(), look, func(_ metaindex.File, file File, err error) error {
		if err == nil && file.Path != "" {
			guarded = append(guarded, file)
		}
		return store.IgnoreGone(err)
	})
	return guarded, err
}

// locate finds a file in the table's folder, or in a folder that its properties name. A copy
// has only the first: the others are the original's, and so is wherever a --map leads.
func (s *search) locate(ctx context.Context, file metaindex.File) (_ place, why string) {
	files, meta := s.table.Files(), s.table.Meta()
	if !table.IsExternal(file.Path) {
		if top, _, _ := strings.Cut(file.Path, "/"); table.IsHidden(top) && !strings.HasPrefix(top, store.TempPrefix) {
			return place{}, whyWritten
		}
		return place{files.Folder(), file.Path}, ""
	}
	isOwn := func(folder string) bool {
		_, inside := store.Within(store.Recorded(folder), store.Recorded(file.Location))
		return folder != "" && inside
	}
	if !store.SamePlace(meta.Location, files.Folder().URI("")) || !isOwn(files.DataPath()) && !isOwn(meta.Properties["write.metadata.path"]) {
		return place{}, whyOutside
	}
	// Without its key, it is found only where a catalog or a --map confirms what the metadata file says.
	folder, name, err := files.Locate(ctx, metaindex.File{Path: file.Path, Location: file.Location})
	if err != nil || !store.SamePlace(file.Location, folder.URI(name)) {
		return place{}, whyOutside
	}
	return place{folder, name}, ""
}

// ownerOf says whose a file is, if not the table's.
func (s *search) ownerOf(ctx context.Context, filePath string, at place) (why string, _ error) {
	isNested, err := s.anyFolder(at.parent(), whyNested, func(dir place) (bool, error) {
		infos, err := dir.store.List(ctx, dir.name)
		if err != nil {
			return false, store.IgnoreGone(err)
		}
		return s.holdsTable(ctx, dir, append(slices.Clip(infos), store.Info{Name: "metadata", IsDir: true})) // a listing can lag
	})
	if isNested || err != nil {
		return whyNested, err
	}
	if table.IsExternal(filePath) || table.IsHidden(filePath) {
		return "", nil
	}
	entry, err := s.table.Keys().Records().Open(ctx, filePath)
	entry.Close()
	if err == nil && (entry.Record != nil || entry.KeyErr != nil) {
		return whyWritten, nil
	}
	return "", store.IgnoreGone(err)
}

// holdsTable reports whether a folder beneath the table's own has another table, by its entries.
func (s *search) holdsTable(ctx context.Context, dir place, infos []store.Info) (bool, error) {
	isOwn := func(name string) bool {
		return s.table.Files().IsMetadata(path.Join(name, tablemeta.HintFile)) || dir.store != s.table.Files().Folder() && name == dir.name
	}
	hasMetadataFolder := false
	for _, info := range infos {
		if info.Name == "_delta_log" || info.Name == ".hoodie" || tablemeta.IsMetadataName(info.Name) && !isOwn(dir.name) {
			return true, nil
		}
		hasMetadataFolder = hasMetadataFolder || info.Name == "metadata" && (info.IsDir || info.IsLink)
	}
	if !hasMetadataFolder || isOwn(dir.name+"/metadata") {
		return false, nil
	}
	infos, err := dir.store.List(ctx, dir.name+"/metadata")
	return len(infos) > 0, store.IgnoreGone(err)
}

func (s *search) isBehindLink(ctx context.Context, dir place) (bool, error) {
	if dir.store.Capabilities().Disk == nil {
		return false, nil
	}
	return s.anyFolder(dir, whyLinked, func(dir place) (bool, error) {
		info, err := dir.store.Stat(ctx, dir.name)
		return info.IsLink, store.IgnoreGone(err)
	})
}

// anyFolder tests the folders from the top of a store down to dir. It asks each question of each folder once.
func (s *search) anyFolder(dir place, question string, test func(place) (bool, error)) (bool, error) {
	if dir.name == "" {
		return false, nil
	}
	type key struct {
		place
		question string
	}
	once, _ := s.verdicts.LoadOrStore(key{dir, question}, sync.OnceValues(func() (bool, error) {
		if found, err := s.anyFolder(dir.parent(), question, test); found || err != nil {
			return found, err
		}
		return test(dir)
	}))
	return once.(func() (bool, error))()
}

func (s *search) placeOfMetadata(path string) place {
	if metadataIsInFolder(s.table) {
		return place{s.table.Source().Store, path}
	}
	return place{s.table.Files().Folder(), path}
}

func (s *search) pathOfMetadata(at place) string {
	if at == s.placeOfMetadata(at.name) {
		return at.name
	}
	return s.table.Files().Path(at.store.URI(at.name))
}

// isCurrent reports whether readers of the table begin at a file.
func (s *search) isCurrent(at place) bool {
	return at == place{s.table.Source().Store, s.table.Source().Name} || path.Base(at.name) == tablemeta.HintFile
}
