package rewrite

import (
	"encoding/json"
	"slices"

	"icefs/internal/format/avrofile"
	"icefs/internal/table/tablemeta"
	"icefs/metaindex"
)

const emptyPartition = `{"name":"partition","type":{"type":"record","name":"r102","fields":[]},"field-id":102}`

// header returns the Avro header of a file's copy. Parquet cannot hold the
// empty partition of an unpartitioned manifest, but Avro's readers require it.
// It takes no bytes, so the entries stay as they are.
func header(file metaindex.File, reader *avrofile.Reader) []avrofile.Property {
	if file.Kind != metaindex.Manifest || !file.IsParquet {
		return reader.Header
	}
	properties := slices.Clone(reader.Header)
	for i, property := range properties {
		if property.Key != "avro.schema" {
			continue
		}
		if schema, err := withPartition(property.Value); err == nil { // an unusual schema stays as it is
			properties[i].Value = schema
		}
	}
	return properties
}

func withPartition(text []byte) ([]byte, error) {
	schema, err := tablemeta.ParseObject(text)
	if err != nil {
		return nil, err
	}
	editDataFile(schema, addPartition)
	return schema.MarshalJSON()
}

// editDataFile changes the data_file record in a manifest's Avro schema.
func editDataFile(schema document, change func(document)) {
	schema.Each("fields", func(field document) {
		if field.Text("name") == "data_file" {
			editType(field, "type", change)
		}
	})
}

// editType changes a member that is an Avro type, or a union's branches, unless they are only names.
func editType(d document, key string, change func(document)) {
	edit := func(text json.RawMessage) any {
		object, err := tablemeta.ParseObject(text)
		if err != nil {
			return text
		}
		change(object)
		return object
	}
	var text json.RawMessage
	var union []json.RawMessage
	if !d.Get(key, &text) {
		return
	}
	if json.Unmarshal(text, &union) != nil {
		d.Set(key, edit(text))
		return
	}
	branches := make([]any, len(union))
	for i, branch := range union {
		branches[i] = edit(branch)
	}
	d.Set(key, branches)
}

func addPartition(dataFile document) {
	var fields []json.RawMessage
	var named []struct{ Name string }
	dataFile.Get("fields", &fields)
	dataFile.Get("fields", &named)
	index := func(name string) int { return slices.Index(named, struct{ Name string }{name}) }
	if index("partition") < 0 {
		dataFile.Set("fields", slices.Insert(fields, index("file_format")+1, json.RawMessage(emptyPartition)))
	}
}
