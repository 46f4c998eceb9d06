package load

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"icefs/internal/base/lazy"
	"icefs/internal/format/column"
	"icefs/internal/format/parquetrows"
	"icefs/internal/store"
)

// This file judges an input beneath a folder that icefs may not look into. Credentials often reach only the inputs' own prefix.

// knownFiles can be asked for by name, where a folder can be neither listed nor seen.
var knownFiles = []struct{ name, owner string }{
	{"metadata/version-hint.text", icebergTable},
	{"metadata/v1.metadata.json", icebergTable},
	{"_delta_log/00000000000000000000.json", deltaTable},
	{"_delta_log/_last_checkpoint", deltaTable},
	{".hoodie/hoodie.properties", hudiTable},
	{"_spark_metadata/0", sparkStream},
}

const uuidText = `[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`

var (
	icebergFile = lazy.Regexp(`^\d{5}-\d+-` + uuidText)
	hudiFile    = lazy.Regexp(uuidText + `-\d+_[\d-]+_\d{14,17}\.parquet$`)
	paimonFile  = lazy.Regexp(`(^|/)bucket-\d+/data-` + uuidText + `[^/]*$`)
	// sparkFile is a path from the top of a Delta table, a stream's sink or a plain job's output. Delta may add a random folder.
	sparkFile = lazy.Regexp(`^(\w\w/|([^/]*=[^/]*/)*)part-\d{5}-` + uuidText + `[^/]*$`)
)

func (p *surroundings) probe(ctx context.Context, folder string) (owner string, _ error) {
	for _, known := range knownFiles {
		location := store.Join(folder, known.name)
		var err error
		if store.Scheme(folder) == "file" {
			_, err = os.Stat(location)
		} else {
			var object store.Object
			object, err = p.Dialer.OpenFile(ctx, location)
			if err == nil {
				_ = object.Close()
			}
		}
		if err == nil {
			return known.owner, nil
		}
		if err := p.unlessAbsent(folder, err); err != nil {
			return "", err
		}
	}
	return "", nil
}

// suspect returns what a folder may be, by the signs that the path to a file in it and that file show.
func (p *surroundings) suspect(ctx context.Context, folder, location string, s source) (owner string, _ error) {
	rest, _ := store.Within(folder, location)
	_, name := store.Split(location)
	switch {
	case hudiFile().MatchString(name):
		return hudiTable, nil
	case paimonFile().MatchString(rest):
		return paimonTable, nil
	case sparkFile().MatchString(rest):
		return p.unlessSucceeded(ctx, location)
	case !strings.HasPrefix(rest, "data/"):
		return "", nil
	case p.hiddenMetadata[folder] || icebergFile().MatchString(name):
		return icebergTable, nil
	}
	object, err := p.Dialer.OpenFile(ctx, s.target)
	if err != nil {
		return "", err
	}
	defer func() { _ = object.Close() }()
	file, err := parquetrows.Open(object, object.Info().Size, parquetrows.Options{})
	if err == nil && slices.ContainsFunc(file.Type().Children, func(t *column.Type) bool { return t.ID >= 0 }) {
		return icebergTable, nil
	}
	return "", nil // reading it says what else is wrong
}

// unlessSucceeded knows a plain job's output by _SUCCESS, which neither Delta nor a stream writes.
func (p *surroundings) unlessSucceeded(ctx context.Context, location string) (owner string, _ error) {
	folders := foldersAbove(location)
	top := max(slices.IndexFunc(folders, func(folder string) bool { return !strings.Contains(path.Base(folder), "=") }), 0)
	if _, isKnown := p.succeeded[folders[top]]; !isKnown {
		_, found, err := p.stat(ctx, folders[top], "_SUCCESS")
		if err != nil {
			return "", err
		}
		p.succeeded[folders[top]] = found
	}
	if p.succeeded[folders[top]] {
		return "", nil
	}
	return deltaTable + " or a Spark stream's output", nil
}

func (p *surroundings) checkDenied(ctx context.Context, folder, location string, s source) error {
	if !p.denied[folder] {
		return nil
	}
	owner, err := p.suspect(ctx, folder, location, s)
	if err != nil || owner == "" {
		return err
	}
	return fmt.Errorf("%s lies in %s, which icefs may not look into, and which by its layout may be %s with rows that were deleted: "+
		"get leave to read that folder, or copy the file elsewhere if all its rows count", s.name, folder, owner)
}
