// Package discover finds the current metadata file of a table that has no catalog, and those before and after it.
package discover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/internal/table/tablemeta"
)

const metadataDir = "metadata"

// A Choice is the metadata file that Current picked.
type Choice struct {
	// Name is the file's name in the store, such as metadata/v3.metadata.json.
	Name    string
	Version int
	// How is a phrase that tells people why this file was picked.
	How string
	// PassedOver names the files that are, or may be, newer.
	PassedOver []string
	// Below names the files with a lower version, the highest first. Only their content shows whether they are older.
	Below []string
}

// Current picks the current metadata file in s, which is a table's folder.
func Current(ctx context.Context, s store.Store) (Choice, error) {
	// The listing comes first, or a commit in between would seem to be passed over.
	files, listErr := listFiles(ctx, s, metadataDir)
	if listErr != nil && !absent(listErr) {
		return Choice{}, listErr
	}
	choice, err := hinter{s, files}.follow(ctx)
	if hintProblem, unusable := errors.AsType[badHint](err); unusable {
		if errors.Is(listErr, fs.ErrPermission) {
			return Choice{}, fmt.Errorf("%w; %s, so name the metadata file itself, or its catalog", listErr, hintProblem)
		}
		choice, err = chooseListed(ctx, s, files)
		if hintProblem != noHint {
			choice.How += ", because " + string(hintProblem)
		}
	}
	if err != nil {
		return Choice{}, err
	}
	chosen := describeName(choice.Name)
	for _, file := range files {
		if file.countsWith(chosen) && file.version < chosen.version {
			choice.Below = append(choice.Below, file.name)
		}
	}
	choice.PassedOver, err = mayBeNewer(ctx, s, files, chosen)
	return choice, err
}

func noTable(s store.Store) error {
	return fault.New(fault.Missing,
		"%s holds no Iceberg table: there is no metadata/vN.metadata.json or metadata/NNNNN-uuid.metadata.json; "+
			"name the folder that holds metadata/, or a metadata file", s.URI(""))
}

// chooseListed takes the highest version, unless commits went on under names without a number.
func chooseListed(ctx context.Context, s store.Store, files []listedFile) (Choice, error) {
	var numbered []listedFile
	var candidates []string
	for _, file := range files {
		if file.numbered {
			numbered = append(numbered, file)
		} else {
			candidates = append(candidates, file.name)
		}
	}
	var highest Choice
	if len(numbered) > 0 {
		if err := checkRepeats(ctx, s, numbered); err != nil {
			return Choice{}, err
		}
		top := numbered[0]
		highest = Choice{Name: top.name, Version: top.version, How: "the highest version in metadata/"}
		// Beside vN, a name without a number is what Java leaves of a commit that failed.
		if !top.catalogStyle {
			return highest, nil
		}
		newer, err := mayBeNewer(ctx, s, files[len(numbered):], top)
		if err != nil || len(newer) == 0 {
			return highest, err
		}
		candidates = append(newer, top.name)
	}
	name, err := lastByContent(ctx, s, candidates)
	if name == highest.Name {
		return highest, err
	}
	return Choice{Name: name, How: "the last written in metadata/, where names have no version"}, err
}

// A listedFile is a metadata file, with what its name says.
type listedFile struct {
	name                   string
	version                int
	catalogStyle, numbered bool
}

// countsWith reports whether the versions of two files can be compared: vN and NNNNN-uuid each count for themselves.
func (f listedFile) countsWith(other listedFile) bool {
	return f.numbered && other.numbered && f.catalogStyle == other.catalogStyle
}

func describeName(name string) listedFile {
	version, catalogStyle, numbered := tablemeta.VersionOf(path.Base(name))
	return listedFile{name, version, catalogStyle, numbered}
}

// listFiles returns the metadata files of dir, the highest version first, and those without one last.
func listFiles(ctx context.Context, s store.Store, dir string) ([]listedFile, error) {
	infos, err := store.ListNames(ctx, s, dir)
	if err != nil {
		return nil, err
	}
	var numbered, others []listedFile
	for _, info := range infos {
		// Hidden files are such as macOS's ._NAME, or a copy under way.
		if _, ok := tablemeta.StemOf(info.Name); !ok || info.IsDir || info.Name[0] == '.' {
			continue
		}
		if file := describeName(path.Join(dir, info.Name)); file.numbered {
			numbered = append(numbered, file)
		} else {
			others = append(others, file)
		}
	}
	slices.SortStableFunc(numbered, func(a, b listedFile) int { return cmp.Compare(b.version, a.version) })
	return append(numbered, others...), nil
}

