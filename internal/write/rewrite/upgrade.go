package rewrite

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"

	"icefs/internal/format/avrofile"
	"icefs/internal/format/manifest"
	"icefs/internal/table"
	"icefs/internal/table/entries"
	"icefs/metaindex"
)

// An Upgrade makes the files of an encrypted copy, which has format version 3.
// Old manifests and lists only gain what they lack: a place for keys, sequence
// numbers, and the counts from which the next commit assigns row ids.
type Upgrade struct {
	table     *table.Table
	target    Target
	summaries sync.Map // a manifest's path to its manifest.File
}

// NewUpgrade returns the Upgrade of a table of version 1 to 3.
func NewUpgrade(t *table.Table, target Target) *Upgrade { return &Upgrade{table: t, target: target} }

// File is like the function File.
func (u *Upgrade) File(ctx context.Context, dst io.Writer, file metaindex.File) (Stored, error) {
	return rewriter{table: u.table, target: u.target, upgrade: u}.file(ctx, dst, file)
}

// upgradeList gives a list the form of version 2, if it has an older one. DuckDB
// needs its sequence numbers, and iceberg-go then refuses optional counts.
func (s *splicer) upgradeList(ctx context.Context, dst io.Writer, src io.Reader) error {
	header, manifests, err := manifest.ReadList(src)
	if err != nil {
		return err
	}
	for i := range manifests {
		m := &manifests[i]
		if !m.IsComplete() {
			summary, err := s.upgrade.summarize(ctx, s.table.Files().Path(string(m.Location)))
			if err != nil {
				return err
			}
			m.Files, m.Rows = summary.Files, summary.Rows
			if m.AddedBy == manifest.Absent {
				m.AddedBy = summary.AddedBy
			}
		}
		var location string
		if location, m.Length, m.KeyMetadata, err = s.moveManifest(m.Location); err != nil {
			return err
		}
		m.Location = []byte(location)
	}
	isVersion1 := func(p avrofile.Property) bool { return p.Key == "format-version" && string(p.Value) == "1" }
	return manifest.WriteList(dst, slices.DeleteFunc(header, isVersion1), manifests)
}

func (u *Upgrade) summarize(ctx context.Context, path string) (summary manifest.File, err error) {
	if known, found := u.summaries.Load(path); found {
		return known.(manifest.File), nil
	}
	file, err := u.table.Files().Lookup(ctx, path)
	if err != nil {
		return summary, err
	}
	summary, err = entries.Summarize(ctx, u.table.Files(), file)
	if err == nil {
		u.summaries.Store(path, summary)
	}
	return summary, Blame(file, err)
}

// ListOf returns a snapshot's manifest list: its own, or else the one that List makes for it.
func (u *Upgrade) ListOf(s table.Snapshot) metaindex.File {
	path := fmt.Sprintf("metadata/snap-%d-upgraded.avro", s.ID)
	if s.ManifestList != "" {
		path = u.table.Files().Path(s.ManifestList)
	}
	return metaindex.File{Path: path, Kind: metaindex.ManifestList}
}

// List writes the plaintext of a manifest list for a version 1 snapshot that
// names its manifests itself, and so has no place for their keys.
func (u *Upgrade) List(ctx context.Context, dst io.Writer, s table.Snapshot) error {
	_, files, err := u.table.Manifests(ctx, s)
	if err != nil {
		return err
	}
	copies, err := u.target.Live(ctx, files)
	if err != nil {
		return err
	}
	manifests := make([]manifest.File, len(files))
	for i, file := range files {
		m := &manifests[i]
		if *m, err = u.summarize(ctx, file.Path); err != nil {
			return err
		}
		m.Location, m.Length, m.KeyMetadata = []byte(u.target.Location(file)), copies[file.Path].Size, copies[file.Path].KeyMetadata
	}
	return manifest.WriteList(dst, manifest.Header("snapshot-id", s.ID), manifests)
}
