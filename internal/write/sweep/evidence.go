package sweep

import (
	"context"
	"errors"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"icefs/internal/base/fault"
	"icefs/internal/format/avrofile"
	"icefs/internal/format/avrorows"
	"icefs/internal/format/column"
	"icefs/internal/format/parquet"
	"icefs/internal/format/parquetrows"
	"icefs/internal/store"
	"icefs/internal/table/model"
	"icefs/internal/table/tablemeta"
	"icefs/metaindex"
)

// This file judges a file that nothing names by its place and its bytes, since not every table that may need it can be seen.

const (
	whyElsewhere = "this table's writers put no file there, so it may be another's"
	whyPlain     = "it is not encrypted as this table's files are, so it may be another's"
	whyEncrypted = "it is encrypted and this table is not, so it may be another's"
	whyColumns   = "its columns are not known to be this table's, so it may be another's"
)

// firstReservedID is the lowest of the field ids that Iceberg keeps for itself.
const firstReservedID = 2147483447

// hashFolders are those of write.object-storage.enabled, in Java's three forms.
var hashFolders = regexp.MustCompile(`^([01]{4}/[01]{4}/[01]{4}(/[01]{8})?|[0-9a-f]{8}|[\w-]{6})(/|$)`)

// A form is what a file's first and last bytes show.
type form int

const (
	// unfinished is an empty file or Parquet without its footer, which no table can need.
	unfinished form = iota
	encrypted
	plainParquet
	plainAvro
	plainORC
	otherBytes
)

// doubtAbout says why a file that nothing names may be someone else's. A file that a search has
// found a match in, as isSought says, need not look as if this table's writers had made it.
func (s *search) doubtAbout(ctx context.Context, at place, isSought bool) (why string, _ error) {
	if base := path.Base(at.name); strings.HasPrefix(base, store.TempPrefix) || strings.HasSuffix(base, ".crc") {
		return "", nil
	}
	if why := s.around.sharing(at); why != "" {
		return why, nil
	}
	object, err := at.store.Open(ctx, at.name)
	if err != nil {
		return "", store.IgnoreGone(err)
	}
	defer func() { _ = object.Close() }()
	shape, err := formOf(object)
	isPlain := shape == plainParquet || shape == plainAvro || shape == plainORC
	isInMetadata := s.table.Files().IsMetadata(path.Join(at.parent().name, tablemeta.HintFile))
	switch {
	case err != nil || shape == unfinished:
		return "", err
	case !isInMetadata && !s.isDataFolder(at.parent().name):
		return whyElsewhere, nil
	case shape == otherBytes:
		return "", nil
	case s.around.blind != nil:
		return "not every table that may need it could be asked (" + s.around.blind.Error() + ")", nil
	case shape == encrypted && !s.table.Meta().Encrypted():
		return whyEncrypted, nil
	case !isPlain || isInMetadata:
		return "", nil
	case s.around.unread != "":
		return "a table that cannot be read may have adopted it, " + s.around.unread, nil
	case !isSought && s.table.Meta().Encrypted() && !s.habits().hasPlainData:
		return whyPlain, nil
	}
	return s.doubtAboutColumns(object, shape, isSought)
}

func formOf(object store.Object) (form, error) {
	size := object.Info().Size
	head, tail := make([]byte, min(size, parquet.MagicSize)), make([]byte, min(size, parquet.MagicSize))
	err := errors.Join(parquet.ReadAt(object, head, 0), parquet.ReadAt(object, tail, size-int64(len(tail))))
	if err != nil && size > 0 {
		return otherBytes, err
	}
	switch magic := string(head); {
	case size == 0:
		return unfinished, nil
	case (magic == parquet.Magic || magic == parquet.MagicEncrypted) && (string(tail) != magic || size <= parquet.MagicSize+parquet.TrailerSize):
		return unfinished, nil
	case magic == parquet.MagicEncrypted, magic == "AGS1":
		return encrypted, nil
	case magic == parquet.Magic:
		return plainParquet, nil
	case magic == avrofile.Magic:
		return plainAvro, nil
	case strings.HasPrefix(magic, "ORC"):
		return plainORC, nil
	}
	return otherBytes, nil
}

// doubtAboutColumns wants each column to have an id and a name that the table has given it.
func (s *search) doubtAboutColumns(object store.Object, shape form, isSought bool) (why string, err error) {
	var rows column.File
	m := s.table.Model()
	switch shape {
	case plainParquet:
		rows, err = parquetrows.Open(object, object.Info().Size, parquetrows.Options{IsVariant: m.IsVariant})
	case plainAvro:
		rows, err = avrorows.Open(object, object.Info().Size, avrorows.Options{IsVariant: m.IsVariant, Rows: -1})
	default:
		return whyColumns, nil
	}
	if err != nil && fault.Transient(err) {
		return "", err
	}
	if err != nil {
		return whyColumns, nil
	}
	for _, child := range rows.Type().Children {
		id, isKnown := child.ID, true
		if id < 0 && isSought {
			id, isKnown = m.IDOf(model.RootID, child.Name, 0)
		}
		if id >= firstReservedID || child.Name == "row" && len(rows.Type().Children) == 3 { // a file of position deletes
			continue
		}
		if field := m.Field(id); id < 0 || !isKnown || field == nil || !slices.Contains(field.Names, child.Name) {
			return whyColumns, nil
		}
	}
	return "", nil
}

// habits are what the table's own data files are like.
type habits struct {
	folders      map[string]bool
	hasPlainData bool
}

func (s *search) findHabits() habits {
	h := habits{folders: map[string]bool{}}
	for _, index := range []*metaindex.Index{s.needs.after.Files().Index(), s.dead} {
		for file := range index.Files("") {
			if file.Kind == metaindex.Data {
				dir, _ := store.Split(file.Path)
				h.folders[dir] = true
				h.hasPlainData = h.hasPlainData || !file.HasKey()
			}
		}
	}
	return h
}

// isDataFolder reports whether the table has files in a folder, or a writer would name it so for one of the table's partitions.
func (s *search) isDataFolder(dir string) bool {
	roots := []string{"data"}
	if dataPath := s.table.Files().DataPath(); dataPath != "" {
		if name, isInside := store.Within(store.Recorded(s.table.Meta().Location), store.Recorded(dataPath)); isInside {
			roots = append(roots, strings.TrimRight(name, "/"))
		}
	}
	for _, root := range roots {
		rest, isInside := store.Within("/"+root, "/"+dir)
		if isInside && (s.isPartition(rest) || s.isPartition(s.withoutHash(rest))) {
			return true
		}
	}
	return s.habits().folders[dir]
}

func (s *search) withoutHash(dir string) string {
	hash := hashFolders.FindString(dir)
	if strings.Count(hash, "/") < 2 && !strings.EqualFold(s.table.Meta().Properties["write.object-storage.enabled"], "true") {
		return dir // the older forms look like any name
	}
	return dir[len(hash):]
}

func (s *search) isPartition(dir string) bool {
	if dir == "" {
		return true
	}
	isNamedFor := func(part string, field *model.PartitionField) bool {
		name, _, isPair := strings.Cut(part, "=")
		plain, _ := url.QueryUnescape(name)
		return isPair && (name == field.Name || plain == field.Name)
	}
	parts := strings.Split(dir, "/")
	for spec := range s.table.Model().Specs() {
		if len(parts) <= len(spec.Fields) && slices.EqualFunc(parts, spec.Fields[:len(parts)], isNamedFor) {
			return true
		}
	}
	return false
}
