package commit

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"icefs/internal/format/avrofile"
	"icefs/internal/table"
	"icefs/internal/table/tablemeta"
	"icefs/internal/write/datafile"
	"icefs/metaindex"
)

// The field ids of a manifest list. Names differ between versions and writers, and ids do not.
const (
	idPath, idLength, idSpec, idSnapshot                                     = 500, 501, 502, 503
	idAddedFiles, idExistingFiles, idDeletedFiles                            = 504, 505, 506
	idPartitions, idSummary, idContainsNull, idLower, idUpper                = 507, 508, 509, 510, 511
	idAddedRows, idExistingRows, idDeletedRows                               = 512, 513, 514
	idSequence, idMinSequence, idContent, idContainsNaN, idKey, idFirstRowID = 515, 516, 517, 518, 519, 520

	// maxListBytes bounds the memory that a list's entries take.
	maxListBytes, listEntryCost = 1 << 30, 512
)

// listNumbers are the required numbers of a version 3 entry, in order.
var listNumbers = []struct {
	id             int
	name, avroType string
	// zeroInV1 says that version 1 lacks the field, which then counts as 0.
	zeroInV1 bool
}{
	{idLength, "manifest_length", "long", false},
	{idSpec, "partition_spec_id", "int", false},
	{idContent, "content", "int", true},
	{idSequence, "sequence_number", "long", true},
	{idMinSequence, "min_sequence_number", "long", true},
	{idSnapshot, "added_snapshot_id", "long", false},
	{idAddedFiles, "added_files_count", "int", false},
	{idExistingFiles, "existing_files_count", "int", false},
	{idDeletedFiles, "deleted_files_count", "int", false},
	{idAddedRows, "added_rows_count", "long", false},
	{idExistingRows, "existing_rows_count", "long", false},
	{idDeletedRows, "deleted_rows_count", "long", false},
}

// idsByName is for lists without ids, as ClickHouse writes them. Older writers had other names for three counts.
var idsByName = func() map[string]int {
	ids := map[string]int{
		"manifest_path": idPath, "partitions": idPartitions, "key_metadata": idKey, "first_row_id": idFirstRowID,
		"contains_null": idContainsNull, "contains_nan": idContainsNaN, "lower_bound": idLower, "upper_bound": idUpper,
		"added_data_files_count": idAddedFiles, "existing_data_files_count": idExistingFiles, "deleted_data_files_count": idDeletedFiles,
	}
	for _, n := range listNumbers {
		ids[n.name] = n.id
	}
	return ids
}()

func idOf(field avrofile.Field) int {
	if field.ID > 0 {
		return field.ID
	}
	return idsByName[field.Name]
}

// A listEntry is one manifest of a list of any version.
type listEntry struct {
	path, key []byte
	// numbers lacks those that are null.
	numbers    map[int]int64
	partitions []datafile.Summary
}

func (e listEntry) isData() bool { return e.numbers[idContent] == 0 }

func listSchema() object {
	fields := []object{required(idPath, "manifest_path", "string")}
	for _, n := range listNumbers {
		fields = append(fields, required(n.id, n.name, n.avroType))
	}
	summary := recordOf("r508",
		required(idContainsNull, "contains_null", "boolean"), optional(idContainsNaN, "contains_nan", "boolean"),
		optional(idLower, "lower_bound", "bytes"), optional(idUpper, "upper_bound", "bytes"))
	return recordOf("manifest_file", append(fields,
		optional(idPartitions, "partitions", listOf(idSummary, summary)),
		optional(idKey, "key_metadata", "bytes"), optional(idFirstRowID, "first_row_id", "long"))...)
}

func (e listEntry) encode() record {
	r := new(record)
	r.bytes(e.path)
	for _, n := range listNumbers {
		r.long(e.numbers[n.id])
	}
	optionalList(r, e.partitions, func(s datafile.Summary) {
		r.boolean(s.ContainsNull)
		if r.present(s.ContainsNaN != nil) {
			r.boolean(*s.ContainsNaN)
		}
		r.optionalBytes(s.Lower)
		r.optionalBytes(s.Upper)
	})
	r.optionalBytes(e.key)
	if first, assigned := e.numbers[idFirstRowID]; r.present(assigned) {
		r.long(first)
	}
	return *r
}

