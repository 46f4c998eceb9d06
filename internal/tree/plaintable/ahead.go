package plaintable

import (
	"context"
	"sync"

	"icefs/internal/base/task"
	"icefs/internal/write/rewrite"
)

// Bounds on the manifests that are made ahead of an engine.
const (
	maxAhead      = 64
	maxAheadBytes = 32 << 20
)

// ahead follows an engine through the unmade manifests of the last list that was made. Engines read them
// in the list's order, so the more of those before one it has asked for, the more of those after it it will want.
type ahead struct {
	mu        sync.Mutex
	manifests []unmade
	position  map[string]int
}

type unmade struct {
	rewrite.ViewFile
	name         string
	length       int64
	asked, begun bool
}

func (a *ahead) follow(manifests []unmade) {
	position := make(map[string]int, len(manifests))
	for i, manifest := range manifests {
		position[manifest.name] = i
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.manifests, a.position = manifests, position
}

// ask notes that an engine wants a file, and returns the manifests to begin now.
func (a *ahead) ask(name string) (next []rewrite.ViewFile) {
	a.mu.Lock()
	defer a.mu.Unlock()
	at, listed := a.position[name]
	if !listed || a.manifests[at].asked {
		return nil
	}
	a.manifests[at].asked, a.manifests[at].begun = true, true
	before := 0
	for _, manifest := range a.manifests[max(at-maxAhead/2, 0):at] {
		if manifest.asked {
			before++
		}
	}
	var bytes int64
	last := min(at+min(3*(before-1), maxAhead), len(a.manifests)-1)
	for i := at + 1; i <= last && bytes < maxAheadBytes; i++ {
		manifest := &a.manifests[i]
		if !manifest.begun {
			next = append(next, manifest.ViewFile)
		}
		manifest.begun, bytes = true, bytes+manifest.length
	}
	return next
}

// prepareQuery fetches what any first query of a remote table needs, while the engine parses what it has.
func (t *Table) prepareQuery() {
	if !t.source.Files().Folder().Capabilities().Slow {
		return
	}
	t.prepared.Do(func() {
		inBackground(t.takeSample)
		if t.lake == nil { // the stat of a data file needs the listing of key records
			inBackground(func(ctx context.Context) { _ = t.source.Keys().Records().Refresh(ctx) })
		}
	})
}

func (t *Table) takeSample(ctx context.Context) {
	if manifests := t.currentManifests(ctx); len(manifests) > 0 {
		if _, files, _, _ := t.source.Files().Index().Entries(ctx, manifests[0].Path); len(files) > 0 {
			t.mustAskSizes(ctx, files)
		}
	}
}

// inBackground leaves any failure for whoever needs the result.
func inBackground(work func(context.Context)) {
	go func() {
		_ = task.Guard(func() error {
			work(context.Background())
			return nil
		})
	}()
}
