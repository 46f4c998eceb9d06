package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"icefs/internal/format/avrofile"
	"icefs/internal/format/column"
	"icefs/internal/format/manifest"
	"icefs/internal/format/parquet"
	"icefs/internal/format/parquetrows"
)

const (
	upsertSchema      = `{"type":"struct","schema-id":0,"fields":[{"id":1,"name":"id","type":"long","required":true}]}`
	upsertEntrySchema = `{"type":"record","name":"manifest_entry","fields":[{"name":"status","type":"int"},
		{"name":"data_file","type":{"type":"record","name":"r2","fields":[{"name":"content","type":"int"},{"name":"file_path","type":"string"},
		{"name":"file_format","type":"string"},{"name":"record_count","type":"long"},{"name":"file_size_in_bytes","type":"long"},
		{"name":"partition","type":{"type":"record","name":"r102","fields":[]}},{"name":"equality_ids","type":{"type":"array","items":"int"}}]}}]}`
)

// writeUpserts writes a plain table as a stream does, and returns its metadata file. Each commit deletes an id and inserts it.
func (e *env) writeUpserts(commits int) (string, error) {
	type object = map[string]any
	folder := filepath.Join(e.scratch, fmt.Sprint("upserts-", commits))
	if err := errors.Join(os.MkdirAll(folder+"/data", 0o700), os.MkdirAll(folder+"/metadata", 0o700)); err != nil {
		return "", err
	}
	var manifests []manifest.File
	var snapshots []object
	for id := int64(1); id <= int64(commits); id++ {
		for _, content := range []manifest.Content{manifest.Data, manifest.EqualityDeletes} {
			m, err := writeUpsertHalf(folder, id, content)
			if err != nil {
				return "", err
			}
			manifests = append(manifests, m)
		}
		var list bytes.Buffer
		path := fmt.Sprintf("%s/metadata/snap-%d.avro", folder, id)
		if err := errors.Join(manifest.WriteList(&list, nil, manifests), os.WriteFile(path, list.Bytes(), 0o600)); err != nil {
			return "", err
		}
		snapshots = append(snapshots, object{"snapshot-id": id, "parent-snapshot-id": id - 1, "sequence-number": id, "timestamp-ms": id, "manifest-list": path})
	}
	metadata, err := json.Marshal(object{
		"format-version": 2, "table-uuid": "00000000-0000-4000-8000-000000000000", "location": folder, "last-updated-ms": commits,
		"current-schema-id": 0, "schemas": []json.RawMessage{json.RawMessage(upsertSchema)}, "partition-specs": []object{{"spec-id": 0, "fields": []object{}}},
		"current-snapshot-id": commits, "snapshots": snapshots,
	})
	path := folder + "/metadata/v1.metadata.json"
	return path, errors.Join(err, os.WriteFile(path, metadata, 0o600))
}

// writeUpsertHalf writes a file of one row, and its manifest.
func writeUpsertHalf(folder string, commit int64, content manifest.Content) (m manifest.File, err error) {
	const distinctIDs = 100
	data, err := parquetOfID(commit % distinctIDs)
	if err != nil {
		return m, err
	}
	dataPath, path := fmt.Sprintf("%s/data/%d-%d.parquet", folder, commit, content), fmt.Sprintf("%s/metadata/%d-m%d.avro", folder, commit, content)
	long, text := avrofile.AppendLong, avrofile.AppendBytes[string]
	entry := long(long(nil, int64(manifest.Added)), int64(content))
	entry = text(text(entry, dataPath), "PARQUET")
	entry = long(long(entry, 1), int64(len(data)))
	if content == manifest.EqualityDeletes {
		entry = long(long(entry, 1), 1) // one field id
	}
	var stored bytes.Buffer
	w, err := avrofile.NewWriter(&stored, manifest.Header("avro.schema", upsertEntrySchema), avrofile.Uncompressed)
	if err != nil {
		return m, err
	}
	err = errors.Join(w.Append(long(entry, 0)), w.Flush(), os.WriteFile(dataPath, data, 0o600), os.WriteFile(path, stored.Bytes(), 0o600))
	m = manifest.File{Location: []byte(path), Length: int64(stored.Len()), Deletes: content != manifest.Data, SequenceNumber: commit, AddedBy: commit, FirstRowID: manifest.Absent}
	m.Files[manifest.Added], m.Rows[manifest.Added] = 1, 1
	return m, err
}

func parquetOfID(id int64) ([]byte, error) {
	schema, err := parquetrows.NewSchema(&column.Type{Children: []*column.Type{{Kind: column.Long, ID: 1, Name: "id", Required: true}}})
	if err != nil {
		return nil, err
	}
	var file bytes.Buffer
	w, err := parquetrows.NewWriter(&file, schema, parquet.Uncompressed, nil)
	if err != nil {
		return nil, err
	}
	rows := schema.NewBuffer()
	err = errors.Join(rows.Add(&column.Vector{Children: []*column.Vector{{Ints: []int64{id}}}}, []int32{0}), w.WriteGroup(rows), w.Close())
	return file.Bytes(), err
}
