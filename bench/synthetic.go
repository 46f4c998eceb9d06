package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"icefs/ags1"
	"icefs/internal/format/avrofile"
	"icefs/keymeta"
	"icefs/kms"
)

// A synthetic is an encrypted table in shapes that Java would take hours to
// commit. Its manifests have only the fields that lead to files.
type synthetic struct {
	folder, keyFile string

	ring      *keymeta.Ring
	keys      []keymeta.Entry // the KEK first
	snapshots []map[string]any
	entries   [][]byte // of the next snapshot
}

const (
	masterKeyID = "bench"
	listSchema  = `{"type":"record","name":"manifest_file","fields":[{"name":"manifest_path","type":"string"},
		{"name":"manifest_length","type":"long"},{"name":"key_metadata","type":"bytes"}]}`
	manifestSchema = `{"type":"record","name":"manifest_entry","fields":[{"name":"status","type":"int"},
		{"name":"data_file","type":{"type":"record","name":"r2","fields":[{"name":"file_format","type":"string"},
		{"name":"file_path","type":"string"},{"name":"file_size_in_bytes","type":"long"},{"name":"key_metadata","type":"bytes"}]}}]}`
)

// synthesize writes the table that fill describes, in a new folder that the caller removes.
func (e *env) synthesize(ctx context.Context, fill func(*synthetic) error) (*synthetic, error) {
	folder, err := os.MkdirTemp(e.scratch, "table-")
	if err != nil {
		return nil, err
	}
	s := &synthetic{folder: folder, keyFile: folder + ".keys.json"}
	if err := kms.AddKey(s.keyFile, masterKeyID); err != nil {
		return nil, err
	}
	client, err := kms.OpenKeyFile(s.keyFile)
	if err != nil {
		return nil, err
	}
	s.ring = keymeta.NewRing(nil, client)
	kek, _, err := s.ring.KEK(ctx, masterKeyID, 16, time.Now())
	if s.keys = append(s.keys, kek); err != nil {
		return nil, err
	}
	if err := fill(s); err != nil {
		return nil, err
	}
	if len(s.entries) > 0 {
		if err := s.commit(ctx); err != nil {
			return nil, err
		}
	}
	metadata, err := json.Marshal(map[string]any{
		"format-version": 3, "table-uuid": "00000000-0000-4000-8000-000000000000", "location": folder,
		"last-updated-ms": time.Now().UnixMilli(), "properties": map[string]string{"encryption.key-id": masterKeyID},
		"current-snapshot-id": len(s.snapshots), "snapshots": s.snapshots, "encryption-keys": s.keys,
	})
	if err != nil {
		return nil, err
	}
	return s, os.WriteFile(filepath.Join(folder, "metadata/v1.metadata.json"), metadata, 0o600)
}

func (s *synthetic) remove() { _ = os.RemoveAll(s.folder) }

// store writes a file that fill encrypts under a fresh key.
func (s *synthetic) store(name string, fill func(io.Writer, keymeta.Metadata) error) (key keymeta.Metadata, err error) {
	path := filepath.Join(s.folder, name)
	if key, err = keymeta.Generate(16); err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return key, err
	}
	file, err := os.Create(path)
	if err != nil {
		return key, err
	}
	out := bufio.NewWriter(file)
	if err = errors.Join(fill(out, key), out.Flush()); err == nil {
		key.FileLength, err = file.Seek(0, io.SeekCurrent)
	}
	return key, errors.Join(err, file.Close())
}

func asAGS1(fill func(io.Writer) error) func(io.Writer, keymeta.Metadata) error {
	return func(dst io.Writer, key keymeta.Metadata) error {
		w, err := ags1.NewWriter(dst, key.Key, key.AADPrefix)
		if err != nil {
			return err
		}
		return errors.Join(fill(w), w.Close())
	}
}

func asAvro(schema string, records ...[]byte) func(io.Writer, keymeta.Metadata) error {
	return asAGS1(func(dst io.Writer) error {
		w, err := avrofile.NewWriter(dst, []avrofile.Property{{Key: "avro.schema", Value: []byte(schema)}}, avrofile.Deflate)
		for i := 0; i < len(records) && err == nil; i++ {
			err = w.Append(records[i])
		}
		if err != nil {
			return err
		}
		return w.Flush()
	})
}

func (s *synthetic) reference(record []byte, name string, key keymeta.Metadata) []byte {
	record = avrofile.AppendBytes(record, filepath.Join(s.folder, name))
	return avrofile.AppendBytes(avrofile.AppendLong(record, key.FileLength), key.Marshal())
}

// add puts a data file into the next snapshot.
func (s *synthetic) add(name, format string, fill func(io.Writer, keymeta.Metadata) error) error {
	const added = 1
	key, err := s.store(name, fill)
	s.entries = append(s.entries, s.reference(avrofile.AppendBytes(avrofile.AppendLong(nil, added), format), name, key))
	return err
}

func (s *synthetic) addBytes(name string, data []byte) error {
	return s.add(name, "AVRO", asAGS1(func(dst io.Writer) error {
		_, err := dst.Write(data)
		return err
	}))
}

// commit makes a snapshot of only the files added since the last.
func (s *synthetic) commit(ctx context.Context) error {
	id := len(s.snapshots) + 1
	manifest, list := fmt.Sprintf("metadata/%d-m0.avro", id), fmt.Sprintf("metadata/snap-%d.avro", id)
	key, err := s.store(manifest, asAvro(manifestSchema, s.entries...))
	if err == nil {
		key, err = s.store(list, asAvro(listSchema, s.reference(nil, manifest, key)))
	}
	if err == nil {
		err = s.seal(ctx, key)
	}
	s.entries, s.snapshots = nil, append(s.snapshots, map[string]any{
		"snapshot-id": id, "sequence-number": id, "timestamp-ms": time.Now().UnixMilli(), "summary": map[string]string{"operation": "overwrite"},
		"manifest-list": filepath.Join(s.folder, list), "key-id": s.keys[len(s.keys)-1].KeyID,
	})
	return err
}

// overwrite commits so many snapshots, each of one empty file.
func (s *synthetic) overwrite(ctx context.Context, snapshots int) error {
	for i := range snapshots {
		if err := s.addBytes(fmt.Sprint("data/", i), nil); err != nil {
			return err
		}
		if err := s.commit(ctx); err != nil {
			return err
		}
	}
	return nil
}

// seal adds an entry to encryption-keys.
func (s *synthetic) seal(ctx context.Context, key keymeta.Metadata) error {
	entry, err := s.ring.Seal(ctx, s.keys[0], key)
	s.keys = append(s.keys, entry)
	return err
}
