package load

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"icefs/internal/store"
	"icefs/internal/table/tablemeta"
)

// surroundings judges files by the folders above them. A file of another table, or of a job
// that has not committed, may hold rows that were deleted, replaced or written twice.
type surroundings struct {
	*appender
	// listed has the sorted names in the folders that were read, and owners what each folder was found to be.
	listed map[string][]string
	owners map[string]string
	// removed has, by folder, the names that Databricks has replaced there.
	removed map[string][]string
	// unfinished says whether a folder has a job's staging folder.
	unfinished map[string]bool
	// denied has the folders that icefs may not wholly look into, and hiddenMetadata those of them that have a folder "metadata".
	denied, hiddenMetadata map[string]bool
	// succeeded says whether a folder has _SUCCESS.
	succeeded map[string]bool
}

func newSurroundings(a *appender) *surroundings {
	return &surroundings{
		appender: a, listed: map[string][]string{}, owners: map[string]string{}, removed: map[string][]string{}, unfinished: map[string]bool{},
		denied: map[string]bool{}, hiddenMetadata: map[string]bool{}, succeeded: map[string]bool{},
	}
}

const (
	icebergTable = "an Iceberg table"
	acidTable    = "a Hive ACID table"
	deltaTable   = "a Delta table"
	hudiTable    = "a Hudi table"
	paimonTable  = "a Paimon table"
	sparkStream  = "the output of a Spark stream (it has _spark_metadata)"

	rewriteRows = "whose files may hold rows that were deleted, replaced or never committed: " +
		"have an engine read it, write the rows as plain Parquet elsewhere, and append that"
)

// markers are what shows that a folder's files are not simply its rows.
var markers = []struct{ name, owner string }{
	{"_delta_log", deltaTable},
	{".hoodie", hudiTable},
	{"schema/schema-0", paimonTable},
	{"_spark_metadata", sparkStream},
}

var (
	acidFolder   = regexp.MustCompile(`^(base_\d{7}|(delete_)?delta_\d{7}_\d{7}(_\d{4})?)(_v\d+)?$`)
	duckLakeFile = regexp.MustCompile(`^ducklake-[0-9a-f-]{36}\.parquet$`)
)

// check looks both where the user sees a file and where symlinks lead.
func (p *surroundings) check(ctx context.Context, s source) error {
	if _, name := store.Split(s.target); duckLakeFile.MatchString(name) {
		return fmt.Errorf("%s belongs to a DuckLake table, %s", s.name, rewriteRows)
	}
	for _, location := range slices.Compact([]string{s.target, s.location}) {
		for _, folder := range foldersAbove(location) {
			if _, name := store.Split(folder); isStaging(name) {
				return fmt.Errorf("%s lies in %s, which holds output that no job has committed: append the job's output once it has finished", s.name, folder)
			}
			owner, err := p.ownerOf(ctx, folder)
			if err != nil {
				return fmt.Errorf("cannot tell whether %s belongs to another table: %w", s.name, err)
			}
			if owner != "" && (owner != icebergTable || !isWrittenThroughMount(s.target)) {
				return fmt.Errorf("%s lies in %s, which is %s, %s", s.name, folder, owner, rewriteRows)
			}
			if err := p.checkDenied(ctx, folder, location, s); err != nil {
				return err
			}
		}
	}
	if err := p.checkCommitted(ctx, s); err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}

// foldersAbove begins with the nearest, and ends with the disk's root or the bucket.
func foldersAbove(location string) (folders []string) {
	for location != "/" {
		location, _ = store.Split(location)
		if location == "" || strings.TrimRight(location, "/") == store.Scheme(location+"/")+":" {
			break
		}
		folders = append(folders, location)
	}
	return folders
}

// ownerOf returns "" for an ordinary folder.
func (p *surroundings) ownerOf(ctx context.Context, folder string) (owner string, err error) {
	owner, isKnown := p.owners[folder]
	if !isKnown {
		owner, err = p.findOwner(ctx, folder)
		if owner == "" && err == nil && p.denied[folder] {
			owner, err = p.probe(ctx, folder)
		}
		p.owners[folder] = owner
	}
	return owner, err
}

func (p *surroundings) findOwner(ctx context.Context, folder string) (string, error) {
	if _, name := store.Split(folder); acidFolder.MatchString(name) || slices.ContainsFunc(p.listed[folder], acidFolder.MatchString) {
		return acidTable, nil
	}
	for _, marker := range markers {
		if _, found, err := p.stat(ctx, folder, marker.name); found || err != nil {
			return marker.owner, err
		}
	}
	if info, _, err := p.stat(ctx, folder, "metadata"); !info.IsDir || err != nil {
		return "", err
	}
	names, err := p.namesIn(ctx, store.Join(folder, "metadata"))
	if len(names) == 0 && p.denied[store.Join(folder, "metadata")] {
		p.denied[folder], p.hiddenMetadata[folder] = true, true
	}
	if slices.ContainsFunc(names, tablemeta.IsMetadataName) {
		return icebergTable, nil
	}
	return "", err
}

// isWrittenThroughMount recognises a loose file in a mount, which is no part of the table beside it.
func isWrittenThroughMount(location string) bool {
	attribute := func(name string) string {
		value := make([]byte, 64)
		size, err := unix.Getxattr(location, "user.icefs."+name, value)
		if err != nil {
			return ""
		}
		return string(value[:size])
	}
	return store.Scheme(location) == "file" && attribute("kind") == "other" && attribute("envelope") == "ags1"
}

// stat asks for one name, since a folder above the inputs may be far too large to list.
func (p *surroundings) stat(ctx context.Context, folder, name string) (info store.Info, found bool, err error) {
	first, _, _ := strings.Cut(name, "/")
	if names, isListed := p.listed[folder]; isListed {
		if _, found := slices.BinarySearch(names, first); !found {
			return info, false, nil
		}
	}
	if store.Scheme(folder) == "file" { // a Store would need leave to read the folder, and not follow links out of it
		local, err := os.Stat(store.Join(folder, name))
		if err != nil {
			return info, false, p.unlessAbsent(folder, err)
		}
		return store.Info{IsDir: local.IsDir(), ModTime: local.ModTime()}, true, nil
	}
	opened, err := p.Dialer.Open(ctx, folder)
	if err != nil {
		return info, false, err
	}
	info, err = opened.Stat(ctx, name)
	if err != nil {
		return store.Info{}, false, p.unlessAbsent(folder, err)
	}
	return info, true, nil
}

func (p *surroundings) namesIn(ctx context.Context, folder string) ([]string, error) {
	if names, isListed := p.listed[folder]; isListed {
		return names, nil
	}
	names, _, err := p.list(ctx, source{name: folder, target: folder})
	if err != nil {
		return nil, p.unlessAbsent(folder, err)
	}
	p.listed[folder] = names
	return names, nil
}

// unlessAbsent lets a refusal pass too, and notes it for checkDenied.
func (p *surroundings) unlessAbsent(folder string, err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	} else if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	p.denied[folder] = true
	return nil
}
