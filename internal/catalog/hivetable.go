package catalog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metastore "github.com/beltran/gohive/hive_metastore"

	"icefs/internal/format/column"
	"icefs/internal/table/model"
	"icefs/internal/table/tablemeta"
)

// maxParameter is the longest value that Java stores in a metastore by default.
const maxParameter = 32672

// hiveParameters are a table's in a metastore.
type hiveParameters map[string]string

// set removes a parameter whose value is empty, or too long.
func (p hiveParameters) set(name, value string) {
	delete(p, name)
	if value != "" && len(value) <= maxParameter {
		p[name] = value
	}
}

// describe changes what Java's HMSTablePropertyHelper would. Base is empty for a new table.
func (c Change) describe(table *metastore.Table, hash string) {
	p := hiveParameters(table.Parameters)
	p.copyProperties(c.Base.Properties, c.Next.Properties)
	p["table_type"] = "ICEBERG"
	p[locationParameter] = c.Location
	p.set(previousParameter, c.BaseLocation)
	p.set("uuid", c.Next.UUID)
	p.set(hashParameter, hash)
	p.set("COLUMN_STATS_ACCURATE", "")
	p.describeSnapshots(c.Next)
	c.describeDefinitions(table)
	if c.Next.Location != c.Base.Location && table.Sd != nil {
		table.Sd.Location = c.Next.Location
	}
}

// copyProperties copies only what the commit changes: the metastore vouches for the metadata file, and not the other way round.
func (p hiveParameters) copyProperties(before, after map[string]string) {
	inHive := func(name string) string {
		if name == "gc.enabled" {
			return "external.table.purge"
		}
		return name
	}
	for name := range before {
		if _, stays := after[name]; !stays {
			delete(p, inHive(name))
		}
	}
	for name, value := range after {
		if old, found := before[name]; !found || old != value {
			p[inHive(name)] = value
		}
	}
}

func (p hiveParameters) describeSnapshots(meta *tablemeta.Metadata) {
	p.set("snapshot-count", fmt.Sprint(len(meta.Snapshots)))
	current := meta.Current()
	if current == nil {
		for _, name := range []string{"current-snapshot-id", "current-snapshot-timestamp-ms", "current-snapshot-summary"} {
			delete(p, name)
		}
		return
	}
	p.set("current-snapshot-id", fmt.Sprint(current.ID))
	p.set("current-snapshot-timestamp-ms", fmt.Sprint(current.TimestampMS))
	p.set("numFiles", current.Summary["total-data-files"])
	p.set("numRows", current.Summary["total-records"])
	p.set("totalSize", current.Summary["total-files-size"])
	summary := map[string]string{}
	maps.Copy(summary, current.Summary)
	delete(summary, "operation")
	p.set("current-snapshot-summary", string(tablemeta.JSON(summary)))
}

// definitions are the parameters that show a schema, spec or sort order, with the members of a metadata file that lead to it.
var definitions = []struct{ parameter, list, id, chosen string }{
	{"current-schema", "schemas", "schema-id", "current-schema-id"},
	{"default-partition-spec", "partition-specs", "spec-id", "default-spec-id"},
	{"default-sort-order", "sort-orders", "order-id", "default-sort-order-id"},
}

// definitionsInUse returns the current schema, the default spec and the default sort order of a metadata file. One without fields is nil.
func definitionsInUse(metadata []byte) (inUse [3]json.RawMessage) {
	document, err := tablemeta.ParseObject(metadata)
	if err != nil {
		return inUse
	}
	for i, d := range definitions {
		var items []*tablemeta.Object
		document.Get(d.list, &items)
		for _, item := range slices.Backward(items) { // the first of an id counts
			var fields []json.RawMessage
			if item != nil && item.Long(d.id) == document.Long(d.chosen) && item.Get("fields", &fields) && len(fields) > 0 {
				inUse[i] = tablemeta.JSON(item)
			}
		}
	}
	return inUse
}

// describeDefinitions leaves what is unchanged as the engine wrote it.
func (c Change) describeDefinitions(table *metastore.Table) {
	before, after := definitionsInUse(c.Base.Raw), definitionsInUse(c.Next.Raw)
	for i, d := range definitions {
		if !bytes.Equal(before[i], after[i]) {
			hiveParameters(table.Parameters).set(d.parameter, string(after[i]))
		}
	}
	schema, err := model.ParseSchema(after[0])
	if err != nil || table.Sd == nil || bytes.Equal(before[0], after[0]) {
		return
	}
	table.Sd.Cols = nil
	for _, field := range schema.Row.Children {
		table.Sd.Cols = append(table.Sd.Cols, &metastore.FieldSchema{Name: field.Name, Type: hiveType(field)})
	}
}

var hiveTypes = map[column.Kind]string{
	column.Null: "void", column.Boolean: "boolean", column.Int: "int", column.Long: "bigint", column.Float: "float", column.Double: "double",
	column.Date: "date", column.Time: "string", column.Timestamp: "timestamp", column.String: "string", column.UUID: "string",
}

// hiveType is only shown to people: engines read the schema from the metadata file.
func hiveType(t *column.Type) string {
	var parts []string
	for _, child := range t.Children {
		if t.Kind == column.Struct {
			parts = append(parts, child.Name+":"+hiveType(child))
		} else {
			parts = append(parts, hiveType(child))
		}
	}
	switch inner := strings.Join(parts, ","); t.Kind {
	case column.Struct:
		return "struct<" + inner + ">"
	case column.List:
		return "array<" + inner + ">"
	case column.Map:
		return "map<" + inner + ">"
	case column.Decimal:
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	}
	return cmp.Or(hiveTypes[t.Kind], "binary")
}
