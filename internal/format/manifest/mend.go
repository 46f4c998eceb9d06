package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/format/avrofile"
)

// editSchema changes a reader's schema, and its header to match.
func editSchema(container *avrofile.Reader, change func(schema object)) (err error) {
	var schema object
	decoder := json.NewDecoder(bytes.NewReader(container.Property("avro.schema")))
	decoder.UseNumber()
	if err := decoder.Decode(&schema); err != nil {
		return err
	}
	change(schema)
	container.Header = withSchema(container.Header, schema)
	container.Schema, err = avrofile.ParseSchema(container.Property("avro.schema"))
	return err
}

func lacksIDs(schema *avrofile.Type) bool {
	return slices.ContainsFunc(schema.Fields, func(f avrofile.Field) bool { return f.ID < 0 })
}

// stampIDs gives a record's fields the ids that they lack. Most readers need
// them, and Java goes by names only while there is not a single id.
func stampIDs(record object, known knownFields) {
	for name, field := range fieldsOf(record) {
		spec, found := known[name]
		if !found {
			continue
		}
		setDefault(field, "field-id", spec["field-id"])
		for _, part := range typeParts(field["type"]) {
			if specParts := typeParts(spec["type"]); part["items"] != nil && len(specParts) > 0 {
				setDefault(part, "element-id", specParts[0]["element-id"])
				setDefault(part, "logicalType", specParts[0]["logicalType"])
			}
		}
		stampIDs(innerRecord(field), fieldsOf(innerRecord(spec)))
	}
}

func setDefault(o object, key string, value any) {
	if o[key] == nil && value != nil {
		o[key] = value
	}
}

// stampPartitionIDs goes by position, since Avro's rules may have changed a name.
func stampPartitionIDs(partition object, specJSON []byte) {
	var spec []struct {
		ID int `json:"field-id"`
	}
	_ = json.Unmarshal(specJSON, &spec) // without one, ids are assigned as in version 1
	fields, _ := partition["fields"].([]any)
	for i, field := range fields {
		if field, ok := field.(object); ok {
			if i < len(spec) && spec[i].ID != 0 {
				setDefault(field, "field-id", spec[i].ID)
			}
			setDefault(field, "field-id", FirstPartitionID+i)
		}
	}
}

// A widening is the optional fields that a copy of a manifest gains, by name.
type widening struct{ inEntry, inDataFile []string }

func (l layout) missing(known knownFields, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return l.has(known[name]["field-id"].(int)) })
}

// checkEditable refuses a record in which an edit could reach another field than the one that is read, and so keep or lose a key.
func (l layout) checkEditable() error {
	names, ids := map[string]bool{"": true}, map[int]bool{}
	for i, field := range l.Fields {
		id := l.ids[i]
		if names[field.Name] || id >= 0 && ids[id] {
			return fault.New(fault.Corrupt, "the field %.100q in its schema has no name and id of its own", field.Name)
		}
		names[field.Name], ids[id] = true, true
	}
	return nil
}

// mend completes a manifest's schema, and returns a function that reads an old entry and appends the new one.
func mend(container *avrofile.Reader, wanted widening) (func(dst []byte, d *avrofile.Decoder) []byte, error) {
	old, err := newEntryDecoder(container.Schema)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(old.record.checkEditable(), old.dataFile.checkEditable()); err != nil {
		return nil, err
	}
	inEntry := old.record.missing(entryFields, wanted.inEntry)
	// Parquet cannot hold the empty partition of an unpartitioned manifest, but Avro's readers require it. It takes no bytes.
	inDataFile := old.dataFile.missing(dataFileFields, append(wanted.inDataFile, "partition"))
	nulls := len(old.dataFile.missing(dataFileFields, wanted.inDataFile))
	if stamp := lacksIDs(container.Schema); stamp || len(inEntry)+len(inDataFile) > 0 {
		err = editSchema(container, func(schema object) {
			dataFile := innerRecord(fieldsOf(schema)[old.record.field(idDataFile).Name])
			if stamp {
				stampIDs(schema, entryFields)
				stampIDs(dataFile, dataFileFields)
				stampPartitionIDs(innerRecord(fieldsOf(dataFile)["partition"]), container.Property("partition-spec"))
			}
			addFields(schema, entryFields, inEntry)
			addFields(dataFile, dataFileFields, inDataFile)
		})
	}
	return func(dst []byte, d *avrofile.Decoder) []byte {
		for i, field := range old.record.Fields {
			if dst = append(dst, d.Raw(field.Type)...); old.record.ids[i] == idDataFile {
				dst = append(dst, make([]byte, nulls)...)
			}
		}
		return append(dst, make([]byte, len(inEntry))...)
	}, err
}

func addFields(record object, known knownFields, names []string) {
	for _, name := range names {
		if fields, ok := record["fields"].([]any); ok {
			at := len(fields)
			if name == "partition" { // in its usual place, for readers that go by position
				at = 1 + slices.IndexFunc(fields, func(f any) bool { return f.(object)["name"] == "file_format" })
			}
			record["fields"] = slices.Insert(fields, at, any(known[name]))
		}
	}
}
