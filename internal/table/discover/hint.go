package discover

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"icefs/internal/store"
	"icefs/internal/table/tablemeta"
)

const maxHintSize = 4096

// badHint says why version-hint.text leads nowhere, so that listing has to do.
type badHint string

func (b badHint) Error() string { return string(b) }

const (
	noHint      badHint = "there is no " + tablemeta.HintFile
	emptyHint   badHint = tablemeta.HintFile + " is empty"
	garbledHint badHint = tablemeta.HintFile + " is garbled"
	refusedHint badHint = tablemeta.HintFile + " cannot be read"
)

// A hinter follows the version hint. It needs no listing, because some buckets refuse to give one.
type hinter struct {
	s store.Store
	// listed, if there are any, save requests. Once they have the hinted file, they are trusted to have all.
	listed []listedFile
}

func (h hinter) follow(ctx context.Context) (Choice, error) {
	s := h.s
	hint, err := readHint(ctx, s)
	if err != nil {
		return Choice{}, err
	}
	candidates := []string{hint}
	if n, ok := tablemeta.ParseVersion(hint); ok {
		candidates = withSuffixes("v" + strconv.Itoa(n))
	} else if _, ok := tablemeta.StemOf(hint); !ok {
		candidates = withSuffixes(hint)
	}
	trusted := slices.ContainsFunc(candidates, h.lists)
	found, err := h.existing(ctx, candidates, trusted)
	if err != nil {
		return Choice{}, err
	}
	if len(found) == 0 {
		return Choice{}, badHint(fmt.Sprintf("%s says %.80q, and there is no such metadata file", tablemeta.HintFile, hint))
	}
	how := "named by " + tablemeta.HintFile
	version, catalogStyle, ok := tablemeta.VersionOf(path.Base(found[0]))
	// A writer updates the hint after its commit, or dies before it can.
	for hinted := version; ok && !catalogStyle; version++ {
		next, err := h.existing(ctx, withSuffixes("v"+strconv.Itoa(version+1)), trusted)
		if err != nil {
			return Choice{}, err
		}
		if len(next) == 0 {
			break
		}
		found = next
		how = fmt.Sprintf("the last version after %d, which a stale %s names", hinted, tablemeta.HintFile)
	}
	if len(found) > 1 {
		return Choice{}, tie(s, found)
	}
	return Choice{Name: found[0], Version: version, How: how}, nil
}

// readHint keeps only the last element of a path, so that no hint leads out of metadata/.
func readHint(ctx context.Context, s store.Store) (string, error) {
	name := path.Join(metadataDir, tablemeta.HintFile)
	var data []byte
	info, err := s.Stat(ctx, name)
	if err == nil && info.Size > 0 { // a folder, a pipe and a broken link have no size
		data, _, err = store.ReadFile(ctx, s, name, maxHintSize)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", noHint
	case errors.Is(err, fs.ErrPermission):
		return "", refusedHint
	case errors.Is(err, store.ErrTooLarge):
		return "", garbledHint
	case err != nil:
		return "", err
	}
	hint := strings.TrimSpace(strings.TrimPrefix(string(data), "\uFEFF"))
	if hint == "" {
		return "", emptyHint
	}
	hint = hint[strings.LastIndexAny(hint, `/\`)+1:]
	if hint == "" || len(hint) > 255 || !utf8.ValidString(hint) || strings.ContainsFunc(hint, unicode.IsControl) {
		return "", garbledHint
	}
	return hint, nil
}

func withSuffixes(stem string) []string {
	names := make([]string, len(tablemeta.Suffixes))
	for i, suffix := range tablemeta.Suffixes {
		names[i] = stem + suffix
	}
	return names
}

func (h hinter) lists(base string) bool {
	name := metadataDir + "/" + base
	return slices.ContainsFunc(h.listed, func(f listedFile) bool { return f.name == name })
}

// existing returns the names in s of those bases that are files in metadata/.
func (h hinter) existing(ctx context.Context, bases []string, trustListing bool) (names []string, err error) {
	for i, base := range bases {
		name := path.Join(metadataDir, base)
		if (trustListing || i >= len(tablemeta.JavaSuffixes) && len(h.listed) > 0) && !h.lists(base) {
			continue
		}
		info, err := h.s.Stat(ctx, name)
		if err != nil && !absent(err) {
			return nil, err
		}
		if err == nil && !info.IsDir {
			names = append(names, name)
		}
	}
	return names, ctx.Err()
}

// absent includes a refusal, which is what a bucket that cannot be listed answers for a missing object.
func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)
}
