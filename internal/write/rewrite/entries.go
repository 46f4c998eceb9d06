package rewrite

import (
	"cmp"
	"context"
	"io"

	"github.com/apache/iceberg-go"

	"icefs/internal/base/fault"
	"icefs/internal/format/avrofile"
	"icefs/metaindex"
)

// The field ids under which a position delete file's entry bounds its file_path column. DuckDB uses that of _file.
const filePathID, fileColumnID = 2147483546, 2147483646

// A splicer rewrites the entries of one manifest or list.
type splicer struct {
	rewriter
	files map[string]metaindex.File
	// live and removed describe the copies of the files, by path.
	live, removed map[string]Stored
	// noDeletesNameData is set once that is known.
	noDeletesNameData bool
}

func (r rewriter) entries(ctx context.Context, dst io.Writer, file metaindex.File) error {
	file, live, deleted, err := r.table.Index.Entries(ctx, file.Path)
	if err == nil && file.Err != nil {
		if err = r.table.Index.Retry(ctx); err == nil {
			file, live, deleted, err = r.table.Index.Entries(ctx, file.Path)
		}
	}
	if err = cmp.Or(err, file.Err); err != nil {
		return err
	}
	s := &splicer{rewriter: r, files: map[string]metaindex.File{}}
	for _, files := range [][]metaindex.File{live, deleted} {
		for i, child := range files {
			if !child.HasKey() { // another manifest may yet give one, and the result must not depend on timing
				if files[i], err = r.table.Lookup(ctx, child.Path); err != nil {
					return err
				}
			}
			s.files[child.Path] = files[i]
		}
	}
	// A target may make the children first, and would wait forever for one that leads back here.
	for _, child := range live {
		if child.Kind == metaindex.ManifestList || (child.Kind == metaindex.Manifest) != (file.Kind == metaindex.ManifestList) {
			return otherKind(child)
		}
	}
	if s.live, err = r.target.Live(ctx, live); err != nil {
		return err
	}
	if s.removed, err = r.target.Removed(ctx, deleted); err != nil {
		return err
	}
	edit := func(entry *avrofile.Fields) error { return s.manifestEntry(ctx, entry) }
	if file.Kind == metaindex.ManifestList {
		edit = s.listEntry
	}
	return r.spliceAvro(ctx, dst, file, func(each func(func(*avrofile.Fields) (bool, error)) error) error {
		return each(func(record *avrofile.Fields) (bool, error) { return true, edit(record) })
	})
}

// spliceAvro copies a container's header, and then lets passes go over its
// records as often as it needs to. Each pass writes the records that it keeps.
func (r rewriter) spliceAvro(ctx context.Context, dst io.Writer, file metaindex.File, passes func(each func(keep func(*avrofile.Fields) (bool, error)) error) error) error {
	var writer *avrofile.Writer
	var encoded []byte
	err := passes(func(keep func(*avrofile.Fields) (bool, error)) error {
		container, err := r.table.OpenAvro(ctx, file)
		if err != nil {
			return err
		}
		defer func() { _ = container.Close() }()
		reader, err := avrofile.NewReader(container)
		if err != nil {
			return err
		}
		if err := addFieldIDs(file, reader); err != nil {
			return err
		}
		records := reader.Each
		if r.upgrade != nil {
			records, err = r.upgrade.widen(ctx, file, reader)
		}
		if err == nil && writer == nil {
			writer, err = avrofile.NewWriter(dst, header(file, reader), avrofile.Deflate)
		}
		if err != nil {
			return err
		}
		return records(func(d *avrofile.Decoder) error {
			record := d.Fields(reader.Schema)
			if kept, err := keep(record); err != nil || !kept || d.Err() != nil {
				return err
			}
			encoded = record.Append(encoded[:0])
			return writer.Append(encoded)
		})
	})
	if err != nil {
		return err
	}
	return writer.Flush()
}

func otherKind(file metaindex.File) error {
	return fault.New(fault.Corrupt, "it names %s, which is also named as a different kind of file (%s)", file.Path, file.Kind)
}

