package plaintable

import (
	"context"
	"fmt"
	"slices"
	"time"

	"icefs/internal/write/rewrite"
	"icefs/metaindex"
)

// A data file's plain size is worked out from its entry. That is wrong for a few writers: those that put
// Parquet inside AGS1, or record another size. A remote table has too many files to ask for each, so one file
// stands for all whose entries look alike. It comes from the current snapshot, so that every host takes the same one.

// A style is what an entry shows of how its file was written.
type style struct {
	format            metaindex.Format
	hasKey, hasLength bool
	prefixLength      int
}

// sampleTimeout keeps an outage in one partition from holding up queries of the others.
const sampleTimeout = 3 * time.Second

func (t *Table) styleOf(ctx context.Context, file metaindex.File) style {
	s := style{format: file.Format, hasKey: file.HasKey()}
	if spec, err := t.source.Keys().Spec(ctx, file); err == nil && spec.Key != nil {
		s.hasLength, s.prefixLength = spec.Key.FileLength > 0, len(spec.Key.AADPrefix)
	}
	return s
}

// mustAskSizes reports whether the data files of a manifest may have other sizes than their entries imply.
func (t *Table) mustAskSizes(ctx context.Context, files []metaindex.File) bool {
	first := slices.IndexFunc(files, isData)
	if first < 0 || !t.source.Files().Folder().Capabilities().Slow {
		return true
	}
	s := t.styleOf(ctx, files[first])
	mustAsk, _, _ := t.sampling.Do(fmt.Sprint(s), func() (any, error) {
		if differs, found := t.samples.Load(s); found {
			return differs, nil
		}
		differs, answered := t.sampleDiffers(s, files[first])
		if answered {
			t.samples.Store(s, differs)
		}
		return differs || !answered, nil
	})
	return mustAsk.(bool)
}

// sampleDiffers tries the first file of each manifest until one answers, or a few have failed, and then the fallback.
func (t *Table) sampleDiffers(s style, fallback metaindex.File) (differs, answered bool) {
	const maxFailures = 3
	ctx, failures := context.Background(), 0
	ask := func(file metaindex.File) (differs, answered bool) {
		ctx, cancel := context.WithTimeout(ctx, sampleTimeout)
		defer cancel()
		inferred, _ := rewrite.Unread(ctx, t.source, file)
		size, err := t.source.Files().PlainSize(ctx, file)
		return err == nil && size != inferred.Size, err == nil
	}
	for _, manifest := range t.currentManifests(ctx) {
		_, files, _, _ := t.source.Files().Index().Entries(ctx, manifest.Path)
		if i := slices.IndexFunc(files, isData); i >= 0 && t.styleOf(ctx, files[i]) == s {
			if differs, answered := ask(files[i]); answered {
				return differs, true
			} else if failures++; failures == maxFailures {
				break
			}
		}
	}
	return ask(fallback)
}

func (t *Table) currentManifests(ctx context.Context) (manifests []metaindex.File) {
	if current, err := t.source.History().Selected(); err == nil {
		_, manifests, _ = t.source.Manifests(ctx, current.Snapshot) // whoever reads a damaged one hears of it
	}
	return manifests
}
