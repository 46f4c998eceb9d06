package tablemeta

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"icefs/internal/fault"
	"icefs/internal/store"
)

// A Choice is the metadata file that Discover picked.
type Choice struct {
	// Name is the file's name in the store, such as metadata/v3.metadata.json.
	Name    string
	Version int
	// How is a phrase that tells people why this file was picked.
	How string
}

// Discover picks the newest metadata file in s, which is a table's folder.
func Discover(ctx context.Context, s store.Store) (Choice, error) {
	choice, err := followHint(ctx, s)
	hintProblem, unusable := errors.AsType[badHint](err)
	if !unusable {
		return choice, err
	}
	files, err := listVersions(ctx, s, metadataDir)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return Choice{}, fmt.Errorf("%w; %s, so name the metadata file itself, or its catalog", err, hintProblem)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return Choice{}, err
	case len(files) == 0:
		return Choice{}, fault.New(fault.Missing,
			"%s holds no Iceberg table: there is no metadata/vN.metadata.json or metadata/NNNNN-uuid.metadata.json; "+
				"name the folder that holds metadata/, or a metadata file", s.URI(""))
	}
	if err := checkRepeats(ctx, s, files); err != nil {
		return Choice{}, err
	}
	how := "the highest version in metadata/"
	if hintProblem != noHint {
		how += ", because " + string(hintProblem)
	}
	return Choice{Name: files[0].name, Version: files[0].version, How: how}, nil
}

type versionedFile struct {
	name    string
	version int
}

// listVersions returns the metadata files of dir that have a version, newest first.
func listVersions(ctx context.Context, s store.Store, dir string) ([]versionedFile, error) {
	infos, err := s.List(ctx, dir)
	if err != nil {
		return nil, err
	}
	var files []versionedFile
	for _, info := range infos {
		if version, _, ok := VersionOf(info.Name); ok && !info.IsDir {
			files = append(files, versionedFile{path.Join(dir, info.Name), version})
		}
	}
	slices.SortStableFunc(files, func(a, b versionedFile) int { return cmp.Compare(b.version, a.version) })
	return files, nil
}

// checkRepeats refuses a tie for the highest version, and a lower version that
// repeats because two tables share the folder. Failed commits leave repeats too, which are harmless.
func checkRepeats(ctx context.Context, s store.Store, files []versionedFile) error {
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
			uuid, err := readUUID(ctx, s, name)
			if err != nil && !absent(err) {
				return err
			}
			if uuid != "" {
				tables[strings.ToLower(uuid)] = true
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
func twoTables(ctx context.Context, s store.Store, files []versionedFile, repeated []string) error {
	var newest []string
	seen := map[string]bool{"": true}
	for _, file := range files {
		// A file that cannot be read is no candidate.
		if uuid, _ := readUUID(ctx, s, file.name); !seen[uuid] {
			seen[uuid] = true
			newest = append(newest, fmt.Sprintf("%s (table %.40s)", file.name, uuid))
		}
		if file.name == repeated[len(repeated)-1] {
			break
		}
	}
	return fmt.Errorf("%s holds more than one table: %s have one version and different table UUIDs; name one of the newest files as the table: %s",
		s.URI(""), quoteSome(repeated), quoteSome(newest))
}

// readUUID reads no further than table-uuid, which writers put near the start.
// It returns "" for a file that is malformed or has none.
func readUUID(ctx context.Context, s store.Store, name string) (string, error) {
	object, err := s.Open(ctx, name)
	if err != nil {
		return "", err
	}
	defer func() { _ = object.Close() }()
	defer context.AfterFunc(ctx, func() { _ = object.Close() })()
	source := &watchedReader{Reader: io.NewSectionReader(object, 0, object.Info().Size)}
	uuid := scanUUID(bufio.NewReaderSize(source, 64<<10))
	if source.failure != nil {
		return "", fmt.Errorf("read %s: %w", s.URI(name), source.failure)
	}
	return uuid, nil
}

// watchedReader tells a failing store from a malformed file.
type watchedReader struct {
	io.Reader
	failure error
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if err != nil && err != io.EOF {
		w.failure = err
	}
	return n, err
}

func scanUUID(r *bufio.Reader) (uuid string) {
	if start, _ := r.Peek(len(gzipMagic)); string(start) == gzipMagic {
		plain, err := gzip.NewReader(r)
		if err != nil {
			return ""
		}
		r = bufio.NewReader(plain)
	}
	if start, _ := r.Peek(len(byteOrderMark)); string(start) == byteOrderMark {
		_, _ = r.Discard(len(byteOrderMark))
	}
	decoder := json.NewDecoder(io.LimitReader(r, maxSize))
	if token, _ := decoder.Token(); token != json.Delim('{') {
		return ""
	}
	for decoder.More() {
		key, err := decoder.Token()
		if key == "table-uuid" {
			_ = decoder.Decode(&uuid)
			return uuid
		}
		if err != nil || decoder.Decode(new(json.RawMessage)) != nil {
			break
		}
	}
	return ""
}

// Older returns the names of the metadata files that came before chosen, whose
// content is m, newest first. A name may be another table's, and one that is
// known only from m's log may be gone: check each when it is loaded.
func Older(ctx context.Context, s store.Store, chosen string, m *Metadata) ([]string, error) {
	dir, chosenBase := path.Split(chosen)
	if dir = path.Clean(dir); dir == "detached" { // such a commit follows those in metadata/
		dir = metadataDir
	} else if dir == "." {
		dir = ""
	}
	logged := map[string]int{} // positions in the log, from 1
	for i, location := range m.MetadataLog {
		logged[path.Base(location)] = i + 1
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

	limit, _, _ := VersionOf(chosenBase)
	var files []versionedFile
	for _, info := range infos {
		_, isMetadata := stemOf(info.Name)
		version, _, versioned := VersionOf(info.Name)
		if isMetadata && !info.IsDir && info.Name != chosenBase && (logged[info.Name] > 0 || versioned && version < limit) {
			files = append(files, versionedFile{info.Name, version})
		}
	}
	// Within a version, the file that was committed comes before those of failed commits.
	slices.SortFunc(files, func(a, b versionedFile) int {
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
	files, _ := listVersions(ctx, s, dir)
	if version, _, _ := VersionOf(base); len(files) == 0 || files[0].version <= version {
		return ""
	}
	return files[0].name
}

// NewestOfCatalog returns the highest NNNNN-uuid file in metadata/, or "" if none can be seen.
func NewestOfCatalog(ctx context.Context, s store.Store) (string, error) {
	files, err := listVersions(ctx, s, metadataDir)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	for _, file := range files {
		if _, catalogStyle, _ := VersionOf(path.Base(file.name)); catalogStyle {
			return file.name, nil
		}
	}
	return "", err
}
