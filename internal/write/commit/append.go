package commit

import (
	"context"
	"fmt"

	"github.com/apache/iceberg-go"

	"icefs/internal/format/avrofile"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/datafile"
)

func manifestSchema(spec []datafile.PartitionField) object {
	var partition []object
	for _, field := range spec {
		avroField := optional(field.ID, avroName(field.Name), partitionType(field))
		if avroField["name"] != field.Name {
			avroField["iceberg-field-name"] = field.Name
		}
		partition = append(partition, avroField)
	}
	return recordOf("manifest_entry",
		required(0, "status", "int"),
		optional(1, "snapshot_id", "long"),
		optional(3, "sequence_number", "long"),
		optional(4, "file_sequence_number", "long"),
		required(2, "data_file", recordOf("r2",
			required(134, "content", "int"),
			required(100, "file_path", "string"),
			required(101, "file_format", "string"),
			required(102, "partition", recordOf("r102", partition...)),
			required(103, "record_count", "long"),
			required(104, "file_size_in_bytes", "long"),
			optional(108, "column_sizes", byColumn(117, 118, "long")),
			optional(109, "value_counts", byColumn(119, 120, "long")),
			optional(110, "null_value_counts", byColumn(121, 122, "long")),
			optional(137, "nan_value_counts", byColumn(138, 139, "long")),
			optional(125, "lower_bounds", byColumn(126, 127, "bytes")),
			optional(128, "upper_bounds", byColumn(129, 130, "bytes")),
			optional(131, "key_metadata", "bytes"),
			optional(132, "split_offsets", listOf(133, "long")),
			optional(135, "equality_ids", listOf(136, "int")),
			optional(140, "sort_order_id", "int"),
			optional(142, "first_row_id", "long"),
			optional(143, "referenced_data_file", "string"),
			optional(144, "content_offset", "long"),
			optional(145, "content_size_in_bytes", "long"),
		)),
	)
}

func manifestEntry(layout *datafile.Layout, file DataFile, snapshotID int64) (record, error) {
	in := file.Content
	r := new(record)
	r.long(int64(iceberg.EntryStatusADDED))
	r.present(true)
	r.long(snapshotID)
	r.nulls(2) // sequence numbers come from the list
	r.long(int64(iceberg.EntryContentData))
	r.bytes([]byte(file.Location))
	r.bytes([]byte(iceberg.ParquetFile))
	for i, field := range layout.Partition {
		if err := r.partitionValue(field.Type, in.Partition[i]); err != nil {
			return nil, fmt.Errorf("%s: %w", file.Location, err)
		}
	}
	r.long(in.Rows, file.Key.FileLength)
	long := func(n int64) { r.long(n) }
	for _, counts := range []map[int]int64{in.Metrics.Sizes, in.Metrics.Values, in.Metrics.Nulls, in.Metrics.NaNs} {
		optionalMap(r, counts, long)
	}
	optionalMap(r, in.Metrics.Lower, r.bytes)
	optionalMap(r, in.Metrics.Upper, r.bytes)
	r.optionalBytes(file.Key.Marshal())
	optionalList(r, file.SplitOffsets, long)
	r.nulls(1)
	r.present(true)
	r.long(0)  // the sort order that promises nothing
	r.nulls(4) // the first row id comes from the list, and the rest is for deletes
	return *r, nil
}

// writeManifest writes the files' entries, and returns the manifest's own entry for the list.
func (c *Commit) writeManifest(ctx context.Context, layout *datafile.Layout, files []DataFile, s *snapshot) (listEntry, error) {
	header := []string{
		"schema", string(tablemeta.JSON(layout.SchemaJSON)),
		"schema-id", fmt.Sprint(layout.SchemaID),
		"partition-spec", string(tablemeta.JSON(layout.SpecJSON)),
		"partition-spec-id", fmt.Sprint(layout.SpecID),
		"format-version", "3",
		"content", "data",
		"avro.schema", string(tablemeta.JSON(manifestSchema(layout.Partition))),
	}
	var rows int64
	var partitions [][]iceberg.Literal
	manifest, err := c.writeAvro(ctx, c.metadataLocation(fmt.Sprintf("%s-m%d.avro", c.ID, c.attempt-1)), header, func(w *avrofile.Writer) error {
		for _, file := range files {
			rows, partitions = rows+file.Content.Rows, append(partitions, file.Content.Partition)
			entry, err := manifestEntry(layout, file, s.ID)
			if err == nil {
				err = w.Append(entry)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return listEntry{
		path: []byte(manifest.Location), key: manifest.Key.Marshal(), partitions: layout.Summarize(partitions),
		numbers: map[int]int64{
			idLength: manifest.Key.FileLength, idSpec: int64(layout.SpecID), idSnapshot: s.ID,
			idSequence: s.SequenceNumber, idMinSequence: s.SequenceNumber,
			idAddedFiles: int64(len(files)), idAddedRows: rows,
		},
	}, err
}