// checkRepeats refuses a tie for the highest version, and a lower version that
// repeats because two tables share the folder. Failed commits leave repeats too, which are harmless.
func checkRepeats(ctx context.Context, s store.Store, files []listedFile) error {
	for start, end := 0, 0; start < len(files); start = end {
		var names []string
		for ; end < len(files) && files[end].version == files[start].version; end++ {
			names = append(names, files[end].name)
		}
		if len(names) == 1 {
			continue
		}
		tables := map[string]bool{}
		for _, name := range names {
			h, err := tablemeta.ReadHead(ctx, s, name)
			if err != nil && !absent(err) {
				return err
			}
			if h.UUID != "" {
				tables[h.UUID] = true
			}
		}
		switch {
		case len(tables) > 1:
			return twoTables(ctx, s, files, names)
		case start == 0:
			return tie(s, names)
		}
	}
	return nil
}

func tie(s store.Store, names []string) error {
	return fmt.Errorf("%s: %s tie for the highest version, and only a catalog knows which was committed: name one of them as the table",
		s.URI(""), quoteSome(names))
}

// twoTables names each table's newest file, since that is the one that people want.
func twoTables(ctx context.Context, s store.Store, files []listedFile, repeated []string) error {
	var newest []string
	seen := map[string]bool{"": true}
	for _, file := range files {
		// A file that cannot be read is no candidate.
		if h, _ := tablemeta.ReadHead(ctx, s, file.name); !seen[h.UUID] {
			seen[h.UUID] = true
			newest = append(newest, fmt.Sprintf("%s (table %.40s)", file.name, h.UUID))
		}
		if file.name == repeated[len(repeated)-1] {
			break
		}
	}
	return fmt.Errorf("%s holds more than one table: %s have one version and different table UUIDs; name one of the newest files as the table: %s",
		s.URI(""), quoteSome(repeated), quoteSome(newest))
}

// Older returns the names of the metadata files that came before chosen, whose
// content is m, newest first. A name may be another table's, and one that is
// known only from m's log may be gone: check each when it is loaded.
func Older(ctx context.Context, s store.Store, chosen string, m *tablemeta.Metadata) ([]string, error) {
	dir, chosenBase := path.Split(chosen)
	dir = path.Clean(dir)
	switch dir {
	case "detached": // such a commit follows those in metadata/
		dir = metadataDir
	case ".":
		dir = ""
	}
	logged := map[string]int{} // positions in the log, from 1
	for i, location := range m.MetadataLog {
		logged[path.Base(store.Recorded(location))] = i + 1
	}
	infos, err := s.List(ctx, dir)
	if errors.Is(err, fs.ErrPermission) {
		infos = nil
		for base := range logged {
			infos = append(infos, store.Info{Name: base})
		}
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}

	limit, _, _ := tablemeta.VersionOf(chosenBase)
	var files []listedFile
	for _, info := range infos {
		_, isMetadata := tablemeta.StemOf(info.Name)
		version, _, versioned := tablemeta.VersionOf(info.Name)
		if isMetadata && !info.IsDir && info.Name != chosenBase && (logged[info.Name] > 0 || versioned && version < limit) {
			files = append(files, describeName(info.Name))
		}
	}
	// Within a version, the file that was committed comes before those of failed commits.
	slices.SortFunc(files, func(a, b listedFile) int {
		return cmp.Or(cmp.Compare(b.version, a.version), cmp.Compare(logged[b.name], logged[a.name]), cmp.Compare(a.name, b.name))
	})
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = path.Join(dir, file.name)
	}
	return names, nil
}

// Later returns the newest metadata file beside chosen, if one can be seen that has a higher version.
func Later(ctx context.Context, s store.Store, chosen string) string {
	dir, base := store.Split(chosen)
	files, _ := listFiles(ctx, s, dir)
	if version, _, _ := tablemeta.VersionOf(base); len(files) == 0 || files[0].version <= version {
		return ""
	}
	return files[0].name
}

// quoteSome lists names for a message, which it keeps short.
func quoteSome(names []string) string {
	const limit = 10
	if len(names) > limit {
		return fmt.Sprintf("%q and %d more", names[:limit], len(names)-limit)
	}
	return fmt.Sprintf("%q", names)
}
