package tree

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/cache"
	"icefs/internal/base/fault"
	"icefs/internal/base/metrics"
	"icefs/internal/format/manifest"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/internal/testkit/storetest"
	"icefs/internal/testkit/testlake"
	"icefs/kms"
)

const lakeURI = "file:///mnt/" + LakeDir

// A growing table is a copy of one of Java's, in a folder, whose commits can be played one at a time.
type growing struct {
	*testlake.Table
	t         *testing.T
	documents [][]byte
	version   int
}

func growingTable(t *testing.T, name string, version int) *growing {
	g := &growing{Table: testlake.Copy(t, name), t: t}
	for _, location := range g.Expected.MetadataFiles {
		g.documents = append(g.documents, testlake.ReadFile(t, g.Stored(location)))
		require.NoError(t, os.Remove(g.Stored(location)))
	}
	g.growTo(min(version, len(g.documents)))
	return g
}

func (g *growing) growTo(version int) {
	for ; g.version < version; g.version++ {
		g.Metadata = filepath.Join(g.Folder, fmt.Sprintf("metadata/v%d.metadata.json", g.version+1))
		require.NoError(g.t, os.WriteFile(g.Metadata, g.documents[g.version], 0o600))
	}
}

// A host is a tree of the table, and notes what that asks of the store.
type host struct {
	*Tree
	t *testing.T

	mu       sync.Mutex
	requests []string
}

type watchedStore struct {
	store.Store
	host *host
}

func (s watchedStore) note(request string) {
	s.host.mu.Lock()
	defer s.host.mu.Unlock()
	s.host.requests = append(s.host.requests, request)
}

func (s watchedStore) Open(ctx context.Context, name string) (store.Object, error) {
	s.note("open " + name)
	return s.Store.Open(ctx, name)
}

func (s watchedStore) List(ctx context.Context, name string) ([]store.Info, error) {
	s.note("list " + name)
	return s.Store.List(ctx, name)
}

// asked returns the requests since the last call that contain a text.
func (h *host) asked(text string) (found []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, request := range h.requests {
		if strings.Contains(request, text) {
			found = append(found, request)
		}
	}
	h.requests = nil
	return found
}

func mountAt(t *testing.T, tb *testlake.Table, options table.Options) *Tree {
	t.Helper()
	keys, err := kms.OpenKeyFile(tb.KeyFile)
	require.NoError(t, err)
	options.KMS, options.OwnKeys = keys, true
	opened, err := table.Open(t.Context(), options)
	require.NoError(t, err)
	tree := New(opened, Options{Cache: cache.New(16 << 20), Metrics: metrics.New(), Location: "/mnt"})
	t.Cleanup(func() { _ = tree.Close() })
	return tree
}

func mountOf(t *testing.T, tb *testlake.Table) *host {
	t.Helper()
	mappings := []store.Mapping{store.NewMapping(testlake.Bucket, tb.Lake+"/")}
	return &host{t: t, Tree: mountAt(t, tb, table.Options{Name: tb.Folder, Mappings: mappings, Accept: []fault.DoubtKind{fault.PlaintextSnapshot}})}
}

func (g *growing) writable() *host {
	h := mountOf(g.t, g.Table)
	require.NoError(g.t, h.EnableWriting(g.t.Context()))
	return h
}

func (g *growing) watched() *host {
	h := &host{t: g.t}
	name, dialer := storetest.Wrapping(g.t, g.Folder, func(s store.Store) store.Store { return watchedStore{s, h} })
	h.Tree = mountAt(g.t, g.Table, table.Options{Name: name, Dialer: dialer})
	return h
}

func pathOf(location string) string { return strings.TrimPrefix(location, "file:///mnt/") }

func (h *host) load() (Load, *tablemeta.Metadata) {
	h.t.Helper()
	load, err := h.Load(h.t.Context())
	require.NoError(h.t, err)
	meta, err := tablemeta.Parse(load.Metadata)
	require.NoError(h.t, err)
	return load, meta
}

// read checks that a file has the size that stat gives.
func (h *host) read(location string) []byte {
	h.t.Helper()
	require.True(h.t, strings.HasPrefix(location, lakeURI+"/"), location)
	data, err := readWhole(h.t, h.Tree, pathOf(location))
	require.NoError(h.t, err, location)
	node, err := h.Stat(h.t.Context(), pathOf(location))
	require.NoError(h.t, err, location)
	require.EqualValues(h.t, len(data), node.Size, location)
	return data
}

// scan reads snapshots as an engine does, and returns all their files by location. visit, if set, sees each live entry.
func (h *host) scan(snapshots []tablemeta.Snapshot, visit func(listed *manifest.File, e *manifest.Entry, data []byte)) map[string][]byte {
	h.t.Helper()
	files := map[string][]byte{}
	read := func(location []byte, size int64, key []byte) []byte {
		data := h.read(string(location))
		files[string(location)] = data
		require.EqualValues(h.t, len(data), size, "%s", location)
		require.Empty(h.t, key)
		return data
	}
	for _, s := range snapshots {
		if s.ManifestList == "" {
			continue
		}
		files[s.ManifestList] = h.read(s.ManifestList)
		require.NoError(h.t, manifest.EachInList(bytes.NewReader(files[s.ManifestList]), nil, func(m *manifest.File) error {
			return manifest.Each(bytes.NewReader(read(m.Location, m.Length, m.KeyMetadata)), nil, func(e *manifest.Entry) error {
				require.Empty(h.t, e.KeyMetadata)
				if e.Status == manifest.Deleted {
					return nil
				}
				if data := read(e.Location, e.Size, nil); visit != nil {
					visit(m, e, data)
				}
				return nil
			})
		}))
	}
	return files
}

func currentOf(meta *tablemeta.Metadata) []tablemeta.Snapshot {
	for _, s := range meta.Snapshots {
		if s.ID == meta.CurrentSnapshotID {
			return []tablemeta.Snapshot{s}
		}
	}
	return nil
}