// find returns what an entry names.
func (s *splicer) find(location []byte, deleted bool) (metaindex.File, Stored, error) {
	file, found := s.files[s.table.Path(string(location))]
	stored, live := s.live[file.Path]
	switch {
	case !found || !deleted && !live:
		return file, stored, fault.New(fault.Unreadable, "it changed while it was being read: open the table again")
	case deleted:
		return file, s.removed[file.Path], nil
	}
	return file, stored, nil
}

func (s *splicer) listEntry(entry *avrofile.Fields) error {
	manifest, stored, err := s.find(entry.Bytes("manifest_path"), false)
	entry.SetBytes("manifest_path", []byte(s.target.Location(manifest)))
	entry.SetLong("manifest_length", stored.Size)
	setKey(entry, stored)
	return err
}

func setKey(entry *avrofile.Fields, stored Stored) {
	if stored.KeyMetadata == nil {
		entry.SetNull("key_metadata")
	} else {
		entry.SetBytes("key_metadata", stored.KeyMetadata)
	}
}

func (s *splicer) manifestEntry(ctx context.Context, entry *avrofile.Fields) (err error) {
	deleted := entry.Long("status") == int64(iceberg.EntryStatusDELETED)
	entry.Edit("data_file", func(fields *avrofile.Fields) { err = s.dataFile(ctx, fields, deleted) })
	return err
}

func (s *splicer) dataFile(ctx context.Context, entry *avrofile.Fields, deleted bool) error {
	byPosition := entry.Long("content") == int64(iceberg.EntryContentPosDeletes)
	file, stored, err := s.find(entry.Bytes("file_path"), deleted)
	if err != nil {
		return err
	}
	if !deleted && Changes(file) != byPosition { // deletes that the index took for data would keep their old locations
		return otherKind(file)
	}
	if !deleted && file.Kind == metaindex.Data {
		if err := s.checkSpelling(ctx, file, string(entry.Bytes("file_path"))); err != nil {
			return err
		}
	}
	entry.SetBytes("file_path", []byte(s.target.Location(file)))
	entry.SetLong("file_size_in_bytes", stored.Size)
	setKey(entry, stored)
	if referenced := entry.Bytes("referenced_data_file"); len(referenced) > 0 {
		relocated, err := s.dataLocation(ctx, string(referenced))
		if err != nil {
			return err
		}
		entry.SetBytes("referenced_data_file", []byte(relocated))
	}
	if len(stored.SplitOffsets) > 0 && entry.Has("split_offsets") {
		entry.SetLongs("split_offsets", stored.SplitOffsets)
	} else if stored.Moved {
		entry.SetNull("split_offsets")
	}
	if byPosition {
		return s.setPathBounds(ctx, entry, stored)
	}
	return nil
}

func (s *splicer) setPathBounds(ctx context.Context, entry *avrofile.Fields, stored Stored) (err error) {
	// Equal bounds name the one data file that the deletes apply to, so their own spelling counts.
	if only := pathBound(entry, "lower_bounds"); only != "" && only == pathBound(entry, "upper_bounds") &&
		s.target.Location(metaindex.File{Path: s.table.Path(only), Kind: metaindex.Data}) == stored.FirstPath && stored.FirstPath == stored.LastPath {
		stored.FirstPath, err = s.dataLocation(ctx, only)
		stored.LastPath = stored.FirstPath
	}
	setPathBound(entry, "lower_bounds", stored.FirstPath)
	setPathBound(entry, "upper_bounds", stored.LastPath)
	return err
}

func boundsPath(bound *avrofile.Fields) bool {
	id := bound.Long("key")
	return id == filePathID || id == fileColumnID
}

func pathBound(entry *avrofile.Fields, bounds string) (path string) {
	entry.Filter(bounds, func(bound *avrofile.Fields) bool {
		if boundsPath(bound) {
			path = string(bound.Bytes("value"))
		}
		return true
	})
	return path
}

// setPathBound replaces a bound on file_path, by which engines skip a delete
// file. It drops one whose new value is not known.
func setPathBound(entry *avrofile.Fields, bounds, path string) {
	entry.Filter(bounds, func(bound *avrofile.Fields) bool {
		if !boundsPath(bound) {
			return true
		}
		bound.SetBytes("value", []byte(path))
		return path != ""
	})
}