// readList returns the manifests of the current snapshot: all of them, since one that was left out would lose its rows.
func readList(ctx context.Context, t *table.Table) ([]listEntry, error) {
	current := t.Meta.Current()
	switch {
	case current == nil && t.Meta.CurrentSnapshotID == -1:
		return nil, nil
	case current == nil:
		return nil, fmt.Errorf("%s lacks its current snapshot, %d: roll the table back first", t.Source.URI(), t.Meta.CurrentSnapshotID)
	case current.ManifestList == "":
		return nil, fmt.Errorf("the current snapshot has no manifest list: %w", errAncient)
	}
	file := metaindex.File{Path: t.Path(current.ManifestList), Location: current.ManifestList, Kind: metaindex.ManifestList, KeyRef: current.Key}
	entries, err := readEntries(ctx, t, file)
	if err == nil && !file.HasKey() { // a plain list that is cut between two blocks looks whole
		var files int64
		for _, e := range entries {
			files += e.numbers[idAddedFiles] + e.numbers[idExistingFiles]
		}
		if total, _ := strconv.ParseInt(current.Summary["total-data-files"], 10, 64); files < total {
			err = fmt.Errorf("it has %d files, and its snapshot claims %d: run `icefs verify`", files, total)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("nothing can be appended while the current manifest list cannot be read whole: %s: %w", file.Path, err)
	}
	return entries, nil
}

var errAncient = errors.New("rewrite the table's manifests with an engine first")

func readEntries(ctx context.Context, t *table.Table, file metaindex.File) ([]listEntry, error) {
	container, err := t.OpenAvro(ctx, file)
	if err != nil {
		return nil, err
	}
	defer func() { _ = container.Close() }()
	reader, err := avrofile.NewReader(container)
	if err != nil {
		return nil, err
	}
	return decodeEntries(reader)
}

func decodeEntries(reader *avrofile.Reader) (entries []listEntry, err error) {
	d := listDecoder{}
	err = reader.Each(func(decoder *avrofile.Decoder) error {
		d.Decoder = decoder
		e := d.entry(reader.Schema)
		for _, n := range listNumbers {
			if number, found := e.numbers[n.id]; !found && !n.zeroInV1 || number < 0 && n.id != idSnapshot {
				return fmt.Errorf("an entry has no valid %s: %w", n.name, errAncient)
			}
		}
		if len(e.path) == 0 {
			d.Fail("an entry has no location")
		}
		entries = append(entries, e)
		return nil
	})
	return entries, err
}

type listDecoder struct {
	*avrofile.Decoder
	held int
}

func (d *listDecoder) hold(size int) {
	if d.held += size; d.held > maxListBytes {
		d.Fail("its entries need over %d MiB of memory, which is the limit", maxListBytes>>20)
	}
}

func (d *listDecoder) entry(schema *avrofile.Type) listEntry {
	d.hold(listEntryCost)
	e := listEntry{numbers: map[int]int64{}}
	for _, field := range schema.Fields {
		switch id, kind := idOf(field), field.Type.NonNull().Kind; {
		case id == idPath:
			e.path = d.bytes(field.Type)
		case id == idKey:
			e.key = d.bytes(field.Type)
		case id == idPartitions && kind == avrofile.Array:
			if list := d.Branch(field.Type); list.Kind == avrofile.Array {
				e.partitions = []datafile.Summary{}
				d.Items(list, func() { e.partitions = append(e.partitions, d.summary(d.Branch(list.Items))) })
			}
		case id >= idLength && id <= idFirstRowID && (kind == avrofile.Int || kind == avrofile.Long):
			if number, present := d.OptionalLong(field.Type); present {
				e.numbers[id] = number
			}
		default:
			d.Skip(field.Type)
		}
	}
	return e
}

func (d *listDecoder) summary(schema *avrofile.Type) (s datafile.Summary) {
	d.hold(listEntryCost)
	for _, field := range schema.Fields {
		switch idOf(field) {
		case idContainsNull:
			contains := d.boolean(field.Type)
			s.ContainsNull = contains == nil || *contains
		case idContainsNaN:
			s.ContainsNaN = d.boolean(field.Type)
		case idLower:
			s.Lower = d.bytes(field.Type)
		case idUpper:
			s.Upper = d.bytes(field.Type)
		default:
			d.Fail("a partition summary has the unknown field %.80q", field.Name)
		}
	}
	return s
}

// bytes tells null from empty, which is a bound of its own.
func (d *listDecoder) bytes(t *avrofile.Type) []byte {
	if t = d.Branch(t); t.Kind == avrofile.Null {
		return nil
	}
	data := d.OptionalBytes(t)
	d.hold(len(data))
	return append([]byte{}, data...)
}

func (d *listDecoder) boolean(t *avrofile.Type) *bool {
	t = d.Branch(t)
	if raw := d.Raw(t); t.Kind == avrofile.Boolean && len(raw) == 1 {
		return new(raw[0] != 0)
	}
	return nil
}

// writeList writes a snapshot's list. Data manifests that lack row ids get the next ones, which it counts in AddedRows.
func (c *Commit) writeList(ctx context.Context, s *snapshot, entries []listEntry) (File, error) {
	parent := "null"
	if s.ParentID != nil {
		parent = fmt.Sprint(*s.ParentID)
	}
	header := []string{
		"snapshot-id", fmt.Sprint(s.ID),
		"parent-snapshot-id", parent,
		"sequence-number", fmt.Sprint(s.SequenceNumber),
		"first-row-id", fmt.Sprint(s.FirstRowID),
		"format-version", "3",
		"avro.schema", string(tablemeta.JSON(listSchema())),
	}
	return c.writeAvro(ctx, c.metadataLocation(fmt.Sprintf("snap-%d-%d-%s.avro", s.ID, c.attempt, c.ID)), header, func(w *avrofile.Writer) error {
		for _, e := range entries {
			if _, assigned := e.numbers[idFirstRowID]; e.isData() && !assigned {
				e.numbers[idFirstRowID] = s.FirstRowID + s.AddedRows
				s.AddedRows += e.numbers[idAddedRows] + e.numbers[idExistingRows]
			}
			if err := w.Append(e.encode()); err != nil {
				return err
			}
		}
		return nil
	})
}
